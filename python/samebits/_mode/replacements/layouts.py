"""An image's axes, and their order in memory."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ..kernels import call, require

Lengths = Sequence[int]


def for_each_axis(values: Lengths, axes: int) -> Lengths:
    require(len(values) in (1, axes), "one value for each spatial axis, or one for all")
    return values if len(values) == axes else [values[0]] * axes


def layout_of(*models: Tensor) -> torch.memory_format:
    """Channels stay last, as with PyTorch's kernels: programs take views that rely on it."""
    for x in models:
        layout = {4: torch.channels_last, 5: torch.channels_last_3d}.get(x.dim())
        if layout and x.is_contiguous(memory_format=layout) and not x.is_contiguous():
            return layout
    return torch.contiguous_format


def empty(
    beside: Tensor, shape: Sequence[int], dtype: torch.dtype, layout: torch.memory_format
) -> Tensor:
    return torch.empty(shape, dtype=dtype, device=beside.device, memory_format=layout)


def in_layout(x: Tensor, layout: torch.memory_format, dtype: torch.dtype | None = None) -> Tensor:
    """x itself if it is so already. The library transposes several times as fast as PyTorch."""
    if dtype in (None, x.dtype) and x.is_contiguous(memory_format=layout):
        return x
    return call("cast", (x,), empty(x, x.shape, dtype or x.dtype, layout))
