"""Random numbers, and evenly spaced ones."""

import math
from typing import Any

import torch
from torch import Tensor

from ..kernels import CPU, call, float_dtype, require, widened, working_dtype
from ..registry import Function, replaces, wraps_stock


def draw(name: str, out: Tensor, generator: Any, **attrs: float) -> Tensor:
    """PyTorch's generator gives the seed, so its seeding, saving and forking work as ever."""
    float_dtype(out)
    seed = int(torch.randint(2**53, (), generator=generator, device=CPU))
    call(name, (), torch.atleast_1d(out), shape=tuple(out.shape) or (1,), seed=seed, **attrs)
    return out


def fractions(like: Tensor, generator: Any, dtype: torch.dtype = torch.float64) -> Tensor:
    return draw("uniform", like.new_empty(like.shape, dtype=dtype), generator)


def log_fractions(like: Tensor, generator: Any) -> Tensor:
    """Logarithms of uniform numbers, none of them infinite."""
    return fractions(like, generator).neg_().log1p_()


@replaces("uniform_")
def uniform(x: Tensor, low: float = 0, high: float = 1, *, generator: Any = None) -> Tensor:
    if x.is_complex():
        uniform(torch.view_as_real(x), low, high, generator=generator)
        return x
    require(0 <= high - low <= torch.finfo(float_dtype(x)).max, "a range that the dtype holds")
    draw("uniform", x, generator, low=low, high=high)
    # Rounding can reach the upper bound, which PyTorch's range leaves out.
    return x if (low, high) == (0, 1) else x.masked_fill_(x == high, low)


@replaces("normal_")
def normal(x: Tensor, mean: float = 0, std: float = 1, *, generator: Any = None) -> Tensor:
    require(std >= 0, "a deviation of 0 or more")
    if x.is_complex():
        draw("normal", torch.view_as_real(x), generator, mean=mean, std=std / math.sqrt(2))
        return x
    return draw("normal", x, generator, mean=mean, std=std)


@replaces("normal.Tensor_float", "normal.float_Tensor", "normal.Tensor_Tensor")
def normal_around(mean: Any, std: Any = 1.0, *, generator: Any = None) -> Tensor:
    require(torch.as_tensor(std >= 0).all(), "deviations of 0 or more")
    like = torch.broadcast_tensors(*(x for x in (mean, std) if isinstance(x, Tensor)))[0]
    return draw("normal", like.new_empty(like.shape), generator).mul_(std).add_(mean)


@replaces("bernoulli_.float", "bernoulli_.Tensor")
def bernoulli(x: Tensor, p: Any = 0.5, *, generator: Any = None) -> Tensor:
    require(torch.as_tensor((p >= 0) & (p <= 1)).all(), "probabilities from 0 to 1")
    drawn = fractions(x, generator, working_dtype(x.dtype))
    if isinstance(p, Tensor):
        return x.copy_(drawn < p)
    # This is dropout's call, which a pass through bools would slow.
    return x.copy_(drawn.lt_(p))


@replaces("bernoulli")
def bernoulli_of(p: Tensor, *, generator: Any = None) -> Tensor:
    return bernoulli(p.new_empty(p.shape), p, generator=generator)


@replaces("exponential_")
def exponential(x: Tensor, rate: float = 1, *, generator: Any = None) -> Tensor:
    """At least the least subnormal: multinomial divides by it, and gumbel_softmax takes its log."""
    require(rate > 0, "a positive rate")
    limits = torch.finfo(float_dtype(x))
    least = limits.tiny * limits.eps
    return x.copy_(log_fractions(x, generator).div_(-rate).clamp_(min=least))


@wraps_stock("multinomial", "multinomial.out")
def multinomial(stock: Function, weights: Tensor, *args: Any, **options: Any) -> Tensor:
    """Some releases of PyTorch draw in the weights' 16 bits, where rare tokens lose their share."""
    return stock(widened(weights), *args, **options)


def _counting(count: int) -> Tensor:
    return torch.arange(count, device=CPU).double()


@wraps_stock("arange.start_out", "range.out")
def arange(stock: Function, start: Any, end: Any, step: Any = 1, *, out: Tensor) -> Tensor:
    """PyTorch's kernel settles the length. Its floats depend on where each vector starts."""
    stock(start, end, step, out=out)
    if out.is_floating_point():
        out.copy_((_counting(out.numel()) * step + start).view(out.shape))
    return out


def _evenly(start: float, end: float, count: int) -> Tensor:
    """Each half from its own end, so that both ends are exact."""
    at, step = _counting(count), (end - start) / max(count - 1, 1)
    return torch.where(at < max(count // 2, 1), start + at * step, end - (count - 1 - at) * step)


@wraps_stock("linspace.out", "logspace.out")
def spaced(stock: Any, start: Any, end: Any, count: int, *base: float, out: Tensor) -> Tensor:
    require(not out.is_complex(), "real numbers")
    stock(start, end, count, *base, out=out)
    if not out.is_floating_point():
        start, end = int(start), int(end)
    if "logspace" in stock.name:
        return out.copy_(((base or (10.0,))[0] ** _evenly(start, end, count)).view(out.shape))
    return out.copy_(_evenly(start, end, count).view(out.shape))
