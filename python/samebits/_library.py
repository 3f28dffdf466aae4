"""The C API of samebits.h, for the calls that are not frequent enough for the extension."""

import ctypes
from collections.abc import Callable
from ctypes import c_char_p, c_double, c_int, c_int64, c_size_t, c_void_p
from typing import Any

from . import _native

MAX_RANK = 16
INHERIT = -1

_library = ctypes.CDLL(_native.__file__)


def function(name: str, result: Any, *arguments: Any) -> Callable[..., Any]:
    found = _library[name]
    found.restype, found.argtypes = result, arguments
    return found


def checked(name: str, *arguments: Any) -> Callable[..., None]:
    """A function that returns a status, as one that raises."""
    found = function(name, c_int, *arguments)
    return lambda *values: _native.check(found(*values))


def c_text(text: str | bytes) -> bytes:
    encoded = text.encode() if isinstance(text, str) else text
    if not isinstance(encoded, bytes):
        raise TypeError(f"expected a text, not {type(text).__name__}")
    if b"\0" in encoded:
        raise ValueError(f"{text!r} holds a zero character")
    return encoded


def c_integer(name: str, value: Any, bits: int = 64) -> int:
    """Checks what ctypes would silently wrap around."""
    if not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if not -(1 << bits - 1) <= value < 1 << bits - 1:
        raise ValueError(f"{name} is {value}, which does not fit in {bits} bits")
    return int(value)


_device_name = function("sb_device_name", c_char_p, c_int)
device_at = function("sb_device_at", c_int, c_int, c_int)
device_kind = function("sb_device_kind", c_int, c_int)
device_ordinal = function("sb_device_ordinal", c_int, c_int)


def device_name(device: int) -> str:
    name: bytes = _device_name(device)
    return name.decode()


def _names(name: str) -> tuple[str, ...]:
    name_of = function(name, c_char_p, c_int)
    found: list[str] = []
    while text := name_of(len(found)):
        found.append(text.decode())
    return tuple(found)


DTYPES = _names("sb_dtype_name")
DEVICES = _names("sb_device_name")  # the kinds, each of which also names its first device
CPU, CUDA = DEVICES.index("cpu"), DEVICES.index("cuda")
ISAS = _names("sb_isa_name")
VERSION: str = function("sb_version", c_char_p)().decode()
NUMERICS_VERSION: int = function("sb_numerics_version", c_int)()


class Layout(ctypes.Structure):
    """sb_tensor."""

    dtype: int
    device: int

    _fields_ = (
        ("data", c_void_p),
        ("dtype", c_int),
        ("device", c_int),
        ("packed", c_int),
        ("rank", c_int),
        ("lengths", c_int64 * MAX_RANK),
        ("steps", c_int64 * MAX_RANK),
        ("reserved", c_int64 * 4),
    )

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.lengths[: self.rank])

    @property
    def strides(self) -> tuple[int, ...]:
        return tuple(self.steps[: self.rank])

    def __str__(self) -> str:
        arrangement = "packed" if self.packed else f"with strides {list(self.strides)}"
        return f"{DTYPES[self.dtype]}{list(self.shape)} {arrangement} on {device_name(self.device)}"


class AttrInfo(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("kind", c_int), ("required", c_int), ("default", c_double))


class OpInfo(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("summary", c_char_p),
        ("inputs", c_char_p),
        ("min_inputs", c_int),
        ("max_inputs", c_int),
        ("output_count", c_int),
        ("attr_count", c_int),
        ("attrs", ctypes.POINTER(ctypes.POINTER(AttrInfo))),
    )


tensor_bytes = function("sb_tensor_bytes", c_size_t, c_void_p)
_find_op = checked("sb_op_find", c_char_p, c_void_p)


def find_operator(name: str) -> OpInfo:
    info = ctypes.POINTER(OpInfo)()
    _find_op(c_text(name), ctypes.byref(info))
    return info.contents


def scalars_of(operator: str) -> dict[str, float]:
    """The attributes that may change from run to run, with their defaults, in the table's order."""
    scalar_kind = 3
    info = find_operator(operator)
    attrs = (info.attrs[i].contents for i in range(info.attr_count))
    return {attr.name.decode(): attr.default for attr in attrs if attr.kind == scalar_kind}
