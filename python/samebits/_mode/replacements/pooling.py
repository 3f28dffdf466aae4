"""Pooling."""

import contextlib
from typing import Any

import torch
from torch import Tensor

from ..kernels import FLOATS, call, float_dtype, require, usual
from ..registry import Declined, Function, composition_of, replaces, takes_whole, wraps_stock
from .layouts import Lengths, empty, layout_of


def _pool(name: str, x: Tensor, axes: int, **attrs: Any) -> Tensor:
    float_dtype(x)
    if x.dim() == axes + 1:
        return call(name, (x[None],), usual, **attrs)[0]
    require(x.dim() == axes + 2, f"{axes} spatial axes")
    layout, dtype = layout_of(x), torch.int64 if name == "max_pool_indices" else x.dtype
    if layout is torch.contiguous_format:
        return call(name, (x,), usual, **attrs)
    return call(name, (x,), lambda shape, _: empty(x, shape, dtype, layout), **attrs)


def _pools(axes: int) -> None:
    @takes_whole(f"max_pool{axes}d", in_steps=composition_of(f"max_pool{axes}d"))
    def largest(
        x: Tensor,
        kernel: Lengths,
        stride: Lengths = (),
        padding: Any = 0,
        dilation: Any = 1,
        ceil_mode: bool = False,
        *,
        name: str = "max_pool",
    ) -> Tensor:
        window = {"kernel": kernel, "stride": stride or None, "padding": padding}
        return _pool(name, x, axes, dilation=dilation, ceil_mode=ceil_mode, **window)

    @wraps_stock(f"max_pool{axes}d_with_indices")
    def largest_with_indices(stock: Function, x: Tensor, *window: Any) -> tuple[Tensor, Tensor]:
        """PyTorch's kernel is exact too, but slow unless the channels are last. It alone takes the
        last NaN of a window, integers, and a window of nothing but padding."""
        if x.dtype in FLOATS and x.numel() and layout_of(x) is torch.contiguous_format:
            with contextlib.suppress(Declined):
                values = largest(x, *window)
                if not values.sum().isnan():
                    return values, largest(x, *window, name="max_pool_indices")
        return tuple(stock(x, *window))

    @replaces(f"avg_pool{axes}d")
    def average(
        x: Tensor,
        kernel: Lengths,
        stride: Lengths = (),
        padding: Any = 0,
        ceil_mode: bool = False,
        count_padding: bool = True,
        divisor: int | None = None,
    ) -> Tensor:
        require(divisor != 0, "a divisor other than 0")
        window = {"kernel": kernel, "stride": stride or None, "padding": padding}
        counting = {"count_padding": count_padding, "divisor": divisor}
        return _pool("avg_pool", x, axes, ceil_mode=ceil_mode, **window, **counting)

    @replaces(f"_adaptive_avg_pool{axes}d")
    def adaptive_average(x: Tensor, size: Lengths) -> Tensor:
        return _pool("adaptive_avg_pool", x, axes, size=size)


_pools(2)
_pools(3)
