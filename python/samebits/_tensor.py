"""Operands: what counts as one, and the library's own tensor for what NumPy cannot hold."""

import contextlib
import ctypes
import sys
import types
from collections.abc import Iterator, Sequence
from ctypes import byref, c_char_p, c_int, c_int64, c_size_t, c_void_p
from typing import Any, Protocol, TypeAlias

import numpy as np
import numpy.typing as npt

from . import _native, _settings
from ._library import (
    CPU,
    CUDA,
    DTYPES,
    Layout,
    c_integer,
    c_text,
    checked,
    device_kind,
    device_name,
    device_ordinal,
    function,
    tensor_bytes,
)
from ._torch_tensors import (
    check_memory,
    is_torch,
    refuse_lazy,
    refuse_tangent,
    refuse_tracing,
    uncompiled,
)

BF16 = DTYPES.index("bf16")
_KINDS = {"f": "float", "i": "int", "u": "uint", "c": "complex"}
# As NumPy, ml_dtypes and PyTorch spell them.
LONG_DTYPES = tuple(
    {"bf16": "bfloat16", "bool": "bool"}.get(name) or _KINDS[name[0]] + name[1:] for name in DTYPES
)
_DLPACK_DEVICES = {CPU: 1, CUDA: 2}
_LEGACY_STREAM = 1  # as DLPack spells CUDA's default stream
_TO_DEVICE, _TO_HOST, _WITHIN_DEVICE = range(3)
_LITERALS = (bool, int, float, complex, str, type(None), range, np.generic)

_init = checked("sb_tensor_init", c_void_p, c_void_p, c_int, c_int, c_void_p)
_allocate = checked("sb_device_alloc", c_int, c_size_t, c_void_p)
_free = function("sb_device_free", None, c_int, c_void_p)
_copy = checked("sb_device_copy", c_int, c_int, c_void_p, c_void_p, c_size_t, c_void_p)
_digest = checked("sb_tensor_digest", c_void_p, c_char_p)
_parse_dtype = checked("sb_dtype_parse", c_char_p, c_void_p)


class SupportsDLPack(Protocol):
    def __dlpack__(self) -> Any: ...


Operand: TypeAlias = npt.ArrayLike | SupportsDLPack


def dtype_number(dtype: Any) -> int:
    """Of a name such as "bf16" or "float32", or of NumPy's or PyTorch's dtype."""
    if not isinstance(dtype, str):
        dtype = str(dtype)[6:] if str(dtype).startswith("torch.") else np.dtype(dtype).name
    number = c_int()
    _parse_dtype(c_text(dtype), byref(number))
    return number.value


def row_major(shape: Sequence[int], dtype: int, device: int) -> Layout:
    layout = Layout()
    lengths = (c_int64 * len(shape))(*(c_integer("a length", length) for length in shape))
    _init(byref(layout), None, dtype, len(shape), lengths)
    layout.device = device
    return layout


