"""Operands of work that may run later, because a stream queues it or a graph captures it.

Such an operand may be the result of an earlier task that has not run yet, so nothing may read it
before its own task does.
"""

from collections.abc import Mapping, Sequence
from ctypes import c_void_p
from typing import Any

import numpy as np
import numpy.typing as npt

from . import _native, _tensor
from ._footprints import Footprint, union
from ._library import checked
from ._torch_tensors import is_torch, mark_written

_wait = checked("sb_stream_wait", c_void_p)


class Block:
    """One thread's `with` block on a stream. The innermost is `_native.current_stream()`."""

    def __init__(self, stream: Any, is_capturing: bool) -> None:
        self.stream, self.is_capturing = stream, is_capturing
        self.pending: list[Footprint] = []
        self.outer: Block | None = _native.current_stream()
        self._all_pending: Footprint | None = None

    def and_outer(self) -> list["Block"]:
        return [self, *self.outer.and_outer()] if self.outer else [self]

    def admit(self, footprints: Sequence[Footprint]) -> int:
        """Prepares for a task to be queued, and returns the stream's address."""
        if not self.is_capturing:
            for block in self.outer.and_outer() if self.outer else ():
                if block.stream is not self.stream and block._conflicts_with(footprints):
                    block.wait()
            for footprint in footprints:
                footprint.mark_written()
        self.pending += footprints
        self._all_pending = None
        return int(self.stream._address)

    def _conflicts_with(self, footprints: Sequence[Footprint]) -> bool:
        if not self.pending:
            return False
        self._all_pending = self._all_pending or union(self.pending)
        return any(map(self._all_pending.conflicts_with, footprints))

    def wait(self) -> None:
        try:
            _wait(self.stream._address)
        finally:
            # Autograd may have saved a tensor after its write was queued, but before it was done.
            for footprint in self.pending:
                footprint.mark_written()
            self.pending.clear()
            self._all_pending = None

    def wait_to_read(self, refusal: str) -> None:
        """Waits for all that this thread has queued. A capture raises `refusal`."""
        if self.is_capturing:
            raise ValueError(refusal)
        for block in self.and_outer():
            block.wait()


def announce(reads: Sequence[Any], writes: Sequence[Any], kept: object = None) -> int:
    """Call it just before a task is launched. Returns the address of its stream, or 0 for none."""
    if block := _native.current_stream():
        return int(block.admit([Footprint(reads, writes, kept)]))
    mark_written(writes)
    return 0


def await_numbers(values: Mapping[str, Any]) -> None:
    """For arguments that are read as a call is made. An array among them must be ready by then."""
    if block := _native.current_stream():
        for name, value in values.items():
            if value is not None and any(True for _ in _tensor.arrays_in(value)):
                block.wait_to_read(
                    f"{name} is an array, which a graph would read only once, before it has run; "
                    "pass a Python number, or an operand"
                )


def _bytes_of(array: npt.NDArray[Any]) -> npt.NDArray[np.uint8]:
    """A view with axes for the bytes of each element, which are in the machine's order."""
    raw = array[..., None].view(np.uint8)
    if array.dtype.kind == "c":
        raw = raw.reshape(*array.shape, 2, array.itemsize // 2)
    return raw if array.dtype.isnative else raw[..., ::-1]


def _queue_aligned_copy(array: npt.NDArray[Any]) -> npt.NDArray[Any]:
    copy = np.empty_like(array, array.dtype.newbyteorder("="))
    _tensor.layout_of(copy)  # It refuses the dtypes that are not plain numbers.
    source, target = (_bytes_of(array),), (_bytes_of(copy),)
    _native.call("cast", source, target, announce(source, target))
    return copy


def queued_operand(value: Any) -> Any:
    """As `as_operand`, for the input of a task that goes on the current stream, if there is one."""
    if type(value) is np.ndarray and _tensor.is_readable(value):
        return value
    if not (block := _native.current_stream()):
        return _tensor.as_operand(value)
    if is_torch(value):
        return _tensor.in_place("an input on a stream", value)
    if _tensor.is_foreign(value):
        return value
    array = _tensor.as_array(value)
    is_snapshot = not isinstance(value, np.ndarray) and any(True for _ in _tensor.arrays_in(value))
    # Two conversions give the same memory if they view the value, as those of a memoryview do.
    if is_snapshot and array.size and not np.may_share_memory(array, np.asarray(value)):
        block.wait_to_read(
            f"a {type(value).__name__} of arrays would be copied only once, before the graph has "
            "run; pass one array, or join them with samebits.concat"
        )
        return _tensor.as_operand(value)
    return array if _tensor.is_readable(array) else _queue_aligned_copy(array)
