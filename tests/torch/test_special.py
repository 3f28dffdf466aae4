"""torch.special and the complex functions under the mode, against mpmath and stock PyTorch."""

import cmath
import itertools
import math
import sys
from pathlib import Path

import numpy as np
import pytest
import samebits.torch
import torch
from conftest import FULL, execute, needs_full, same
from samebits._mode.replacements.special import coefficients, steps
from torch import special

mp = pytest.importorskip("mpmath")
POINTS = 100 if FULL else 6  # of each range


def line(low, high):
    return lambda rng, count: rng.uniform(low, high, count)


def decades(low, high, sign=1, around=0):
    return lambda rng, count: around + sign * 10.0 ** rng.uniform(low, high, count)


def whole(low, high):
    return lambda rng, count: rng.integers(low, high, count).astype(float)


def wave(x):
    return min(1, 1 / mp.sqrt(abs(x))) if abs(x) > 0.5 else 0


def erfcx(x):
    return mp.erfc(x) * mp.exp(x * x) if x < 1e9 else 1 / (x * mp.sqrt(mp.pi))


def ndtri(p):
    if p > 0.01:
        return mp.sqrt(2) * mp.erfinv(2 * p - 1)
    return mp.findroot(lambda z: mp.log(mp.ncdf(z) / p), -mp.sqrt(-2 * mp.log(p)))


def zeta(s, q):
    with mp.extradps(int(s * mp.log10(abs(q) + 1))):  # mpmath's bound is an absolute one
        return (
            mp.zeta(s, q) if q > 0 else mp.fsum((q + k) ** -s for k in range(40)) + zeta(s, q + 40)
        )


def lower_gamma(a, x):
    if x > a:
        return 1 - upper_gamma(a, x)
    return mp.exp(a * mp.log(x) - x - mp.loggamma(a + 1)) * mp.hyp1f1(1, a + 1, x, maxterms=10**6)


def upper_gamma(a, x):
    return mp.gammainc(a, x, regularized=True) if x > a else 1 - lower_gamma(a, x)


def scaled(function, order, sign):
    return lambda x: function(order, x) * mp.exp(sign * abs(x))


ANY = [line(-10, 10), decades(-40, 38), decades(-320, 308), decades(-320, 308, -1)]
POSITIVE = [line(0, 3), line(0, 30), decades(-40, 38), decades(-320, 308)]
GAMMA = [*POSITIVE, line(-30, 0), decades(-320, 15, -1), decades(-15, -1, around=1)]
TAILS = [line(-6, 6), line(-40, 40), decades(-300, 150), decades(-300, 1, -1)]
GROWING = [line(-10, 10), line(-30, 30), line(0, 750), decades(-300, 3)]
GAMMA_PAIRS = [
    (line(0, 3), line(0, 3)),
    (line(0, 30), line(0, 40)),
    (line(20, 60), line(10, 90)),
    (decades(-20, 1), decades(-20, 2)),
    (line(9_900, 10_100), line(9_500, 10_500)),
]

