"""How a gamma or beta number x moves with a parameter, while its quantile stays the same.

That is minus the derivative of the distribution function, over the density. In s = log(x), or the
logit of a beta number, the derivative is the integral of the score times the density, up to s. The
integral over all s is 0, so either tail gives it, and the one beyond the mode decays at once.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from ..kernels import float_dtype
from ..registry import replaces

_STEP, _FIRST_NODE, _LAST_NODE = 0.125, -28, 800
_NEGLIGIBLE = -46.0  # the logarithm of a density, relative to that at x


def _tail(terms: Callable[[Tensor], tuple[Tensor, Tensor]], reach: Tensor) -> Tensor:
    """The integral from s outwards, on the side and the scale of `reach`.

    From a shift in s, `terms` gives the score and the logarithm of the relative density. This is
    the trapezoid rule in t, for a shift of reach * exp(t - exp(-t)).
    """
    t = torch.arange(_FIRST_NODE, _LAST_NODE, dtype=reach.dtype, device=reach.device) * _STEP
    nodes = (t - (-t).exp()).exp()
    weights = nodes * (1 + (-t).exp()) * _STEP
    total = torch.zeros_like(reach)
    for node, weight in zip(nodes.tolist(), weights.tolist(), strict=True):
        score, log_density = terms(reach * node)
        has_ended = log_density < _NEGLIGIBLE
        total += (score * log_density.exp() * weight).masked_fill_(has_ended, 0)
        if not (log_density >= _NEGLIGIBLE).any():
            break
    return total * reach


def _reach(is_left: Tensor, slope: Tensor, curvature: Tensor) -> Tensor:
    return (1 - 2 * is_left.double()) / (1 + slope.abs() + curvature.sqrt())


@replaces("_standard_gamma_grad")
def of_gamma(shapes: Tensor, samples: Tensor) -> Tensor:
    dtype = float_dtype(shapes, samples)
    a, x = shapes.double(), samples.double()
    score = x.log() - a.digamma()

    def terms(shift: Tensor) -> tuple[Tensor, Tensor]:
        return score + shift, a * shift - x * shift.expm1()

    found = x * _tail(terms, _reach(x < a + 1, a - x, x))
    return found.masked_fill_(x == 0, 0).to(dtype)


@replaces("_dirichlet_grad")
def of_beta(samples: Tensor, concentrations: Tensor, totals: Tensor) -> Tensor:
    """Divided by 1 - x, as PyTorch's formula for the Dirichlet distribution wants it."""
    dtype = float_dtype(samples, concentrations, totals)
    x, a, total = samples.double(), concentrations.double(), totals.double()
    score = x.log() - (a.digamma() - total.digamma())
    is_left = x < (a + 1) / (total + 2)
    # Towards 1, the two parameters and the two shares change places, so that nothing overflows.
    share, power = x.where(is_left, 1 - x), a.where(is_left, total - a)

    def terms(shift: Tensor) -> tuple[Tensor, Tensor]:
        outwards = -shift.abs()
        log_of_sum = (share * outwards.expm1()).log1p()
        return score + shift.clamp(max=0) - log_of_sum, power * outwards - total * log_of_sum

    found = x * _tail(terms, _reach(is_left, a - total * x, total * x * (1 - x)))
    return found.masked_fill_((x == 0) | (total == a), 0).to(dtype)
