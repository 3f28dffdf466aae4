"""Prints src/simd/elementary/coefficients.h. It needs mpmath, and clang-format afterwards.

Those numbers are part of numerics version 1, so this is a record of where they come from, and the
place to fit those of a new function.
"""

from collections.abc import Callable
from dataclasses import dataclass

import mpmath as mp

mp.mp.dps = 90
Function = Callable[[mp.mpf], mp.mpf]
TAIL_POLE = 4  # the normal tail is fitted in z = a / (a + TAIL_POLE)


@dataclass
class Fit:
    """A polynomial p with the least largest |p(x) - target(x)| * weight(x) from low to high."""

    name: str
    meaning: str
    terms: int
    low: mp.mpf
    high: mp.mpf
    target: Function
    weight: Function
    prefix: tuple[int, ...] = ()


def rounded(x: mp.mpf, digits: int) -> mp.mpf:
    with mp.workprec(digits):
        return +x


def solve(fit: Fit, digits: int) -> tuple[list[mp.mpf], mp.mpf]:
    """Lawson's reweighted least squares, then rounding one term at a time with a refit."""
    count, n = 6 * fit.terms + 20, fit.terms
    shares = [(1 - mp.cospi(mp.mpf(2 * i + 1) / (2 * count))) / 2 for i in range(count)]
    xs = [fit.low + (fit.high - fit.low) * share for share in shares]
    ys, scales = [fit.target(x) for x in xs], [abs(fit.weight(x)) for x in xs]
    powers = [[x**k for x in xs] for k in range(2 * n - 1)]

    def refit(weights: list[mp.mpf], fixed: list[mp.mpf]) -> list[mp.mpf]:
        moments = [mp.fdot(weights, row) for row in powers]
        weighted = [w * y for w, y in zip(weights, ys, strict=True)]
        free = range(len(fixed), n)
        right = [mp.fdot(weighted, powers[i]) - mp.fdot(fixed, moments[i:]) for i in free]
        return [*fixed, *mp.lu_solve([[moments[i + j] for j in free] for i in free], right)]

    def errors(terms: list[mp.mpf]) -> list[mp.mpf]:
        points = zip(xs, ys, scales, strict=True)
        return [abs(mp.polyval(terms[::-1], x) - y) * scale for x, y, scale in points]

    weights = [scale**2 for scale in scales]
    for _ in range(12):
        weights = [w * e for w, e in zip(weights, errors(refit(weights, [])), strict=True)]
    terms: list[mp.mpf] = []
    for k in range(n):
        terms.append(rounded(refit(weights, terms)[k], digits))
    return terms, max(errors(terms))


def odd_fit(name: str, terms: int, limit: float, f: Function) -> Fit:
    def target(z: mp.mpf) -> mp.mpf:
        return (f(mp.sqrt(z)) / mp.sqrt(z) - 1) / z

    def weight(z: mp.mpf) -> mp.mpf:
        return z * mp.sqrt(z) / f(mp.sqrt(z))

    meaning = f"{name.lower()}(x) = x + x^3 p(x^2)"
    return Fit(name, meaning, terms, 0, mp.mpf(limit) ** 2, target, weight)


