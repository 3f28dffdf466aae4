"""Elementwise operators of one operand."""

import math

import torch
from torch import Tensor

from ..kernels import as_float, call, call_with_complex, float_dtype, require, widened
from ..registry import Function, replaces, wraps_stock
from .arithmetic import binary


def unary(name: str, x: Tensor, into: Tensor | None = None) -> Tensor:
    return call(name, (x,), torch.empty_like(x) if into is None else into)


def _function(theirs: str, ours: str, takes_integers: bool = True) -> None:
    @replaces(theirs, takes_into=True)
    def compute(x: Tensor, into: Tensor | None = None) -> Tensor:
        x = as_float(x) if takes_integers else x
        float_dtype(x)
        return unary(ours, x, into)


for _name in ("acos", "asin", "atan", "cos", "cosh", "erf", "exp", "expm1", "log", "log1p", "rsqrt",
              "sigmoid", "sin", "sinh", "sqrt", "tan", "tanh"):  # fmt: skip
    _function(_name, _name)
_function("reciprocal", "rcp")
_function("relu", "relu", takes_integers=False)
_function("silu", "silu", takes_integers=False)


@replaces("gelu", takes_into=True)
def gelu(x: Tensor, *, approximate: str = "none", into: Tensor | None = None) -> Tensor:
    float_dtype(x)
    require(approximate in ("none", "tanh"), "approximate to be none or tanh")
    return unary("gelu_tanh" if approximate == "tanh" else "gelu", x, into)


@replaces("softplus")
def softplus(x: Tensor, beta: float = 1, threshold: float = 20) -> Tensor:
    scaled = widened(x) * beta
    return torch.where(scaled > threshold, x, (unary("softplus", scaled) / beta).to(x.dtype))


@replaces("exp2")
def exp2(x: Tensor) -> Tensor:
    return binary("pow", 2.0, as_float(x))


def _logarithm(base: float, log_of_base: float) -> None:
    @replaces(f"log{base:.0f}")
    def compute(x: Tensor) -> Tensor:
        x = as_float(x)
        found = x.double().log() / log_of_base
        nearest = found.round()
        return torch.where(base**nearest == x.double(), nearest, found).to(x.dtype)


_logarithm(2.0, 0.6931471805599453)
_logarithm(10.0, 2.302585092994046)


@replaces("erfinv")
def erfinv(x: Tensor) -> Tensor:
    """Winitzki's estimate, and three of Newton's steps in f64."""
    x = as_float(x)
    y, a = x.double(), 0.147
    log = (-y * y).log1p()
    half = 2 / (math.pi * a) + log / 2
    z = ((half * half - log / a).sqrt() - half).sqrt().copysign(y)
    for _ in range(3):
        z = z - (z.erf() - y) * (z * z).exp() * (math.sqrt(math.pi) / 2)
    return torch.where(y.abs() == 1, y * math.inf, z).to(x.dtype)


@wraps_stock("abs.out")
def magnitude(stock: Function, x: Tensor, *, out: Tensor) -> Tensor:
    if not x.is_complex():
        return stock(x, out=out)
    x = x if x.dtype is torch.complex128 else x.to(torch.complex64)
    length = call_with_complex("abs", (x,), torch.empty_like(x, dtype=torch.float64))
    return out.resize_(x.shape).copy_(length)


@replaces("neg", takes_into=True)
def negation(x: Tensor, into: Tensor | None = None) -> Tensor:
    """PyTorch's gives the zeros of a complex number either sign, depending on the CPU."""
    if x.is_complex():
        return torch.complex(-x.real, -x.imag)
    float_dtype(x)
    # neg_ may be given a lazy negation, which stays right if its memory is negated where it lies.
    return unary("neg", x.resolve_neg() if into is None else x, into)


@replaces("sgn")
def direction(x: Tensor) -> Tensor:
    return (x / x.abs()).masked_fill_(x == 0, 0) if x.is_complex() else x.sign()


@replaces("polar")
def polar(length: Tensor, angle: Tensor) -> Tensor:
    dtype, angle = float_dtype(length, angle), widened(angle)
    return torch.complex((length * angle.cos()).to(dtype), (length * angle.sin()).to(dtype))
