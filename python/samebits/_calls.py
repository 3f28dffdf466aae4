"""An operator's call on anything but plain NumPy arrays: numbers, lists, other libraries' tensors,
another dtype, a device or a stream."""

import abc
import ctypes
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _native, _settings, _tensor
from ._library import CPU, DTYPES, Layout
from ._queueing import announce, await_numbers, queued_operand
from ._tensor import BF16, LONG_DTYPES, Tensor, as_output, is_foreign, layout_of_checked
from ._torch_tensors import check_memory, is_torch, uncompiled

_FLOATS = {DTYPES.index(name) for name in ("f32", "f64", "f16", "bf16", "c64", "c128")}
_WIDE = {DTYPES.index("f64"), DTYPES.index("c128")}
_BOOL = DTYPES.index("bool")


class Spread(abc.ABC):
    """An operand that lies across ranks, and so carries out the operators that it is given to."""

    @abc.abstractmethod
    def _apply(
        self, name: str, inputs: Sequence[Any], out: Any, dtype: Any, attrs: dict[str, Any]
    ) -> Any: ...

    @abc.abstractmethod
    def __array__(self) -> Any: ...


def optional(operator: str, **inputs: Any) -> tuple[Any, ...]:
    """The optional inputs that are given. The library knows them only by their places."""
    if operator in ("attention", "attention_with_sinks") and inputs["mask"] is None:
        del inputs["mask"]  # it tells lengths from a mask by their dtype
    if operator == "layer_norm" and inputs["weight"] is None and inputs["bias"] is not None:
        inputs["weight"] = 1.0
    names, values = list(inputs), list(inputs.values())
    while values and values[-1] is None:
        values.pop()
    for name, value in zip(names, values, strict=False):
        if value is None:
            raise TypeError(f"{operator}: {names[len(values) - 1]} needs {name} too")
    return tuple(values)


def _is_number(value: object) -> bool:
    return type(value) in (bool, int, float, complex)


def _place_number(value: Any, arrays: list[Layout], wants_f64: bool) -> tuple[Any, Any]:
    """A Python number as an operand, and a stand-in for it that cannot widen the result."""
    floats = [array.dtype for array in arrays if array.dtype in _FLOATS]
    integers = [array.dtype for array in arrays if array.dtype not in (*_FLOATS, _BOOL)]
    is_narrow = floats and not wants_f64 and _WIDE.isdisjoint(floats)
    if isinstance(value, float):
        with np.errstate(over="ignore"):
            peers, operand = floats, np.asarray(value, "f4" if is_narrow else "f8")
    elif isinstance(value, complex):
        with np.errstate(over="ignore"):
            peers, operand = [], np.asarray(value, "c8" if is_narrow else "c16")
    elif isinstance(value, bool):
        peers, operand = [], np.asarray(value)
    elif -(1 << 63) <= value < 1 << 63:
        peers, operand = integers, np.asarray(value, np.int64)
    else:
        raise ValueError(f"{value} does not fit in 64 bits; pass a float")
    stand_in = Tensor(_tensor.row_major((), peers[0], CPU)) if peers else operand
    device = arrays[0].device if arrays else CPU
    return operand if device == CPU else _tensor.copy_to(operand, device), stand_in


def prepare(inputs: Sequence[Any], wants_f64: bool) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    """The operands to compute with, and those to infer the outputs from."""
    operands = tuple(value if _is_number(value) else queued_operand(value) for value in inputs)
    if not any(map(_is_number, operands)):
        return operands, operands
    arrays = [layout_of_checked(operand) for operand in operands if not _is_number(operand)]
    pairs = [_place_number(x, arrays, wants_f64) if _is_number(x) else (x, x) for x in operands]
    return tuple(pair[0] for pair in pairs), tuple(pair[1] for pair in pairs)


def leader_of(inputs: Sequence[Any]) -> Any:
    """The input whose library the results belong to. None stands for NumPy."""
    for value in inputs:
        if isinstance(value, Tensor) and value.packed:
            continue
        if is_foreign(value):
            return value
    return None


