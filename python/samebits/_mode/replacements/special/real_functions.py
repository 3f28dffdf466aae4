"""Elementary functions of real numbers that are composed from the library's."""

import math

import torch
from torch import Tensor

from .steps import LOG_2, is_odd, replaces_in_f64

_PI_REST = 1.2246467991473532e-16  # pi - math.pi
LARGE = 2.0**28  # from here on, 1 is lost beside a number's square


@replaces_in_f64("atan2")
def atan2(y: Tensor, x: Tensor) -> Tensor:
    rise, run = y.abs(), x.abs()
    ratio = torch.minimum(rise, run) / torch.maximum(rise, run)
    ratio = torch.where(rise == run, rise.sign(), ratio)  # two zeros, or two infinities
    is_steep, is_left = rise > run, x.signbit()
    angle = ratio.atan()
    angle = torch.where(is_steep ^ is_left, -angle, angle)
    half_turns = is_left.double().masked_fill_(is_steep, 0.5)
    return (half_turns * math.pi + (angle + half_turns * _PI_REST)).copysign(y)


@replaces_in_f64("angle")
def angle(x: Tensor) -> Tensor:
    return torch.where(x.isnan(), x, (x < 0).double() * math.pi)


@replaces_in_f64("hypot")
def hypot(a: Tensor, b: Tensor) -> Tensor:
    """A power of two keeps the squares from overflowing or underflowing."""
    larger = torch.maximum(a.abs(), b.abs())
    scale = torch.ones_like(a).masked_fill_(larger > 2.0**500, 2.0**-600)
    scale.masked_fill_(larger < 2.0**-450, 2.0**600)
    length = ((a * scale).square() + (b * scale).square()).sqrt() / scale
    return length.masked_fill_(a.isinf() | b.isinf(), math.inf)


@replaces_in_f64("asinh")
def asinh(x: Tensor) -> Tensor:
    size, square = x.abs(), x * x
    moderate = (size + square / ((square + 1).sqrt() + 1)).log1p()
    return torch.where(size > LARGE, size.log() + LOG_2, moderate).copysign(x)


@replaces_in_f64("acosh")
def acosh(x: Tensor) -> Tensor:
    excess = x - 1
    moderate = (excess + (excess * (x + 1)).sqrt()).log1p()
    return torch.where(x > LARGE, x.log() + LOG_2, moderate).masked_fill_(x < 1, math.nan)


@replaces_in_f64("atanh")
def atanh(x: Tensor) -> Tensor:
    size = x.abs()
    return (((size + size) / (1 - size)).log1p() * 0.5).copysign(x)


@replaces_in_f64("sinc")
def sinc(x: Tensor) -> Tensor:
    """Whole numbers are taken off x before it meets pi, so the zeros are exact."""
    whole = x.round()
    sine = ((x - whole) * math.pi).sin()
    ratio = torch.where(is_odd(whole), -sine, sine) / (x * math.pi)
    return (ratio + 0.0).masked_fill_(x == 0, 1)


@replaces_in_f64("logaddexp2")
def logaddexp2(a: Tensor, b: Tensor) -> Tensor:
    gap = (a - b).abs().masked_fill_(a == b, 0)  # two infinities
    return torch.maximum(a, b) + (-gap).exp2().log1p() / LOG_2


@replaces_in_f64("special_xlog1py")
def xlog1py(x: Tensor, y: Tensor) -> Tensor:
    return (x * y.log1p()).masked_fill_((x == 0) & ~y.isnan(), 0)


@replaces_in_f64("special_entr")
def entr(x: Tensor) -> Tensor:
    return (-x * x.log()).masked_fill_(x == 0, 0).masked_fill_(x < 0, -math.inf)
