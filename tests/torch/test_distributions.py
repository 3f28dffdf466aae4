"""Samples follow their distributions, and their gradients those of the quantile function."""

import math

import mpmath
import pytest
import torch
from conftest import same
from torch import distributions as D

pytestmark = pytest.mark.usefixtures("mode")
COUNT = 20_000


def filled(value, dtype=torch.float64):
    return torch.full((COUNT,), value, dtype=dtype)


def gamma_cdf(a):
    return lambda x: mpmath.gammainc(a, 0, x, regularized=True)


def beta_cdf(a, b):
    return lambda x: mpmath.betainc(a, b, 0, x, regularized=True)


def poisson_cdf(rate):
    return lambda k: mpmath.gammainc(k + 1, rate, mpmath.inf, regularized=True)


def binomial_cdf(n, p):
    return lambda k: 1 if k == n else beta_cdf(n - k, k + 1)(1 - p)


CASES = {
    "cauchy": (lambda: filled(0).cauchy_(1, 2), lambda x: 0.5 + math.atan((x - 1) / 2) / math.pi),
    "log_normal": (lambda: filled(0).log_normal_(1, 2), lambda x: mpmath.ncdf(math.log(x), 1, 2)),
    "geometric": (lambda: filled(0, torch.int64).geometric_(0.2), lambda k: 1 - 0.8**k),
    **{
        f"gamma {a}": (lambda a=a: D.Gamma(filled(a), 1).sample(), gamma_cdf(a))
        for a in (0.02, 0.7, 1, 3.5, 900)
    },
    **{
        f"beta {a} {b}": (lambda a=a, b=b: D.Beta(filled(a), filled(b)).sample(), beta_cdf(a, b))
        for a, b in ((0.3, 0.5), (2, 40))
    },
    **{
        f"poisson {rate}": (lambda rate=rate: torch.poisson(filled(rate)), poisson_cdf(rate))
        for rate in (0.1, 4, 16, 17, 300)
    },
    **{
        f"binomial {n} {p}": (
            lambda n=n, p=p: torch.binomial(filled(n), filled(p)),
            binomial_cdf(n, p),
        )
        for n, p in ((1, 0.3), (2, 0.5), (25, 0.9), (400, 0.02))
    },
}


@pytest.mark.parametrize("name", CASES)
def test_samples_follow_their_distribution_and_the_seed(name):
    sample, cdf = CASES[name]
    found = sample()
    for x in found.sort().values[COUNT // 100 :: COUNT // 20].tolist():
        chance = float(cdf(x))
        spread = math.sqrt(chance * (1 - chance) / COUNT)
        assert abs((found <= x).sum().item() / COUNT - chance) <= 4.5 * spread + 1 / COUNT
    assert not same(sample(), found)
    torch.manual_seed(0)
    assert same(sample(), found)


def test_large_counts_have_their_mean_and_spread():
    for found, mean, variance in (
        (torch.poisson(filled(1e14)[:2000]), 1e14, 1e14),
        (torch.binomial(filled(1e12)[:2000], filled(0.25)[:2000]), 2.5e11, 1.875e11),
    ):
        z = (found - mean) / math.sqrt(variance)
        assert abs(z.mean()) < 0.1 and abs(z.std() - 1) < 0.1


def test_edges():
    assert torch.poisson(torch.tensor([0, math.inf])).tolist() == [0, math.inf]
    counts, chances = torch.tensor([5.0, 5, 0, 5]), torch.tensor([0, 1, 0.5, math.nan])
    assert torch.binomial(counts, chances).nan_to_num(-1).tolist() == [0, 5, 0, -1]
    assert torch._standard_gamma(torch.tensor(math.nan)).isnan()
    assert torch.poisson(torch.empty(0, 3)).shape == (0, 3)
    # Every gamma number of such a shape underflows, yet one share should take nearly all.
    shares = D.Dirichlet(torch.full((100, 3), 1e-6)).sample()
    assert (shares.amax(1) > 0.999).all() and (shares > 0).all() and (shares < 1).all()
    with pytest.raises(RuntimeError, match="rate"):
        torch.poisson(torch.tensor([-1.0]))


def moved(cdf_of, a, x, density):
    with mpmath.workdps(60):
        return float(-mpmath.diff(lambda a: cdf_of(a)(x), mpmath.mpf(a)) / density(mpmath.mpf(x)))


@pytest.mark.parametrize("a", [1e-3, 0.4, 1, 7, 500])
def test_a_gamma_numbers_gradient(a):
    xs = [1e-30, 0.01, 0.9, 1.5, 20] if a < 10 else [400, 499, 502, 600]
    found = torch._standard_gamma_grad(filled(a)[: len(xs)], torch.tensor(xs, dtype=torch.float64))
    wanted = [
        moved(gamma_cdf, a, x, lambda x: x ** (a - 1) * mpmath.exp(-x) / mpmath.gamma(a))
        for x in xs
    ]
    assert found.tolist() == pytest.approx(wanted, rel=1e-8, abs=0)


@pytest.mark.parametrize(("a", "b"), [(0.01, 0.02), (0.5, 3), (4, 0.25), (30, 20)])
def test_a_beta_numbers_gradient(a, b):
    xs = [1e-9, 0.1, 0.5, 0.62, 0.9]
    parameters = (filled(value)[: len(xs)] for value in (a, a + b))
    found = torch._dirichlet_grad(torch.tensor(xs, dtype=torch.float64), *parameters)
    wanted = [
        moved(
            lambda a: beta_cdf(a, b),
            a,
            x,
            lambda x: x ** (a - 1) * (1 - x) ** b / mpmath.beta(a, b),
        )
        for x in xs
    ]
    assert found.tolist() == pytest.approx(wanted, rel=1e-8, abs=0)


def test_rsample_gives_the_gradient_of_the_mean():
    a = torch.tensor([2.0, 3.0, 5.0], requires_grad=True)
    D.Dirichlet(a).rsample((COUNT,))[:, 0].mean().backward()
    assert a.grad.tolist() == pytest.approx([0.08, -0.02, -0.02], rel=0.03)