# Each has the function, its true value, its ranges, the limit in f64's ulps, and perhaps a size.
# Where the true value is below that size, as it is near the zeros of a wave, the ulp is the size's.
REAL = {
    "asinh": (torch.asinh, mp.asinh, ANY, 2),
    "acosh": (torch.acosh, mp.acosh, [decades(-16, 1, around=1), decades(0, 308)], 3),
    "atanh": (torch.atanh, mp.atanh, [line(-1, 1), decades(-320, 0), decades(-7, 0, -1, 1)], 2),
    "atan2": (torch.atan2, mp.atan2, [(r, r) for r in ANY], 2),
    "hypot": (torch.hypot, mp.hypot, [(r, r) for r in ANY], 2),
    "sinc": (torch.sinc, mp.sincpi, [line(-10, 10), decades(-320, 17)], 4),
    "entr": (special.entr, lambda x: -x * mp.log(x), POSITIVE, 2),
    "xlog1py": (special.xlog1py, lambda x, y: x * mp.log1p(y), [(ANY[0], r) for r in POSITIVE], 2),
    "logaddexp2": (
        *(torch.logaddexp2, lambda a, b: mp.log(2**a + 2**b, 2)),
        *([(r, r) for r in (line(-5, 5), line(-2000, 2000))], 2, lambda *_: 1),
    ),
    "erfc": (torch.erfc, mp.erfc, TAILS, 6),
    "erfcx": (special.erfcx, erfcx, [*TAILS, decades(0, 308)], 6),
    "log_ndtr": (
        special.log_ndtr,
        lambda x: mp.log(mp.ncdf(x)) if x < 0 else mp.log1p(-mp.ncdf(-x)),
        *([*TAILS, decades(0, 150, -1)], 6),
    ),
    "ndtri": (special.ndtri, ndtri, [line(0, 1), decades(-323, 0), decades(-7, 0, -1, 1)], 6),
    "lgamma": (torch.lgamma, lambda x: mp.loggamma(x).real, GAMMA, 6, lambda x: 2 * (x < 0)),
    "digamma": (torch.digamma, mp.digamma, GAMMA, 6, lambda x: 2 * (x < 0)),
    "trigamma": (lambda x: x.polygamma(1), lambda x: zeta(2, x), GAMMA[:3] + GAMMA[4:5], 6),
    "polygamma": (lambda x: x.polygamma(4), lambda x: -24 * zeta(5, x), POSITIVE[:3], 8),
    "zeta": (
        *(special.zeta, zeta),
        [(decades(-6, 1, around=1), decades(-5, 9)), (line(1, 20), line(0, 30))],
        24,
    ),
    "igamma": (torch.igamma, lower_gamma, GAMMA_PAIRS, 200),
    "igammac": (torch.igammac, upper_gamma, GAMMA_PAIRS, 200),
    "spherical_bessel_j0": (special.spherical_bessel_j0, mp.sinc, ANY, 2),
    "airy_ai": (
        special.airy_ai,
        mp.airyai,
        [line(-5, 5), line(-20, 20)],
        128,
        lambda x: (x < 0) / 4,
    ),
    "i0": (torch.i0, scaled(mp.besseli, 0, 0), GROWING, 8),
    "i1": (special.i1, scaled(mp.besseli, 1, 0), GROWING, 8),
    "i0e": (special.i0e, scaled(mp.besseli, 0, -1), GROWING + ANY, 8),
    "i1e": (special.i1e, scaled(mp.besseli, 1, -1), GROWING + ANY, 8),
}
for n in (0, 1):
    for name, true, ranges, *size in (
        (f"bessel_j{n}", scaled(mp.besselj, n, 0), [*POSITIVE, ANY[0]], wave),
        (f"bessel_y{n}", scaled(mp.bessely, n, 0), POSITIVE, wave),
        (f"modified_bessel_k{n}", scaled(mp.besselk, n, 0), [*POSITIVE[:3], line(0, 750)]),
        (f"scaled_modified_bessel_k{n}", scaled(mp.besselk, n, 1), POSITIVE),
    ):
        REAL[name] = (getattr(special, name), true, ranges, 8, *size)

POLYNOMIALS = {
    "chebyshev_polynomial_t": mp.chebyt,
    "chebyshev_polynomial_u": mp.chebyu,
    "chebyshev_polynomial_v": lambda n, x: mp.chebyu(n, x) - mp.chebyu(n - 1, x),
    "chebyshev_polynomial_w": lambda n, x: mp.chebyu(n, x) + mp.chebyu(n - 1, x),
    "shifted_chebyshev_polynomial_t": lambda n, x: mp.chebyt(n, 2 * x - 1),
    "hermite_polynomial_h": mp.hermite,
    "hermite_polynomial_he": lambda n, x: mp.hermite(n, x / mp.sqrt(2)) / mp.sqrt(2) ** n,
    "laguerre_polynomial_l": lambda n, x: mp.laguerre(n, 0, x),
    "legendre_polynomial_p": mp.legendre,
}

COMPLEX = {name: getattr(mp, name) for name in (
    "sqrt", "exp", "expm1", "log", "log10", "log1p", "sin", "cos", "tan", "sinh", "cosh", "tanh",
    "asin", "acos", "atan", "asinh", "acosh", "atanh",
)} | {"reciprocal": lambda z: 1 / z, "rsqrt": lambda z: 1 / mp.sqrt(z)}  # fmt: skip
EDGES = [0.0, -0.0, 1.0, -1.0, 2.0, -2.0, 0.5, math.inf, -math.inf, math.nan]
WINDOWS = [(0,), (1,), (9,), (8, False), (33, True, 2.5), (4, False, 0)]


@pytest.fixture(scope="module", autouse=True)
def stock():
    """Stock PyTorch's results. The mode then stays on, since switching takes longer than a test."""
    results = {name: function(*edges_of(name)) for name, (function, *_) in REAL.items()}
    results |= {call: torch.kaiser_window(*call, dtype=torch.float64) for call in WINDOWS}
    with samebits.torch.mode():
        torch.manual_seed(0)
        yield results


