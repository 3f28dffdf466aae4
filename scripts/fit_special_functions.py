"""Prints python/samebits/_mode/replacements/special/coefficients.py. It needs mpmath.

Those numbers are part of the numerics, so this is a record of where they come from, and the place
to fit those of a new function.
"""

import itertools
import textwrap
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction

import mpmath as mp

mp.mp.dps = 50
Function = Callable[[mp.mpf], mp.mpf]
Fit = tuple[str, str, Sequence[float], Function]  # a name, a meaning, the pieces' edges, the target
NODES = 32
TOLERANCE = mp.mpf(2) ** -56
# The uniform expansion of the incomplete gamma function is used within these bounds.
TEMME_LEAST_A, TEMME_LARGEST_ETA = 20, Fraction(48, 100)
DIGAMMA_ROOT = mp.findroot(mp.digamma, 1.46)


def fit_piece(target: Function, low: float, high: float) -> tuple[float, list[float]]:
    """A centre, and the truncated Chebyshev interpolant in powers of the distance from it."""
    middle, radius = mp.mpf(low + high) / 2, mp.mpf(high - low) / 2
    angles = [mp.pi * (2 * i + 1) / (2 * NODES) for i in range(NODES)]
    values = [target(middle + radius * mp.cos(angle)) for angle in angles]
    weights = [
        mp.fdot(values, [mp.cos(k * angle) for angle in angles]) * (2 if k else 1) / NODES
        for k in range(NODES)
    ]
    has_zero = min(values) < 0 < max(values)
    allowed = TOLERANCE * (max if has_zero else min)(map(abs, values))
    while abs(weights[-1]) < allowed:
        allowed -= abs(weights.pop())
    if len(weights) > NODES - 3:
        raise ValueError(f"the piece from {low} to {high} is too long")

    # A piece that starts at 0 is centred there, so that its value at 0 is rounded only once.
    centre = middle if low else mp.mpf(0)
    offset = (centre - middle) / radius
    total = [mp.mpf(0)] * len(weights)
    older, newer = [mp.mpf(1)], [offset, 1 / radius]
    for weight in weights:
        total = [a + weight * b for a, b in itertools.zip_longest(total, older, fillvalue=0)]
        rows = itertools.zip_longest(newer, [0, *newer], older, fillvalue=0)
        older, newer = newer, [2 * (offset * a + b / radius) - c for a, b, c in rows]
    return float(centre), [float(term) for term in total]


def erfcx(x: mp.mpf) -> mp.mpf:
    return mp.erfc(x) * mp.exp(x * x)


def normal_tail_quantile(r: mp.mpf) -> mp.mpf:
    return mp.findroot(lambda z: mp.log(mp.ncdf(-z)) + r * r / 2, r - 1 / r)


def stirling_rest(x: mp.mpf) -> mp.mpf:
    return mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2


def of_root(f: Function) -> Function:
    return lambda z: f(mp.sqrt(z))


def of_inverse(f: Function) -> Function:
    return lambda z: f(1 / z)