class Tensor:
    """Memory that samebits owns: packed weights, bf16 values, or anything on a GPU.

    Operators, `empty` and `to_device` make them. `torch.from_dlpack` and its like read them.
    """

    _data = None

    def __init__(self, layout: Layout) -> None:
        if (block := _native.current_stream()) and block.stream._is_in_callers_capture():
            raise ValueError(
                "a CUDA graph would outlast the memory that samebits allocates as it is captured; "
                "pass `out` or PyTorch's tensors, with no Python number as an input, and run a "
                "Plan once on this stream first"
            )
        self._layout = Layout.from_buffer_copy(layout)
        self._free = _free  # which may be gone from the module when Python ends
        memory = c_void_p()
        _allocate(layout.device, max(tensor_bytes(byref(layout)), 1), byref(memory))
        self._data = self._layout.data = memory.value

    def __del__(self) -> None:
        if self._data:
            self._free(self._layout.device, self._data)

    def __reduce__(self) -> Any:
        raise TypeError("a samebits.Tensor cannot be pickled or copied so; use samebits.to_device")

    @property
    def shape(self) -> tuple[int, ...]:
        return self._layout.shape

    @property
    def dtype(self) -> str:
        return DTYPES[self._layout.dtype]

    @property
    def device(self) -> str:
        return device_name(self._layout.device)

    @property
    def packed(self) -> bool:
        return bool(self._layout.packed)

    def __repr__(self) -> str:
        return f"<samebits.Tensor {self._layout}>"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> npt.NDArray[Any]:
        """A copy on the CPU. bf16 widens to f32, which is exact."""
        if copy is False:
            raise ValueError("numpy.from_dlpack gives a view of a samebits.Tensor")
        bits = bits_of(self)
        if self._layout.dtype == BF16:
            return np.asarray(widen_bf16(bits), dtype)
        return np.asarray(bits.view(LONG_DTYPES[self._layout.dtype]), dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        kind = device_kind(self._layout.device)
        if self.packed or kind not in _DLPACK_DEVICES:
            raise BufferError(f"DLPack cannot describe {self._layout}")
        return _DLPACK_DEVICES[kind], device_ordinal(self._layout.device)

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        own_device = self.__dlpack_device__()
        if dl_device is not None and tuple(dl_device) != own_device:
            raise BufferError(f"the tensor is on {self.device}; move it with samebits.to_device")
        source = to_device(self, self.device) if copy else self
        return _native.export(source, max_version is not None and max_version[0] >= 1)


class Borrowed(Tensor):
    """A view of memory that `owner` keeps alive."""

    def __init__(self, layout: Layout, owner: object) -> None:
        self._layout, self._owner = Layout.from_buffer_copy(layout), owner


def view_of(layout: Layout, owner: object, may_write: bool) -> Any:
    """As a NumPy array, unless it is bf16."""
    if layout.dtype == BF16:
        return Borrowed(layout, owner)
    dtype = np.dtype(LONG_DTYPES[layout.dtype])
    if not layout.data:
        return np.empty(layout.shape, dtype)
    interface = {
        "version": 3,
        "data": (layout.data, not may_write),
        "typestr": dtype.str,
        "shape": layout.shape,
        "strides": tuple(step * dtype.itemsize for step in layout.strides),
    }
    return np.asarray(types.SimpleNamespace(__array_interface__=interface, owner=owner))


def _consuming_stream(ordinal: int) -> int:
    """The CUDA stream that is to wait for a tensor's owner. Our own wait for the legacy one."""
    block = _native.current_stream()
    if block and block.stream._queue and device_ordinal(block.stream._device) == ordinal:
        return int(block.stream._queue)
    return _LEGACY_STREAM


def _capsule_of(operand: Any, **stream: int) -> object:
    if is_torch(operand):
        operand = operand.detach()
    try:
        return operand.__dlpack__(max_version=(1, 0), **stream)
    except TypeError:  # how the protocol has a producer say that it is older
        return operand.__dlpack__(**stream)


def export(operand: Any) -> object:
    """For the extension, which reads NumPy's arrays and PyTorch's CPU tensors itself."""
    if isinstance(operand, Tensor):
        return bytes(operand._layout)
    if not hasattr(operand, "__dlpack__"):
        raise TypeError(f"expected a NumPy array or a DLPack tensor, not {type(operand).__name__}")
    kind, ordinal = operand.__dlpack_device__()
    if kind != _DLPACK_DEVICES[CUDA]:
        return _capsule_of(operand)
    stream = _consuming_stream(ordinal)
    # PyTorch exports only from its current GPU.
    with (
        sys.modules["torch"].cuda.device(ordinal) if is_torch(operand) else contextlib.nullcontext()
    ):
        return _capsule_of(operand, stream=stream)


def is_foreign(value: object) -> bool:
    """Whether it is a DLPack tensor of any library but NumPy."""
    return not isinstance(value, np.ndarray) and hasattr(value, "__dlpack__")


def arrays_in(value: Any) -> Iterator[Any]:
    """Whatever is no plain number or text, within lists of any depth."""
    if not isinstance(value, list | tuple):
        if not isinstance(value, _LITERALS):
            yield value
    elif not all(issubclass(kind, _LITERALS) for kind in set(map(type, value))):
        for item in value:
            yield from arrays_in(item)


def _check_source(value: Any) -> None:
    if is_torch(value):
        refuse_tracing()
        check_memory(value)
    elif hasattr(value, "mask") and isinstance(value, np.ndarray):
        raise TypeError("a masked array would lose its mask; pass its filled() instead")


def as_array(value: Any) -> npt.NDArray[Any]:
    if type(value) is np.ndarray:
        return value
    for array in arrays_in(value):
        _check_source(array)
    return np.asarray(value)


def is_readable(array: npt.NDArray[Any]) -> bool:
    """Whether the library can read it where it lies."""
    steps_evenly = array.dtype.kind != "c" or not any(s % array.itemsize for s in array.strides)
    return array.dtype.isnative and array.flags.aligned and steps_evenly


def wait_for_stream() -> None:
    if block := _native.current_stream():
        block.wait_to_read(
            "a graph that is being captured has no results to read, and this call cannot be "
            "captured; make it outside the graph's block"
        )


def inspected(value: Any) -> Any:
    """As `as_operand`, for a call that gives no tensor, so that a trace does not depend on it."""
    wait_for_stream()
    if is_torch(value):
        check_memory(value)
        return value.resolve_neg().resolve_conj()
    if is_foreign(value):
        return value
    array = as_array(value)
    return array if is_readable(array) else array.astype(array.dtype.newbyteorder("="))


def as_operand(value: Any) -> Any:
    """The value, ready to be read now: where it lies if the library can, and else as a copy."""
    if is_torch(value):
        refuse_tracing()
    return inspected(value)


def in_place(role: str, value: Any) -> Any:
    """Checks a value that is to be used where it lies, so that no copy can stand in for it."""
    _check_source(value)
    if is_torch(value):
        refuse_lazy(role, value)
    return value


def as_output(role: str, value: Any) -> Any:
    if is_torch(value):
        refuse_tracing()
        check_memory(value)
        refuse_lazy(role, value)
        refuse_tangent(role, value)
    return value


def layout_of_checked(operand: object) -> Layout:
    """As `layout_of`, for what one of the functions above has returned."""
    return Layout.from_buffer_copy(_native.describe(operand)[0])


def layout_of(operand: object) -> Layout:
    if is_torch(operand):
        check_memory(operand)
    return layout_of_checked(operand)


def compact(operand: Any) -> tuple[Any, Layout]:
    """The operand, or a copy of it, with no gaps and in row-major order."""
    layout = layout_of(operand)
    wanted = row_major(layout.shape, layout.dtype, layout.device)
    if layout.packed or layout.strides == wanted.strides:
        return operand, layout
    copy = Tensor(wanted)
    _native.call("cast", (operand,), (copy,), 0)
    return copy, copy._layout


def _transfer(to: int, target_device: int, source: Layout) -> None:
    if source.device == target_device:
        device, direction = target_device, _WITHIN_DEVICE
    elif source.device == CPU:
        device, direction = target_device, _TO_DEVICE
    else:
        device, direction = source.device, _TO_HOST
    _copy(device, direction, to, source.data, tensor_bytes(byref(source)), None)


def empty(shape: int | Sequence[int], dtype: Any = "f32", device: str = "cpu") -> Tensor:
    """A row-major tensor that holds anything until it is written."""
    lengths = shape if isinstance(shape, Sequence) else (shape,)
    return Tensor(row_major(lengths, dtype_number(dtype), _settings.parse("device", device)))


def copy_to(operand: Any, device: int) -> Tensor:
    source, layout = compact(operand)
    if CPU not in (layout.device, device) and layout.device != device:
        source = copy_to(source, CPU)
        layout = source._layout
    wanted = Layout.from_buffer_copy(layout)
    wanted.device = device
    copy = Tensor(wanted)
    _transfer(copy._layout.data, device, layout)
    return copy


@uncompiled
def to_device(x: Operand, device: str) -> Tensor:
    """A copy on "cpu", "cuda", "cuda:N" or "opencl". It first waits for the current stream."""
    return copy_to(as_operand(x), _settings.parse("device", device))


@uncompiled
def bits_of(x: Operand) -> npt.NDArray[Any]:
    """A row-major copy of the elements, as unsigned integers: two for each c128."""
    _source, layout = compact(inspected(x))
    if layout.packed:
        raise ValueError("packed weights have no elements to read; keep the unpacked ones")
    size = 2 if layout.dtype == BF16 else np.dtype(LONG_DTYPES[layout.dtype]).itemsize
    bits = np.empty(layout.shape, f"u{size}" if size <= 8 else "u8,u8")
    _transfer(bits.ctypes.data, CPU, layout)
    return bits


def widen_bf16(bits: npt.NDArray[Any]) -> npt.NDArray[np.float32]:
    return np.asarray(bits.astype(np.uint32) << np.uint32(16)).view(np.float32)


@uncompiled
def digest(x: Operand) -> str:
    """XXH3-128 of the elements in row-major order, in hex: what the command prints."""
    operand = inspected(x)
    if layout_of(operand).device != CPU:
        operand = copy_to(operand, CPU)
    text = ctypes.create_string_buffer(33)
    _digest(byref(layout_of(operand)), text)
    return text.value.decode()
