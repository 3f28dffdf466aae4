"""Python values as JSON and tensors, which come back equal and of the same types.

docs/formats.md has the encoding. Reading imports nothing, and calls nothing that the data names.
"""

import collections
import decimal
import enum
import fractions
import functools
import math
import struct
import sys
import types
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .._library import MAX_RANK
from .._tensor import LONG_DTYPES
from .agreement import bytes_of
from .rows import Rows

_COLLECTIONS: dict[str, Any] = {
    "tuple": tuple,
    "set": set,
    "frozenset": frozenset,
    "Size": torch.Size,
}
_MAPPINGS: dict[str, Any] = {
    "dict": dict,
    "OrderedDict": collections.OrderedDict,
    "Counter": collections.Counter,
}
# For each of these types, the arguments from which it makes an equal value.
_CONSTRUCTED: dict[Any, Callable[[Any], list[Any]]] = {
    complex: lambda x: [x.real, x.imag],
    range: lambda x: [x.start, x.stop, x.step],
    bytearray: lambda x: [bytes(x)],
    collections.deque: lambda x: [list(x), x.maxlen],
    collections.defaultdict: lambda x: [x.default_factory, dict(x)],
    fractions.Fraction: lambda x: [x.numerator, x.denominator],
    decimal.Decimal: lambda x: [str(x)],
    torch.device: lambda x: [str(x)],
}
_CONSTRUCTORS = {kind.__name__: kind for kind in _CONSTRUCTED}
# The types whose subclasses are kept too, each with a way to a plain copy of such a value.
_EXTENDED: dict[type, Callable[[Any], Any]] = {
    str: str.__str__,
    int: int.__int__,
    float: float.__float__,
    list: list.copy,
    dict: lambda x: dict(dict.items(x)),
    collections.OrderedDict: lambda x: collections.OrderedDict(collections.OrderedDict.items(x)),
}
_NAMED = (type, types.FunctionType, types.BuiltinFunctionType)


def _look_up(name: str) -> Any:
    """The object called "module:qualified.name", or None if its module is not imported."""
    module, _, path = name.partition(":")
    found: Any = sys.modules.get(module)
    for part in path.split("."):
        found = vars(found).get(part) if hasattr(found, "__dict__") else None
    return getattr(found, "__func__", found)


def _name_of(value: Any) -> str | None:
    if isinstance(value, torch.dtype):
        return str(value).replace(".", ":")
    # PyTorch's built-in functions are methods of a class that their module does not have.
    names = (f"{value.__module__}:{name}" for name in (value.__qualname__, value.__name__))
    return next((name for name in names if _look_up(name) is value), None)


def _base_of(value: Any) -> Any:
    """The plain type that its class extends, if that and a __dict__ hold all of the value."""
    if any(vars(kind).get("__slots__") for kind in type(value).__mro__):
        return None
    plain = (*_MAPPINGS.values(), *_CONSTRUCTED, list, str, int, float)
    base = next((kind for kind in type(value).__mro__ if kind in plain), None)
    return base if base in _EXTENDED else None


def _extended(name: str, content: Any, attributes: dict[str, Any] | None) -> Any:
    """An instance of a subclass of the content's type, made without running the subclass's code."""
    base: Any = type(content)
    value = base.__new__(_find(name, base), content)
    if base is list:
        list.extend(value, content)
    for key, item in content.items() if isinstance(content, dict) else ():
        base.__setitem__(value, key, item)
    if attributes is None:
        object.__setattr__(value, "__dict__", value)
    elif attributes:
        vars(value).update(attributes)
    return value


def _is_storable(tensor: Tensor) -> bool:
    """Whether a checkpoint has its dtype and rank."""
    is_known = str(tensor.dtype).removeprefix("torch.") in LONG_DTYPES
    return is_known and not tensor.is_complex() and tensor.dim() <= MAX_RANK


