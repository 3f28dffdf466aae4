"""What the special functions share: widening to f64, cases, and polynomials."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from ...kernels import FLOATS, call, constant, require
from ...registry import F, Function, replaces

Fit = Sequence[tuple[float, float, Sequence[float]]]  # as coefficients.py describes
Case = tuple[Tensor | None, Function | float]

LOG_2, LOG_10 = 0.6931471805599453, 2.302585092994046
# A function takes dozens of passes over its operands, so they go through in blocks that stay in
# the cache. That also bounds the memory for intermediates.
BLOCK = 1 << 16


def result_dtype(operands: Sequence[Any]) -> torch.dtype:
    """Of one or two tensors or numbers. Integers give the default dtype."""
    dtype = torch.result_type(operands[0], operands[-1])
    return dtype if dtype.is_floating_point or dtype.is_complex else torch.get_default_dtype()


def in_blocks(
    function: Function, operands: Sequence[Any], wide: torch.dtype, dtype: torch.dtype
) -> Tensor:
    """Gives `function` the broadcast operands as vectors of `wide`, which it must not write."""
    device = next((x.device for x in operands if isinstance(x, Tensor)), None)
    tensors = torch.broadcast_tensors(
        *(
            x if isinstance(x, Tensor) else torch.tensor(x, dtype=wide, device=device)
            for x in operands
        )
    )
    out = torch.empty_like(tensors[0], dtype=dtype)
    in_memory_order = sorted(range(out.dim()), key=out.stride, reverse=True)
    flat_out = out.permute(in_memory_order).view(-1)
    flat = [x.permute(in_memory_order).reshape(-1) for x in tensors]
    for start in range(0, out.numel(), BLOCK):
        block = slice(start, start + BLOCK)
        flat_out[block] = _narrowed(function(*(x[block].to(wide) for x in flat)), dtype)
    return out


def _narrowed(x: Tensor, dtype: torch.dtype) -> Tensor:
    """PyTorch would round to 16 bits by way of f32, and leave a NaN's sign to the CPU."""
    if x.is_complex():
        parts = _narrowed(torch.view_as_real(x), dtype.to_real())
        return torch.view_as_complex(parts)
    return call("mul", (x, constant(1.0, x.dtype)), torch.empty_like(x, dtype=dtype))


def evaluate(function: Function, *operands: Any) -> Tensor:
    dtype = result_dtype(operands)
    require(dtype in FLOATS, "real numbers")
    return in_blocks(function, operands, torch.float64, dtype)


def replaces_in_f64(*names: str) -> Callable[[F], F]:
    """The function takes and gives vectors of f64."""

    def enter(function: F) -> F:
        replaces(*names)(functools.partial(evaluate, function))
        return function

    return enter


def by_cases(operands: Sequence[Tensor], *cases: Case) -> Tensor:
    """Each element gets the number or function of the first case whose condition holds for it.

    A condition of None always holds. An element that meets no condition, as a NaN fails every
    comparison, gets NaN. A function sees only its own elements.
    """
    out = torch.full_like(operands[0], torch.nan)
    is_open = torch.ones_like(out, dtype=torch.bool)
    for condition, value in cases:
        is_taken = is_open if condition is None else is_open & condition
        count = int(is_taken.count_nonzero())
        if not count:
            continue
        if not callable(value):
            out.masked_fill_(is_taken, value)
        elif count == len(out):
            return value(*operands)
        else:
            places = is_taken.nonzero().view(-1)
            out.scatter_(0, places, value(*(x.gather(0, places) for x in operands)))
        is_open = is_open ^ is_taken
    return out


def polynomial(coefficients: Sequence[float], x: Tensor) -> Tensor:
    """Horner's rule, for the coefficients of rising powers."""
    total = torch.full_like(x, coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        operands = total, x, constant(coefficient, torch.float64)
        call("ternary", operands, total, inner="mul", outer="add")
    return total


def _piece(centre: float, coefficients: Sequence[float], x: Tensor) -> Tensor:
    return polynomial(coefficients, x - centre if centre else x)


def fitted(fit: Fit, x: Tensor) -> Tensor:
    *earlier, last = [functools.partial(_piece, centre, terms) for _, centre, terms in fit]
    if not earlier:
        return last(x)
    cases = [(x < edge, piece) for (edge, _, _), piece in zip(fit, earlier, strict=False)]
    return by_cases((x,), *cases, (None, last))


def signed_as(x: Tensor, factor: Tensor) -> Tensor:
    """x times the sign of `factor`, which a zero has too."""
    return torch.where(factor.signbit(), -x, x)


def is_odd(whole: Tensor) -> Tensor:
    return (whole * 0.5).frac() != 0


def times_exp(factor: Tensor, x: Tensor) -> Tensor:
    """factor * exp(x), which overflows only where the product does."""
    root = (x * 0.5).exp()
    return torch.where(x > 700, (factor * root) * root, factor * x.exp())