def error_and_gamma_fits() -> Iterator[Fit]:
    yield "ERFCX", "erfcx(x), in x", (0, 0.5, 2, 4), erfcx
    yield (
        *("ERFCX_FAR", "x erfcx(x), in 1 / x^2", (0, 1 / 16)),
        of_root(of_inverse(lambda x: x * erfcx(x))),
    )
    yield (
        *("NDTRI", "ndtri(1/2 + q) / q, in q^2", (0, 1 / 16, 9 / 64)),
        of_root(lambda q: mp.sqrt(2) * mp.erfinv(2 * q) / q),
    )
    yield "NDTRI_TAIL", "-ndtri(exp(-r^2 / 2)), in r", (2, 4, 8, 18, 40), normal_tail_quantile
    yield (
        *("LGAMMA", "lgamma(x) / ((x - 1) (x - 2)), in x", (1, 2, 4, 9)),
        lambda x: mp.loggamma(x) / ((x - 1) * (x - 2)),
    )
    yield (
        "STIRLING",
        "x (lgamma(x) - (x - 1/2) log(x) + x - log(2 pi) / 2), in 1 / x^2",
        (0, 1 / 64),
        of_root(of_inverse(lambda x: x * stirling_rest(x))),
    )
    yield (
        *("DIGAMMA", "digamma(x) / (x - its positive root), in x", (1, 2, 4, 8)),
        lambda x: mp.digamma(x) / (x - DIGAMMA_ROOT),
    )
    yield (
        *("DIGAMMA_FAR", "x^2 (log(x) - 1 / (2 x) - digamma(x)), in 1 / x^2", (0, 1 / 64)),
        of_root(of_inverse(lambda x: x * x * (mp.log(x) - 0.5 / x - mp.digamma(x)))),
    )
    yield (
        *("LOG1P_REST", "(x - log1p(x)) / x^2, in x", (-0.5, 0, 0.5, 1)),
        lambda x: (x - mp.log1p(x)) / (x * x),
    )


def bessel_fits(n: int) -> Iterator[Fit]:
    def hankel(x: mp.mpf) -> mp.mpc:
        turn = mp.expjpi(mp.mpf(2 * n + 1) / 4) * mp.expj(-x)
        return mp.mpc(mp.besselj(n, x), mp.bessely(n, x)) * turn * mp.sqrt(mp.pi * x / 2)

    def y_rest(x: mp.mpf) -> mp.mpf:
        return (mp.bessely(n, x) - 2 / mp.pi * (mp.log(x) * mp.besselj(n, x) - n / x)) / x**n

    def k_rest(x: mp.mpf) -> mp.mpf:
        return (mp.besselk(n, x) + (-1) ** n * mp.log(x) * mp.besseli(n, x)) * x**n

    over_x, far = " / x" * n, (0, 1 / 128, 1 / 16)
    yield (
        f"J{n}",
        f"J{n}(x){over_x}, in x^2",
        (0, 4, 16),
        of_root(lambda x: mp.besselj(n, x) / x**n),
    )
    yield (
        f"Y{n}",
        f"(Y{n}(x) - 2 / pi (log(x) J{n}(x){' - 1 / x' * n})){over_x}, in x^2",
        *((0, 4, 16), of_root(y_rest)),
    )
    yield (
        *(f"P{n}", f"Hankel's P of order {n}, in 1 / x^2", far),
        of_root(of_inverse(lambda x: hankel(x).real)),
    )
    yield (
        *(f"Q{n}", f"x times Hankel's Q of order {n}, in 1 / x^2", far),
        of_root(of_inverse(lambda x: x * hankel(x).imag)),
    )
    yield f"I{n}", f"I{n}(x){over_x}, in x^2", (0, 64), of_root(lambda x: mp.besseli(n, x) / x**n)
    yield (
        *(f"I{n}_FAR", f"sqrt(x) exp(-x) I{n}(x), in 1 / x", (0, 1 / 20, 1 / 8)),
        of_inverse(lambda x: mp.sqrt(x) * mp.exp(-x) * mp.besseli(n, x)),
    )
    meaning = "x (K1(x) - log(x) I1(x))" if n else "K0(x) + log(x) I0(x)"
    yield f"K{n}", f"{meaning}, in x^2", (0, 1), of_root(k_rest)
    yield (
        *(f"K{n}_FAR", f"sqrt(x) exp(x) K{n}(x), in 1 / x", (0, 1 / 4, 1)),
        of_inverse(lambda x: mp.sqrt(x) * mp.exp(x) * mp.besselk(n, x)),
    )


