"""Orthogonal polynomials. As in PyTorch, the degree is truncated, and a negative one gives 0."""

import functools
import math
from collections.abc import Callable

import torch
from torch import Tensor

from ...registry import Function
from .real_functions import acosh
from .steps import by_cases, is_odd, replaces_in_f64

# From k, x and the polynomials of degrees k and k - 1, that of degree k + 1.
Step = Callable[[int, Tensor, Tensor, Tensor], Tensor]

_CHEBYSHEV_RECURRENCE_LIMIT = 32  # higher degrees take a closed form
_HERMITE_LIMIT = 512  # higher degrees overflow, and PyTorch gives NaN for them


def _by_recurrence(step: Step, x: Tensor, degree: Tensor) -> Tensor:
    """An element leaves the loop at its own degree, so the time goes with the degrees' sum."""
    out, places = torch.empty_like(x), torch.arange(len(x), device=x.device)
    value, before, reached = torch.ones_like(x), torch.zeros_like(x), 0
    while len(places):
        lowest = int(degree.min())
        for k in range(reached, lowest):
            value, before = step(k, x, value, before), value
        out[places], reached = value, lowest
        goes_on = degree > lowest
        places, x, degree, value, before = (y[goes_on] for y in (places, x, degree, value, before))
    return out


def _polynomial(
    step: Step, limit: float = math.inf, beyond_limit: Function | float = math.nan
) -> Function:
    def compute(x: Tensor, n: Tensor) -> Tensor:
        degree = n.trunc()
        return by_cases(
            (x, degree),
            (~((degree >= 0) & (degree < 2.0**63)), 0.0),
            (degree <= limit, functools.partial(_by_recurrence, step)),
            (None, beyond_limit),
        )

    return compute


def _chebyshev_step(kind: str, k: int, x: Tensor, value: Tensor, before: Tensor) -> Tensor:
    if k == 0:
        return x if kind == "t" else x * 2 + {"u": 0, "v": -1, "w": 1}[kind]
    return x * 2 * value - before


def _chebyshev_closed_form(kind: str, x: Tensor, degree: Tensor) -> Tensor:
    """With x = cos(t), it is f((n + h) t) / f(h t), for f the sine or cosine and h 0, 1/2 or 1."""
    offset, is_sine = {"t": 0.0, "u": 1.0, "v": 0.5, "w": 0.5}[kind], kind in "uw"

    def mirrored(x: Tensor, degree: Tensor) -> Tensor:
        value = _chebyshev_closed_form({"v": "w", "w": "v"}.get(kind, kind), -x, degree)
        return torch.where(is_odd(degree), -value, value)

    def ratio(angle_of: Function, f: Function) -> Function:
        return lambda x, degree: f((degree + offset) * (t := angle_of(x))) / f(t * offset)

    return by_cases(
        (x, degree),
        (x < 0, mirrored),
        (x < 1, ratio(torch.acos, torch.sin if is_sine else torch.cos)),
        (x == 1, (lambda _, degree: degree / offset + 1) if is_sine else 1.0),
        (x == math.inf, math.inf),
        (None, ratio(acosh, torch.sinh if is_sine else torch.cosh)),
    )


def _chebyshev(kind: str) -> None:
    step = functools.partial(_chebyshev_step, kind)
    closed_form = functools.partial(_chebyshev_closed_form, kind)
    plain = _polynomial(step, _CHEBYSHEV_RECURRENCE_LIMIT, closed_form)
    replaces_in_f64(f"special_chebyshev_polynomial_{kind}")(plain)
    replaces_in_f64(f"special_shifted_chebyshev_polynomial_{kind}")(
        lambda x, n: plain(x * 2 - 1, n)
    )


def _hermite_step(k: int, x: Tensor, value: Tensor, before: Tensor) -> Tensor:
    return x * value - before * k


def _laguerre_step(k: int, x: Tensor, value: Tensor, before: Tensor) -> Tensor:
    return ((2 * k + 1 - x) * value - before * k) / (k + 1)


def _legendre_step(k: int, x: Tensor, value: Tensor, before: Tensor) -> Tensor:
    return (x * (2 * k + 1) * value - before * k) / (k + 1)


for _kind in "tuvw":
    _chebyshev(_kind)
replaces_in_f64("special_hermite_polynomial_he")(_polynomial(_hermite_step, _HERMITE_LIMIT))
replaces_in_f64("special_hermite_polynomial_h")(
    _polynomial(lambda *terms: _hermite_step(*terms) * 2, _HERMITE_LIMIT)
)
replaces_in_f64("special_laguerre_polynomial_l")(_polynomial(_laguerre_step))
replaces_in_f64("special_legendre_polynomial_p")(_polynomial(_legendre_step))
