"""Functions of a matrix: the exponential, the square root and the polar decomposition."""

import math

import torch
from torch import Tensor

from ...kernels import float_dtype, require
from ...registry import replaces
from .matrices import check_matrices, identity, product, scaled_to_one
from .spectra import eigh, svd

# At a norm of at most 1, the terms that are left out come to less than a rounding of f64.
_TAYLOR_TERMS, _TERMS_PER_GROUP = 20, 4


def _taylor(a: Tensor) -> Tensor:
    """By Paterson and Stockmeyer's scheme: Horner's rule in the fourth power."""
    powers = [identity(a, *a.shape[-2:]).mT, a]
    while len(powers) <= _TERMS_PER_GROUP:
        powers.append(product(powers[-1], a))
    total = torch.zeros_like(powers[0])
    for order in reversed(range(_TAYLOR_TERMS)):
        total = total + powers[order % _TERMS_PER_GROUP] / float(math.factorial(order))
        if order and not order % _TERMS_PER_GROUP:
            total = product(total, powers[-1])
    return total


@replaces("linalg_matrix_exp")
def matrix_exp(a: Tensor) -> Tensor:
    """By scaling and squaring in f64. Each matrix is squared as often as its own norm asks for."""
    if not a.is_complex():
        float_dtype(a)
    wide = a.to(torch.complex128 if a.is_complex() else torch.float64)
    check_matrices(wide, is_square=True)
    if not a.numel():
        return torch.empty_like(a)
    wide = wide.reshape(-1, *a.shape[-2:])
    scaled, unit = scaled_to_one(wide)
    norm = scaled.abs().sum(-2).amax(-1)
    is_finite = norm.isfinite()
    # frexp gives the e for which a number is below 2^e, and the unit's is one too many.
    unit_exponent = unit.flatten().frexp().exponent - 1
    squarings = (norm.frexp().exponent + unit_exponent).clamp(min=0).masked_fill(~is_finite, 0)
    shrinking = torch.ldexp(torch.ones_like(norm), unit_exponent - squarings)
    result = _taylor(scaled * shrinking[:, None, None])
    for done in range(int(squarings.max())):
        unfinished = (squarings > done).nonzero()[:, 0]
        root = result.index_select(0, unfinished)
        result[unfinished] = product(root, root)
    return result.masked_fill(~is_finite[:, None, None], math.nan).view(a.shape).to(a.dtype)


def _hermitian_from(vectors: Tensor, values: Tensor) -> Tensor:
    half = product(vectors * (values[..., None, :] / 2), vectors.mH)
    return half + half.mH


@replaces("linalg_matrix_sqrth")
def matrix_sqrth(a: Tensor) -> Tensor:
    values, vectors = eigh(a)
    return _hermitian_from(vectors, values.clamp(min=0).sqrt())


@replaces("linalg_polar")
def polar(a: Tensor) -> tuple[Tensor, Tensor]:
    check_matrices(a)
    require(a.shape[-2] >= a.shape[-1], "no more columns than rows")
    u, values, vh = svd(a)
    return product(u, vh), _hermitian_from(vh.mH, values)