def operands_of(ranges, dtype, count=POINTS):
    rng = np.random.default_rng(0)
    rows = [[draw(rng, count) for draw in (r if isinstance(r, tuple) else (r,))] for r in ranges]
    table = torch.from_numpy(np.concatenate(rows, axis=1)).to(dtype)
    return list(table[:, (table.isfinite() & (table != 0)).all(0)])


def ulps(value, true, size, dtype):
    info = torch.finfo(dtype)
    if abs(true) > info.max:
        return 0 if abs(value) >= info.max else math.inf
    unit = mp.ldexp(info.eps, mp.frexp(max(abs(true), size, info.tiny))[1] - 1)
    return float(abs(value - true) / unit) if value == value else math.inf


def true_values(true, operands):
    with mp.workdps(45):
        points = zip(*(x.tolist() for x in operands), strict=True)
        return [(point, true(*map(mp.mpmathify, point))) for point in points]


def worst(values, truths, dtype, size=lambda *_: 0):
    with mp.workdps(45):
        pairs = zip(values.tolist(), truths, strict=True)
        return max((ulps(y, true, size(*at), dtype), str(at)) for y, (at, true) in pairs)


def real_truths(name, dtype):
    _, true, ranges, *_ = REAL[name]
    operands = operands_of(ranges, dtype)
    if "gamma" in name and len(operands) == 1:  # rounding may have made a pole
        operands = [x[(x > 0) | (x != x.round())] for x in operands]
    return operands, true_values(true, operands)


@pytest.mark.parametrize("name", REAL)
def test_a_real_function_is_accurate(name):
    function, _, _, limit, *size = REAL[name]
    for dtype, allowed in ((torch.float32, 0.501), (torch.float64, limit)):
        operands, truths = real_truths(name, dtype)
        error, where = worst(function(*operands), truths, dtype, *size)
        assert error <= allowed, (dtype, where)


@pytest.mark.parametrize("name", POLYNOMIALS)
def test_a_polynomial_is_accurate_at_low_and_high_degrees(name):
    ranges = [(line(-1.2, 1.2), whole(0, 33)), (line(-1.2, 1.2), whole(33, 90))]
    x, n = operands_of(ranges, torch.float64)
    x[:2], x[-2:] = torch.tensor([1, -1]), torch.tensor([1, -1])
    truths = true_values(lambda x, n: POLYNOMIALS[name](int(n), x), (x, n))
    true = torch.tensor([float(y) for _, y in truths], dtype=torch.float64)
    torch.testing.assert_close(getattr(special, name)(x, n), true, rtol=1e-11, atol=1e-12)
    assert getattr(special, name)(x[:3], torch.tensor([-1, 0, 0.9])).tolist() == [0, 1, 1]


def complex_truths(name, dtype):
    is_periodic = name in ("exp", "expm1", "sin", "cos", "tan", "sinh", "cosh", "tanh")
    wide = decades(-30, 2.8) if is_periodic else decades(-30, 38 if dtype is torch.float32 else 300)
    near_one, small = decades(-6, -1, -1, 1), decades(-12, -1, -1)
    ranges = [(line(-3, 3),) * 2, (wide, wide), (near_one, small), (small, near_one), (small,) * 2]
    z = torch.complex(*operands_of(ranges, dtype))
    with mp.workdps(45):
        return z, true_values(mp.extradps(700 * (name[0] == "a"))(COMPLEX[name]), [z])


@pytest.mark.parametrize("name", COMPLEX)
def test_a_complex_function_is_accurate(name):
    for dtype, allowed in ((torch.float32, 0.71), (torch.float64, 6)):
        z, truths = complex_truths(name, dtype)
        values = getattr(torch, name)(z)
        fits = [max(abs(y.real), abs(y.imag)) < torch.finfo(dtype).max for _, y in truths]
        error, where = worst(values[fits], list(itertools.compress(truths, fits)), dtype)
        assert error <= allowed, (dtype, where)


def assert_alike(ours, theirs, signs_of_zeros=True):
    torch.testing.assert_close(ours, theirs, equal_nan=True, rtol=1e-6, atol=1e-15)
    is_zero = (ours == 0) & (theirs == 0) & signs_of_zeros
    assert torch.equal(ours[is_zero].signbit(), theirs[is_zero].signbit())


