"""The distributions that are made from uniform and normal numbers. All steps are in f64."""

import math
from typing import Any

import torch
from torch import Tensor

from ..kernels import float_dtype, require
from ..registry import replaces
from .generators import draw, fractions, log_fractions

_SMALL_RATE = 16  # up to which Poisson's distribution is inverted term by term
_MOST_EVENTS = 96  # at such a rate, more than this have a chance below 2^-53


def _normals(like: Tensor, generator: Any) -> Tensor:
    return draw("normal", like.new_empty(like.shape, dtype=torch.float64), generator)


@replaces("cauchy_")
def cauchy(x: Tensor, median: float = 0, sigma: float = 1, *, generator: Any = None) -> Tensor:
    require(sigma > 0, "a positive sigma")
    largest = torch.finfo(float_dtype(x)).max
    slopes = fractions(x, generator).sub_(0.5).mul_(math.pi).tan_()
    return x.copy_(slopes.mul_(sigma).add_(median).clamp_(-largest, largest))


@replaces("log_normal_")
def log_normal(x: Tensor, mean: float = 1, std: float = 2, *, generator: Any = None) -> Tensor:
    require(std > 0, "a positive deviation")
    float_dtype(x)
    return x.copy_(_normals(x, generator).mul_(std).add_(mean).exp_())


@replaces("geometric_")
def geometric(x: Tensor, p: float, *, generator: Any = None) -> Tensor:
    """For integers too, since PyTorch's kernel would take libm's logarithms."""
    require(0 < p < 1, "a probability between 0 and 1")
    require(not x.is_complex() and x.dtype is not torch.bool, "real numbers")
    log_of_failure = x.new_full((), -p, dtype=torch.float64).log1p_()
    return x.copy_(log_fractions(x, generator).div_(log_of_failure).floor_().add_(1))


def _gammas_from_1(shapes: Tensor, generator: Any) -> Tensor:
    """Marsaglia and Tsang's method, for a vector of shapes that are 1 or more."""
    found, pending = torch.empty_like(shapes), torch.arange(len(shapes), device=shapes.device)
    while len(pending):
        d = shapes[pending] - 1 / 3
        z = _normals(d, generator)
        step = z / (3 * d.sqrt())
        growth = step * (3 + step * (3 + step))  # the cube of 1 + step, less 1
        bound = z * z / 2 + d * (3 * step.log1p() - growth)
        found[pending] = d * (1 + step) ** 3
        pending = pending[(step <= -1) | (log_fractions(d, generator) >= bound)]
    return found


def _gamma_factors(shapes: Tensor, generator: Any) -> tuple[Tensor, Tensor]:
    """g and t, for a gamma number g * exp(t). Of a small shape, that product may underflow."""
    flat = shapes.double().flatten()
    is_small = flat < 1
    gammas = _gammas_from_1(flat + is_small, generator)
    exponents = torch.where(is_small, log_fractions(flat, generator) / flat, 0)
    return gammas.view(shapes.shape), exponents.view(shapes.shape)


@replaces("_standard_gamma")
def gamma(shapes: Tensor, generator: Any = None) -> Tensor:
    dtype = float_dtype(shapes)
    gammas, exponents = _gamma_factors(shapes, generator)
    return (gammas * exponents.exp()).clamp_(min=torch.finfo(dtype).tiny).to(dtype)


@replaces("_sample_dirichlet")
def dirichlet(concentrations: Tensor, generator: Any = None) -> Tensor:
    limits = torch.finfo(float_dtype(concentrations))
    gammas, exponents = _gamma_factors(concentrations, generator)
    shares = (gammas.log() + exponents).softmax(-1)
    return shares.clamp_(limits.tiny, 1 - limits.eps / 2).to(concentrations.dtype)


def _binomials(trials: Tensor, chances: Tensor, generator: Any) -> Tensor:
    """For vectors. A success is a uniform number below the chance.

    The middle one of those numbers has a beta distribution, and settles all on one side of it.
    """
    found, pending = torch.zeros_like(trials), torch.arange(len(trials), device=trials.device)
    while len(pending := pending[is_left := trials > 0]):
        trials, chances = trials[is_left], chances[is_left]
        rank = (trials / 2).floor() + 1
        below, above = (_gammas_from_1(n, generator) for n in (rank, trials + 1 - rank))
        middle = below / (below + above)
        succeeds = middle < chances
        found[pending] += rank * succeeds
        trials = torch.where(succeeds, trials - rank, rank - 1)
        chances = torch.where(succeeds, (chances - middle) / (1 - middle), chances / middle)
    return found


@replaces("binomial")
def binomial(counts: Tensor, chances: Tensor, generator: Any = None) -> Tensor:
    dtype = float_dtype(counts, chances)
    require(torch.broadcast_shapes(counts.shape, chances.shape) == counts.shape, "a count for each")
    trials, p = (x.double().expand(counts.shape).flatten() for x in (counts, chances))
    is_drawn = (p > 0) & (p < 1) & trials.isfinite()
    drawn = _binomials(trials.floor().where(is_drawn, 0), p, generator)
    certain = torch.where((p <= 0) | (trials <= 0), 0, trials.masked_fill(p.isnan(), math.nan))
    return drawn.where(is_drawn, certain).view(counts.shape).to(dtype)


def _poissons_at_small_rates(rates: Tensor, generator: Any) -> Tensor:
    """Each is the number of partial sums of the distribution that a uniform number reaches."""
    found, pending = torch.zeros_like(rates), torch.arange(len(rates), device=rates.device)
    rest, term = fractions(rates, generator), (-rates).exp()
    for events in range(1, _MOST_EVENTS + 1):
        rest = rest - term
        left = (rest >= 0).nonzero()[:, 0]
        if not len(left):
            break
        pending, rest, rates = pending[left], rest[left], rates[left]
        term = term[left] * rates / events
        found[pending] = events
    return found


@replaces("poisson")
def poisson(rates: Tensor, generator: Any = None) -> Tensor:
    """The events of a process of rate 1 in so much time, whose m-th comes at a gamma number."""
    dtype = float_dtype(rates)
    require((rates >= 0).all(), "rates of 0 or more")
    is_endless = rates.isinf()
    times = rates.double().masked_fill(is_endless, 0).flatten()
    found = torch.zeros_like(times)
    while len(long := (times > _SMALL_RATE).nonzero()[:, 0]):
        time = times[long]
        events = (time - 2 * time.sqrt()).floor()
        arrival = _gammas_from_1(events, generator)
        is_late = arrival > time
        # If that event came too late, those before it are spread evenly up to its arrival.
        in_time = _binomials((events - 1) * is_late, time / arrival, generator)
        found[long] += in_time.where(is_late, events)
        times[long] = (time - arrival).clamp_(min=0)
    found += _poissons_at_small_rates(times, generator)
    return found.view(rates.shape).to(dtype).masked_fill_(is_endless, math.inf)
