"""The activations that are made of straight pieces, and the gated linear unit's tangents."""

import math
from typing import Any

import torch
from torch import Tensor

from ..forms import with_out
from ..kernels import FLOATS, call, float_dtype, require, widened
from ..registry import replaces, wraps_stock


def _hard(name: str) -> None:
    @replaces(name, takes_into=True)
    def forward(x: Tensor, into: Tensor | None = None) -> Tensor:
        float_dtype(x)
        return call(name, (x,), torch.empty_like(x) if into is None else into)

    @replaces(f"{name}_backward")
    def backward(grad: Tensor, x: Tensor) -> Tensor:
        dtype = torch.promote_types(float_dtype(grad), float_dtype(x))
        grad, x = torch.broadcast_tensors(grad, x)
        return call(f"{name}_backward", (grad, x), torch.empty_like(x, dtype=dtype))


_hard("hardsigmoid")
_hard("hardswish")


@wraps_stock("hardtanh", "hardtanh_")
def hardtanh(stock: Any, x: Tensor, low: float = -1, high: float = 1) -> Tensor:
    """`relu6` has the bits of `clamp`, which PyTorch's steps call, and is faster."""
    if x.dtype not in FLOATS or (low, math.copysign(1, low), high) != (0, 1, 6):
        return stock(x, low, high)
    return call("relu6", (x,), x if stock.name.endswith("_") else torch.empty_like(x))


@replaces("softshrink")
def softshrink(x: Tensor, width: float = 0.5) -> Tensor:
    dtype = float_dtype(x)
    require(0 <= width <= torch.finfo(dtype).max, "a width that the dtype holds")
    x = widened(x)
    return (x - x.clamp(-width, width)).to(dtype)


@replaces("rrelu_with_noise")
def rrelu(
    x: Tensor,
    noise: Tensor,
    lower: float = 1 / 8,
    upper: float = 1 / 3,
    training: bool = False,
    generator: Any = None,
) -> Tensor:
    """Every element has a draw of its own, so its slope does not depend on the others' signs."""
    float_dtype(x, noise)
    require(noise.shape == x.shape, "noise of the input's shape")
    if not training:
        return torch.nn.functional.leaky_relu(x, (lower + upper) / 2)
    slopes = x.new_empty(x.shape).uniform_(lower, upper, generator=generator)
    return x * noise.copy_(slopes.where(x <= 0, 1))


@replaces("rrelu_with_noise_")
def rrelu_in_place(x: Tensor, *args: Any, **options: Any) -> Tensor:
    return x.copy_(rrelu(x, *args, **options))


replaces("rrelu_with_noise.out")(with_out(rrelu, ["out"], False, None))


def _halves(x: Tensor, dim: int) -> tuple[Tensor, ...]:
    require(x.dim() and x.shape[dim] % 2 == 0, "an axis of even length")
    return tuple(widened(x).tensor_split(2, dim))


@replaces("glu_jvp")
def glu_tangent(y: Tensor, x: Tensor, tangent: Tensor, dim: int) -> Tensor:
    dtype, gate = float_dtype(y, x, tangent), _halves(x, dim)[1].sigmoid()
    of_value, of_gate = _halves(tangent, dim)
    return (of_value * gate + widened(y) * of_gate * (1 - gate)).to(dtype)