# Where stock PyTorch has NaN or a large finite number, and ours has the limit.
LIMITS = {
    "trigamma": {-1: math.inf, -2: math.inf, -math.inf: math.inf},
    "polygamma": {math.inf: -0.0},
    "i0": {math.inf: math.inf, -math.inf: math.inf},
    "i1": {math.inf: math.inf, -math.inf: -math.inf},
    "airy_ai": {math.inf: 0, -math.inf: 0},
    "bessel_j0": {math.inf: 0, -math.inf: 0},
    "bessel_j1": {math.inf: 0, -math.inf: -0.0},
    "bessel_y0": {math.inf: 0},
    "bessel_y1": {math.inf: 0},
}


def edges_of(name):
    points = itertools.product(EDGES, repeat=2 if isinstance(REAL[name][2][0], tuple) else 1)
    return torch.tensor(list(points), dtype=torch.float64).T


@pytest.mark.parametrize("name", [name for name in REAL if name != "zeta"])
def test_poles_zeros_and_infinities_are_stock_pytorchs_or_the_limit(name, stock):
    operands, expected = edges_of(name), stock[name]
    for at, limit in LIMITS.get(name, {}).items():
        expected[operands[0] == at] = limit
    if name.startswith("igamma"):  # stock's does not always pass a NaN on
        expected[operands.isnan().any(0)] = math.nan
    if name in ("i1", "i1e"):  # they are odd, but stock's drop the sign of -0
        expected = expected.copysign(operands[0])
    assert_alike(REAL[name][0](*operands), expected, signs_of_zeros=name != "sinc")


def test_zeta_outside_its_plain_domain():
    s = torch.tensor([1, 0.5, 2, 2.5, 3, 4, math.inf, math.inf, 2], dtype=torch.float64)
    q = torch.tensor([3, 3, -4, -0.5, -2.25, -1e15 - 0.5, 1, 2, math.inf], dtype=torch.float64)
    odd, even = float(zeta(3, mp.mpf(-2.25))), math.pi**4 / 3
    expected = s.new_tensor([math.inf, math.nan, math.inf, math.nan, odd, even, 1, 0, 0])
    assert_alike(special.zeta(s, q), expected)


@pytest.mark.parametrize("name", [name for name in COMPLEX if hasattr(cmath, name)])
def test_complex_cuts_and_infinities_follow_c(name):
    points, expected = [], []
    for z in itertools.starmap(complex, itertools.product(EDGES, repeat=2)):
        try:
            expected.append(getattr(cmath, name)(z))
        except ValueError:  # Python raises where C signals
            continue
        points.append(z)
    z, theirs = (torch.tensor(x, dtype=torch.complex128) for x in (points, expected))
    ours, theirs = torch.view_as_real(getattr(torch, name)(z)), torch.view_as_real(theirs)
    is_finite = z.isfinite()
    assert_alike(ours[is_finite], theirs[is_finite])
    has_nan = z.isnan()  # C leaves some of the signs open
    assert_alike(ours[~has_nan], theirs[~has_nan], signs_of_zeros=False)


def test_an_element_has_the_same_bits_alone_and_in_any_layout(monkeypatch):
    monkeypatch.setattr(steps, "BLOCK", 5)
    x = (torch.rand(3, 4, dtype=torch.float64) - 0.2) * 40
    y = torch.rand(4, dtype=torch.float64) * 40
    for function in (
        torch.igamma,
        special.legendre_polynomial_p,
        lambda x, y: (x + y).lgamma(),
        lambda x, y: torch.view_as_real(torch.complex(x, y) ** (y / 9)).sum(-1),
    ):
        together = function(x, y)
        alone = [function(a, b) for row in x for a, b in zip(row, y, strict=True)]
        assert same(together, torch.stack(alone).view(3, 4))
        assert same(together, function(x.T.contiguous().T, y))


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.bfloat16])
def test_kaisers_window_is_stock_pytorchs(dtype, stock):
    for call in WINDOWS:
        torch.testing.assert_close(torch.kaiser_window(*call, dtype=dtype), stock[call].to(dtype))
    assert torch.kaiser_window(5, False, 900.0, dtype=dtype)[2] == 1
    with pytest.raises(RuntimeError, match="non-negative window_length"):
        torch.kaiser_window(-1)


@needs_full
def test_the_coefficients_are_those_that_the_script_fits():
    script = Path(__file__).parents[2] / "scripts/fit_special_functions.py"
    assert execute(sys.executable, script).stdout == Path(coefficients.__file__).read_text()
