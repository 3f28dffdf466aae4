"""Sparse linear maps along the axes of an image, which the `resample` operator applies."""

from collections.abc import Iterable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import numpy.typing as npt
import torch
from torch import Tensor

from ..kernels import call, working_dtype
from .layouts import empty

Array: TypeAlias = npt.NDArray[Any]


class Taps(NamedTuple):
    """Output o sums the elements at `indices[starts[o]:starts[o + 1]]`, each times its weight.

    The weights are in f64, or None if all are 1. Tables are cached, so none may be written.
    """

    starts: Array
    indices: Array
    weights: Array | None = None

    @staticmethod
    def of_rows(indices: Array, weights: Array | None = None) -> "Taps":
        """From arrays of [output, tap]."""
        outputs, taps = indices.shape
        flat = None if weights is None else weights.ravel()
        return Taps(np.arange(outputs + 1) * taps, indices.astype(np.int64).ravel(), flat)

    @staticmethod
    def of_windows(first: Array, end: Array) -> "Taps":
        """Output o sums the elements from `first[o]` to `end[o] - 1`."""
        starts = np.concatenate(([0], np.cumsum(end - first)))
        return Taps(starts, np.arange(starts[-1]) + np.repeat(first - starts[:-1], end - first))

    def transposed(self, length: int) -> "Taps":
        """The map of the gradient, for an axis of `length`. It leaves out the taps of weight 0."""
        outputs = np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))
        order = np.argsort(self.indices, kind="stable")
        if self.weights is not None:
            order = order[self.weights[order] != 0]
        starts = np.searchsorted(self.indices[order], np.arange(length + 1))
        return Taps(starts, outputs[order], None if self.weights is None else self.weights[order])


def resample(
    x: Tensor, passes: Iterable[tuple[int, Taps]], dtype: torch.dtype, layout: torch.memory_format
) -> Tensor:
    """Each pass has an axis and its map. Only the last is rounded to `dtype`."""
    work, left = working_dtype(dtype), list(passes)
    if not left:
        return empty(x, x.shape, dtype, layout).copy_(x)
    while left:
        axis, taps = left.pop(0)
        shape, operands = list(x.shape), [x, taps.starts, taps.indices]
        shape[axis] = len(taps.starts) - 1
        if taps.weights is not None:
            operands.append(taps.weights.astype(np.float32 if work is torch.float32 else float))
        out = empty(x, shape, work if left else dtype, layout)
        x = call("resample", tuple(operands), out, axis=axis)
    return x