def fits(digits: int) -> list[Fit]:
    def pick(f32: int, f64: int) -> int:
        return f32 if digits == 24 else f64

    def exp_rest(r: mp.mpf) -> mp.mpf:
        return (mp.expm1(r) - r) / r**2

    def atanh_rest(z: mp.mpf) -> mp.mpf:
        return (2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 2) / z

    def tail_argument(z: mp.mpf) -> mp.mpf:
        return TAIL_POLE * z / (1 - z)

    def tail_divisor(z: mp.mpf) -> mp.mpf:
        return mp.exp(-(tail_argument(z) ** 2) / 2) / mp.ncdf(-tail_argument(z))

    def tail_weight(z: mp.mpf) -> mp.mpf:
        """It eases by up to 2^8 where gelu is below 2^-8, and its bound is an absolute one."""
        a = tail_argument(z)
        return z / tail_divisor(z) * min(1, max(2**8 * (1 + a) * mp.ncdf(-a), 2**-8))

    slope, tail_end = rounded(mp.sqrt(2 * mp.pi), digits), mp.mpf(pick(15, 39))
    r, s2 = mp.mpf("0.347"), mp.mpf("0.1716") ** 2
    return [
        Fit(
            *("EXP", "exp(r) = p(r)", pick(5, 10), -r, r),
            *(exp_rest, lambda r: r**2 / mp.exp(r), (1, 1)),
        ),
        Fit(
            *("EXPM1", "expm1(r) = r + r^2 p(r)", pick(6, 11), -r, r),
            *(exp_rest, lambda r: r**2 / mp.expm1(r)),
        ),
        Fit("LOG", "2 atanh(s) = 2 s + s^3 p(s^2)", pick(3, 7), 0, s2, atanh_rest, lambda z: z / 2),
        Fit(
            *("POW", "2 atanh(s) = 2 s + 2/3 s^3 + s^5 p(s^2)", pick(3, 8), 0, s2),
            *(lambda z: (atanh_rest(z) - mp.mpf(2) / 3) / z, lambda z: z * z / 2),
        ),
        odd_fit("SIN", pick(4, 7), 0.8, mp.sin),
        Fit(
            *("COS", "cos(x) = 1 - x^2 / 2 + x^4 p(x^2)", pick(3, 6), 0, mp.mpf("0.64")),
            *(lambda z: (mp.cos(mp.sqrt(z)) - 1 + z / 2) / z**2, lambda z: z * z),
        ),
        odd_fit("SINH", pick(4, 8), 1, mp.sinh),
        odd_fit("TANH", pick(5, 12), 0.625, mp.tanh),
        odd_fit("ASIN", pick(5, 12), 0.5, mp.asin),
        odd_fit("ATAN", pick(9, 21), 1, mp.atan),
        Fit(
            *("ERF", "erf(x) = x + x p(x^2)", pick(7, 13), 0, 1),
            lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1,
            lambda z: mp.sqrt(z) / mp.erf(mp.sqrt(z)),
        ),
        Fit(
            "TAIL",
            f"exp(-a^2 / 2) / Phi(-a) = ROOT_TWO_PI a + p(a / (a + {TAIL_POLE}))",
            *(pick(8, 24), 0, tail_end / (tail_end + TAIL_POLE)),
            lambda z: (tail_divisor(z) - slope * tail_argument(z) - 2) / z,
            *(tail_weight, (2,)),
        ),
    ]


def constants(digits: int) -> dict[str, mp.mpf]:
    """X_LOW is what X leaves out. LN2 is short, so that its product with an exponent is exact."""
    linear = 2 * mp.sqrt(2 / mp.pi)
    wanted = {
        "LOG2_E": (1 / mp.ln2, 1),
        "LN2": (+mp.ln2, 2),
        "HALF_PI": (mp.pi / 2, 3),
        "TWO_OVER_PI": (2 / mp.pi, 1),
        "TWO_THIRDS": (mp.mpf(2) / 3, 2),
        "ROOT_TWO": (mp.sqrt(2), 1),
        "ROOT_TWO_PI": (mp.sqrt(2 * mp.pi), 1),
        "GELU_LINEAR": (linear, 2),
        "GELU_CUBIC": (linear * mp.mpf("0.044715"), 2),
    }
    found = {}
    for name, (rest, parts) in wanted.items():
        for part in (name, f"{name}_LOW", f"{name}_LOWEST")[:parts]:
            found[part] = rounded(rest, 2 * digits // 3 if part == "LN2" else digits)
            rest -= found[part]
    return found


def literal(x: mp.mpf, suffix: str) -> str:
    fraction, exponent = float(x).hex().split("p")
    return f"{fraction.rstrip('0').rstrip('.')}p{exponent}{suffix}"


def print_type(digits: int, suffix: str) -> None:
    for name, value in constants(digits).items():
        print(f"#define {name} vec_splat({literal(value, suffix)})")
    for fit in fits(digits):
        terms, error = solve(fit, digits)
        listed = ", ".join(literal(term, suffix) for term in (*fit.prefix, *terms))
        print(f"\n/* {fit.meaning}, within 2^{float(mp.log(error, 2)):.0f} */")
        print(f"SB_TABLE real {fit.name}_TERMS[] = {{{listed}}};")


def main() -> None:
    print("/* The numbers of the elementary functions, from scripts/fit_coefficients.py.")
    print(" * Terms start with the constant one, and errors are relative. */")
    print("#ifndef SB_SIMD_ELEMENTARY_COEFFICIENTS_H\n#define SB_SIMD_ELEMENTARY_COEFFICIENTS_H\n")
    print("#ifdef SB_IN_F32")
    print_type(24, "F")
    print("#else")
    print_type(53, "")
    print("#endif\n\n/* 2 / pi in words of 32 bits, after 64 zeros. */")
    with mp.workprec(1400):
        bits = int(mp.floor(mp.ldexp(2 / mp.pi, 32 * 37)))
    words = ", ".join(f"0x{bits >> 32 * i & 0xFFFFFFFF:08x}" for i in reversed(range(39)))
    print(f"SB_TABLE uint32_t TWO_OVER_PI_WORDS[] = {{{words}}};\n\n#endif")


if __name__ == "__main__":
    main()