def allocate(layout: Layout, leader: Any, numpy_bf16: Any) -> Any:
    if layout.packed:
        return Tensor(layout)
    if is_torch(leader):
        dtype = getattr(sys.modules["torch"], LONG_DTYPES[layout.dtype])
        made = leader.new_empty(layout.shape, dtype=dtype)
        check_memory(made)  # Under a fake mode or a transform, a plain input's gives no memory.
        return made
    if leader is not None or layout.device != CPU or (layout.dtype == BF16 and numpy_bf16 is None):
        return Tensor(layout)
    return np.empty(layout.shape, numpy_bf16 if layout.dtype == BF16 else LONG_DTYPES[layout.dtype])


def numpy_bf16(operands: Sequence[Any], dtype: Any) -> Any:
    """ml_dtypes' type, if the caller has used it here."""
    used = [operand.dtype for operand in operands if isinstance(operand, np.ndarray)]
    if isinstance(dtype, type | np.dtype):
        used.append(np.dtype(dtype))
    return next((found for found in used if found.kind == "V"), None)


def infer(name: str, operands: tuple[Any, ...], attrs: dict[str, Any]) -> list[Layout]:
    found, size = _native.infer(name, operands, **attrs), ctypes.sizeof(Layout)
    return [Layout.from_buffer_copy(found, at) for at in range(0, len(found), size)]


def outputs_in(out: Any) -> tuple[Any, ...]:
    if isinstance(out, tuple):
        return tuple(as_output("out", x) for x in out)
    return (as_output("out", out),)


def resolve(
    name: str, inputs: Sequence[Any], out: Any, dtype: Any, attrs: dict[str, Any]
) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    """A call's inputs as operands, and its outputs."""
    await_numbers(attrs)
    wanted = None if dtype is None else _tensor.dtype_number(dtype)
    if out is not None:
        outputs = outputs_in(out)
        found = layout_of_checked(outputs[0]).dtype if outputs else None
        if wanted is not None and found is not None and wanted != found:
            raise TypeError(f"{name}: dtype is {DTYPES[wanted]}, but out is {DTYPES[found]}")
        operands, stand_ins = prepare(inputs, found in _WIDE)
        count = len(infer(name, stand_ins, attrs))
        if len(outputs) != count:
            raise TypeError(
                f"{name}: out must be {'one array' if count == 1 else f'{count} arrays'}"
            )
        return operands, outputs
    operands, stand_ins = prepare(inputs, wanted in _WIDE)
    layouts = infer(name, stand_ins, attrs)
    if wanted is not None:
        layouts[0].dtype = wanted
    if operands:
        device = layout_of_checked(operands[0]).device
    else:
        device = _settings.parse("device", _settings.current_settings().device)
    for layout in layouts:
        layout.device = device
    leader, bf16 = leader_of(inputs), numpy_bf16(operands, dtype)
    return operands, tuple(allocate(layout, leader, bf16) for layout in layouts)


def hand_over(outputs: tuple[Any, ...], inputs: Sequence[Any]) -> Any:
    """New outputs, as tensors of the inputs' library."""
    leader = leader_of(inputs)
    if hasattr(leader, "__array_namespace__") and not _native.current_stream():
        adopt = leader.__array_namespace__().from_dlpack
        outputs = tuple(output if output.packed else adopt(output) for output in outputs)
    return outputs[0] if len(outputs) == 1 else outputs


@uncompiled
def general(name: str, inputs: Sequence[Any], out: Any, dtype: Any, attrs: dict[str, Any]) -> Any:
    for value in inputs:
        if isinstance(value, Spread):
            return value._apply(name, inputs, out, dtype, attrs)
    operands, outputs = resolve(name, inputs, out, dtype, attrs)
    # Nobody needs to hear of a new output that is filled at once.
    stream = announce(operands, outputs) if out is not None or _native.current_stream() else 0
    _native.call(name, operands, outputs, stream, **attrs)
    return hand_over(outputs, inputs) if out is None else out


_native.bind(general, _tensor.export)