class Encoder:
    """Collects the tensors of the values that it encodes, each under a name of its own."""

    def __init__(self) -> None:
        self.tensors: dict[str, Tensor] = {}
        self._nodes: dict[int, tuple[Tensor, Any]] = {}

    def _keep(self, tensor: Tensor, path: str) -> str:
        name = path.encode("unicode_escape").decode()
        while name in self.tensors:
            name += "'"
        self.tensors[name] = tensor
        return name

    def _tensor(self, tensor: Tensor, path: str) -> Any:
        if id(tensor) in self._nodes:
            return self._nodes[id(tensor)][1]
        node: dict[str, Any] = {}
        if isinstance(tensor, Rows):
            node["name"] = self._keep(tensor, path)
        elif _is_storable(tensor):
            node["name"] = self._keep(tensor.detach().resolve_neg(), path)
        else:
            node["name"] = self._keep(bytes_of(tensor), path)
            node |= {"dtype": _name_of(tensor.dtype), "shape": list(tensor.shape)}
        if tensor.requires_grad:
            node["requires_grad"] = True
        if isinstance(tensor, nn.Parameter):
            node["parameter"] = True
        self._nodes[id(tensor)] = tensor, {"tensor": node}
        return {"tensor": node}

    def _array(self, value: Any, path: str) -> Any:
        array = np.asarray(value)
        if isinstance(value, np.generic):
            return {"scalar": [array.tobytes().hex(), array.dtype.str]}
        data = torch.from_numpy(np.frombuffer(array.tobytes(), np.uint8).copy())
        return {"ndarray": [self._keep(data, path), array.dtype.str, list(array.shape)]}

    def _items(self, items: Any, path: str) -> list[Any]:
        return [self.encode(item, f"{path}/{at}") for at, item in enumerate(items)]

    def encode(self, value: Any, path: str) -> Any:
        """`path` says where the value is. It names its tensors, and is in any error."""
        kind = type(value)
        if value is None or kind in (bool, int, str) or (kind is float and math.isfinite(value)):
            return value
        if kind is float:
            return {"float": struct.pack(">d", value).hex()}
        if kind is bytes:
            return {"bytes": value.hex()}
        if kind is list:
            return self._items(value, path)
        if kind in _COLLECTIONS.values():
            return {kind.__name__: self._items(value, path)}
        if kind in _MAPPINGS.values():
            pairs = [
                [self.encode(key, f"{path}/key"), self.encode(item, f"{path}/{key}")]
                for key, item in value.items()
            ]
            return {kind.__name__: pairs}
        if kind in _CONSTRUCTED:
            return {kind.__name__: self._items(_CONSTRUCTED[kind](value), path)}
        if kind in (Tensor, nn.Parameter) or isinstance(value, Rows):
            is_dense = value.layout is torch.strided and not (value.is_nested or value.is_quantized)
            if value.is_cpu and is_dense:
                return self._tensor(value, path)
        elif kind is np.ndarray or isinstance(value, np.generic):
            if value.dtype.kind in "biufcmMSU":
                return self._array(value, path)
        elif isinstance(value, (*_NAMED, torch.dtype)):
            if name := _name_of(value):
                return {"named": name}
        elif name := _name_of(kind):
            if isinstance(value, enum.Enum) and value.name in kind.__members__:
                return {"enum": [name, value.name]}
            if isinstance(value, tuple) and hasattr(kind, "_fields"):
                return {"namedtuple": [name, self._items(value, path)]}
            if (base := _base_of(value)) and not isinstance(value, enum.Enum):
                content = self.encode(_EXTENDED[base](value), path)
                own = vars(value) if kind.__dictoffset__ else {}
                # A dict whose items are read as attributes is often its own __dict__.
                attributes = None if own is value else self.encode(own, path)
                return {"subclass": [name, content, attributes]}
        raise TypeError(
            f"a checkpoint cannot keep the {kind.__name__} at {path}. It keeps plain data, dense "
            "CPU tensors, arrays, and a module's classes and functions; save an object's state"
        )


def _find(name: str, base: type = object) -> Any:
    found = _look_up(name)
    is_fit = isinstance(found, (*_NAMED, torch.dtype)) and (
        base is object or (isinstance(found, type) and issubclass(found, base))
    )
    if not is_fit:
        raise ValueError(f"the checkpoint refers to {name}; import or define it before load")
    return found


class Decoder:
    """`read` gives a tensor by its name. One that was in two places is one object again."""

    def __init__(self, read: Callable[[str], Tensor]) -> None:
        self._read = read
        self._tensor = functools.cache(self._make_tensor)

    def _make_tensor(self, name: str, dtype: str = "", shape: Any = (), **traits: Any) -> Tensor:
        tensor = self._read(name)
        if dtype:
            data, tensor = tensor, torch.empty(shape, dtype=_find(dtype))
            bytes_of(tensor).copy_(data)
        if "parameter" in traits:
            tensor = nn.Parameter(tensor, requires_grad=False)
        return tensor.requires_grad_("requires_grad" in traits)

    def decode(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self.decode(item) for item in node]
        if not isinstance(node, dict):
            return node
        ((tag, body),) = node.items()
        if tag in _COLLECTIONS:
            return _COLLECTIONS[tag](self.decode(body))
        if tag in _MAPPINGS:
            return _MAPPINGS[tag](dict(self.decode(body)))
        if tag in _CONSTRUCTORS:
            return _CONSTRUCTORS[tag](*self.decode(body))
        match tag, body:
            case "float", _:
                return struct.unpack(">d", bytes.fromhex(body))[0]
            case "bytes", _:
                return bytes.fromhex(body)
            case "tensor", _:
                return self._tensor(**body | {"shape": tuple(body.get("shape", ()))})
            case "ndarray", [name, dtype, shape]:
                return np.frombuffer(self._read(name).numpy(), dtype).reshape(shape).copy()
            case "scalar", [data, dtype]:
                return np.frombuffer(bytes.fromhex(data), dtype)[0]
            case "named", _:
                return _find(body)
            case "enum", [name, member]:
                return _find(name, enum.Enum).__members__[member]
            case "namedtuple", [name, items]:
                return tuple.__new__(_find(name, tuple), self.decode(items))
            case "subclass", [name, content, attributes]:
                return _extended(name, self.decode(content), self.decode(attributes))
        raise ValueError(f"the checkpoint has a value of the unknown kind {tag!r}")
