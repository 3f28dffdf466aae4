"""Determinants, from the diagonal of the LU factorisation."""

import torch
from torch import Tensor

from ...registry import replaces
from .lu import factor
from .matrices import check_matrices, largest_parts, pairwise_product, power_of_two_near, times

_FRACTION_BITS, _BIAS = 52, 1023  # of f64
_TERMS_AT_A_TIME = 256  # each is scaled to below 3, so their product is far from overflowing


def _signed_diagonal(a: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """U's diagonal in f64, negated where two rows changed places; the factors; the pivots."""
    check_matrices(a, is_square=True)
    found = factor(a)
    diagonal = found.factors.diagonal(dim1=-2, dim2=-1)
    diagonal = diagonal.to(torch.complex128 if a.is_complex() else torch.float64)
    is_exchanged = found.pivots != torch.arange(a.shape[-1], device=a.device)
    return torch.where(is_exchanged, -diagonal, diagonal), found.factors, found.pivots + 1


def _product(terms: Tensor) -> Tensor:
    """Along the last axis, with the exponents kept apart so that only the result can overflow."""
    units = power_of_two_near(largest_parts(terms))
    exponent = (units.view(torch.int64) >> _FRACTION_BITS).sum(-1) - _BIAS * terms.shape[-1]
    first, *others = (terms / units).split(_TERMS_AT_A_TIME, -1)
    total = pairwise_product(first)
    for run in others:
        unit = power_of_two_near(largest_parts(total))
        exponent += (unit.view(torch.int64) >> _FRACTION_BITS) - _BIAS
        total = times(total / unit, pairwise_product(run))
    # Two normal powers of two reach from below the least subnormal to beyond the largest number.
    parts = torch.view_as_real(total) if total.is_complex() else total[..., None]
    for share in (exponent >> 1, (exponent + 1) >> 1):
        field = (share + _BIAS).clamp(1, 2 * _BIAS)
        parts = parts * (field << _FRACTION_BITS).view(torch.float64)[..., None]
    return torch.view_as_complex(parts) if total.is_complex() else parts[..., 0]


@replaces("_linalg_det")
def determinant(a: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    diagonal, factors, pivots = _signed_diagonal(a)
    return _product(diagonal).to(a.dtype), factors, pivots


@replaces("_linalg_slogdet")
def sign_and_logarithm(a: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    diagonal, factors, pivots = _signed_diagonal(a)
    sign = pairwise_product(diagonal.sgn())
    return sign.to(a.dtype), diagonal.abs().log().sum(-1).to(a.real.dtype), factors, pivots