def airy_fits() -> Iterator[Fit]:
    """Away from 0, the variable is z = 2/3 |x|^(3/2)."""

    def decaying(z: mp.mpf) -> mp.mpf:
        x = mp.cbrt(1.5 * z) ** 2
        return mp.airyai(x) * mp.exp(z) * mp.root(x, 4)

    def waving(z: mp.mpf) -> mp.mpc:
        x = mp.cbrt(1.5 * z) ** 2
        return mp.mpc(mp.airyai(-x), mp.airybi(-x)) * mp.expj(z) * mp.root(x, 4)

    yield "AIRY", "Ai(x), in x", (-4, -2, 0, 1, 2), mp.airyai
    yield (
        *("AIRY_FAR", "x^(1/4) exp(z) Ai(x), in 1 / z, for z = 2/3 x^(3/2)", (0, 1 / 8, 9 / 16)),
        of_inverse(decaying),
    )
    for name, part in (("COS", mp.re), ("SIN", mp.im)):
        yield (
            *(f"AIRY_{name}", f"the factor of {name.lower()}(z) in x^(1/4) Ai(-x), in 1 / z"),
            (0, 3 / 16),
            of_inverse(lambda z, part=part: part(waving(z))),  # type: ignore[misc]
        )


def temme_rows() -> Iterator[list[float]]:
    """The Taylor series in eta of each c_k of Temme's expansion (DLMF 8.12), in exact fractions.

    With eta^2 / 2 = mu - log1p(mu), c_0 is 1 / mu - 1 / eta. Each c_k is the derivative of the one
    before over eta, plus the multiple of 1 / mu that cancels its pole.
    """
    count = 60
    mu = [Fraction(0), Fraction(1)]
    for n in range(2, count + 2):  # from mu mu' = eta (1 + mu)
        known = sum(j * mu[j] * mu[n + 1 - j] for j in range(2, n))
        mu.append((mu[n - 1] - known) / (n + 1))
    eta_over_mu = [Fraction(1)]
    for n in range(1, count):
        eta_over_mu.append(-sum((mu[j + 1] * eta_over_mu[n - j] for j in range(1, n + 1)), mu[0]))
    first = row = eta_over_mu[1:]
    for k in itertools.count():
        sizes = [abs(c) * TEMME_LARGEST_ETA**n / TEMME_LEAST_A**k for n, c in enumerate(row)]
        needed = [n for n, size in enumerate(sizes) if size > float(TOLERANCE)]
        if not needed:
            return
        yield [float(c) for c in row[: needed[-1] + 1]]
        row = [(n + 2) * row[n + 2] - row[1] * first[n] for n in range(len(row) - 2)]


def listed(numbers: Sequence[float]) -> str:
    text = " ".join(f"{number!r}," for number in numbers)
    return textwrap.fill(text, 100, initial_indent=" " * 8, subsequent_indent=" " * 8)


def main() -> None:
    print('"""Written by scripts/fit_special_functions.py.\n')
    print("A fit is a run of pieces. Each has its upper edge, its centre, and the coefficients of")
    print('rising powers of the distance from that centre.\n"""\n\n# fmt: off')
    root = float(DIGAMMA_ROOT)
    print(f"DIGAMMA_ROOT = {root!r}, {float(DIGAMMA_ROOT - root)!r}  # and what that leaves")
    for name, meaning, edges, target in (
        *error_and_gamma_fits(),
        *bessel_fits(0),
        *bessel_fits(1),
        *airy_fits(),
    ):
        print(f"\n# {meaning}\n{name} = (")
        for low, high in itertools.pairwise(edges):
            centre, terms = fit_piece(target, low, high)
            print(f"    ({float(high)!r}, {centre!r}, (\n{listed(terms)}\n    )),")
        print(")")
    print(
        "\n# Row k is the Taylor series in eta of c_k, in Temme's expansion of igammac.\nTEMME = ("
    )
    for row in temme_rows():
        print(f"    (\n{listed(row)}\n    ),")
    print(")")


if __name__ == "__main__":
    main()
