"""Which memory a task reads and writes, and whether two tasks touch the same."""

import functools
import types
from collections.abc import Iterable, Sequence
from ctypes import byref, c_int, c_size_t
from typing import Any

import numpy as np
import numpy.typing as npt

from . import _native
from ._library import Layout, function, tensor_bytes
from ._torch_tensors import Pin, is_torch, mark_written

_dtype_size = function("sb_dtype_size", c_size_t, c_int)
# Past this many steps, NumPy's search for a shared element gives up and says that there may be one.
_MOST_WORK = 100_000


class Region:
    """The bytes of an operand. They lie from `low` up to `high`, perhaps with gaps."""

    def __init__(self, layout: Layout) -> None:
        size, width = tensor_bytes(byref(layout)), _dtype_size(layout.dtype)
        self._first = self.low = layout.data or 0
        self._shape: tuple[int, ...] = (size,)
        self._strides: tuple[int, ...] = (1,)
        if size and not layout.packed:
            self._shape = (*layout.shape, width)
            self._strides = (*(step * width for step in layout.strides), 1)
            steps = zip(self._shape, self._strides, strict=True)
            self.low += sum((length - 1) * step for length, step in steps if step < 0)
        self.high = self.low + size

    @classmethod
    def of(cls, operand: object) -> "Region":
        return cls(Layout.from_buffer_copy(_native.describe(operand)[0]))

    def _as_array(self, shift: int = 0) -> npt.NDArray[Any]:
        interface = {
            "version": 3,
            "data": (self._first + shift, False),
            "typestr": "|u1",
            "shape": self._shape,
            "strides": self._strides,
        }
        return np.asarray(types.SimpleNamespace(__array_interface__=interface))

    def shares_bytes_with(self, other: "Region") -> bool:
        """It compares addresses and reads nothing, so they may be a GPU's."""
        arrays = self._as_array(), other._as_array()
        return bool(np.may_share_memory(*arrays, max_work=_MOST_WORK))  # type: ignore[arg-type]

    def spans(self, other: "Region") -> bool:
        return self.low <= other.low < other.high <= self.high

    def owns(self, other: "Region") -> bool:
        """Whether a region that this one spans has no byte in its gaps."""
        if vars(self) == vars(other) or self._is_dense():
            return True
        marks = np.zeros(self.high - self.low, np.uint8)
        shift = marks.ctypes.data - self.low
        self._as_array(shift)[...] = 1
        return bool(other._as_array(shift).all())

    def _is_dense(self) -> bool:
        covered = 1
        for step, length in sorted(zip(map(abs, self._strides), self._shape, strict=True)):
            if length > 1 and step > covered:
                return False
            covered += (length - 1) * step
        return True


class _Regions:
    """Many regions, whose bounds rule most of them out at once."""

    def __init__(self, operands: Sequence[Any]) -> None:
        found = map(Region.of, {id(x): x for x in operands}.values())
        self.all = [region for region in found if region.low < region.high]
        self._lows = np.array([region.low for region in self.all], np.uint64)
        self._highs = np.array([region.high for region in self.all], np.uint64)

    def meet(self, others: "_Regions") -> bool:
        return any(
            self.all[index].shares_bytes_with(other)
            for other in others.all
            for index in np.flatnonzero((self._lows < other.high) & (other.low < self._highs))
        )


class Footprint:
    """The operands of one task or several. Holding it keeps them and `kept` alive."""

    def __init__(self, reads: Sequence[Any], writes: Sequence[Any], kept: object = None) -> None:
        self.reads, self.writes, self._kept = reads, writes, kept
        self.pins = [Pin(x) for x in (*reads, *writes) if is_torch(x)]

    def mark_written(self) -> None:
        if self.pins:
            mark_written(self.writes)

    @functools.cached_property
    def _read(self) -> _Regions:
        return _Regions(self.reads)

    @functools.cached_property
    def _written(self) -> _Regions:
        return _Regions(self.writes)

    def conflicts_with(self, other: "Footprint") -> bool:
        """Whether the results would depend on which of the two runs first."""
        return (
            self._written.meet(other._read)
            or self._written.meet(other._written)
            or self._read.meet(other._written)
        )


def union(footprints: Iterable[Footprint]) -> Footprint:
    """Each operand once."""
    parts = list(footprints)
    reads = {id(x): x for part in parts for x in part.reads}
    writes = {id(x): x for part in parts for x in part.writes}
    return Footprint([*reads.values()], [*writes.values()], parts)
