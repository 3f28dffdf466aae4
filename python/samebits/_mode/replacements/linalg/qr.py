"""The QR factorisation, and products with its Householder reflectors."""

from torch import Tensor

from ...kernels import require
from ...registry import replaces
from .matrices import (
    BLOCK,
    check_matrices,
    copy_in_columns,
    identity,
    in_columns,
    less_product,
    operate,
    product,
    times,
)
from .triangular import solve_blocked


def _reflect_block(reflectors: Tensor, tau: Tensor, c: Tensor, adjoint: bool) -> None:
    """In place. Together the reflectors are I - V T V^H, and T solves a triangular system."""
    v = reflectors.tril(-1)
    v.diagonal(dim1=-2, dim2=-1).fill_(1)
    couplings = times(tau[..., None], product(v.mH, v))
    t = solve_blocked(couplings, tau.diag_embed(), upper=True, unit_diagonal=True)
    less_product(c, v, product(t.mH if adjoint else t, product(v.mH, c)), in_place=True)


def reflect(
    reflectors: Tensor, tau: Tensor, c: Tensor, *, adjoint: bool = False, is_identity: bool = False
) -> Tensor:
    """Q @ c, or Q^H @ c. It may overwrite c.

    With `is_identity`, the columns of c that a block of reflectors cannot change are skipped.
    """
    reflectors = reflectors[..., : tau.shape[-1]]
    if c.shape[-2] <= BLOCK:
        return operate("apply_reflectors", reflectors, tau, c, adjoint=adjoint)
    starts = range(0, tau.shape[-1], BLOCK)
    for start in starts if adjoint else reversed(starts):
        own, changed = slice(start, start + BLOCK), c[..., start:, start * is_identity :]
        _reflect_block(reflectors[..., start:, own], tau[..., own], changed, adjoint)
    return c


@replaces("geqrf")
def factor(a: Tensor) -> tuple[Tensor, Tensor]:
    """R with the reflectors below its diagonal, and their tau."""
    check_matrices(a)
    count = min(a.shape[-2:])
    if count <= BLOCK:
        factors, tau = operate("qr_factor", a)
        return factors, tau
    factors, tau = copy_in_columns(a), a.new_empty((*a.shape[:-2], count))
    for start in range(0, count, BLOCK):
        own = slice(start, min(start + BLOCK, count))
        panel, tau[..., own] = operate("qr_factor", factors[..., start:, own])
        factors[..., start:, own] = panel
        if own.stop < a.shape[-1]:
            _reflect_block(panel, tau[..., own], factors[..., start:, own.stop :], adjoint=True)
    return factors, tau


def _check_reflectors(reflectors: Tensor, tau: Tensor) -> None:
    check_matrices(reflectors)
    require(tau.dtype is reflectors.dtype, "operands of one dtype")
    require(tau.dim() and tau.shape[:-1] == reflectors.shape[:-2], "a row of tau for each matrix")
    require(tau.shape[-1] <= min(reflectors.shape[-2:]), "a reflector for each tau")


@replaces("linalg_householder_product")
def householder_product(reflectors: Tensor, tau: Tensor) -> Tensor:
    _check_reflectors(reflectors, tau)
    rows, columns = reflectors.shape[-2:]
    require(rows >= columns, "no more columns than rows")
    return reflect(reflectors, tau, identity(reflectors, rows, columns), is_identity=True)


@replaces("ormqr")
def multiply_by_q(
    reflectors: Tensor, tau: Tensor, c: Tensor, left: bool = True, transpose: bool = False
) -> Tensor:
    _check_reflectors(reflectors, tau)
    check_matrices(reflectors, c)
    c = c if left else c.mH
    require(c.shape[:-1] == reflectors.shape[:-1], "a matrix that fits the reflectors")
    result = reflect(reflectors, tau, copy_in_columns(c), adjoint=transpose == left)
    return result if left else in_columns(result.mH)


@replaces("linalg_qr")
def qr(a: Tensor, mode: str = "reduced") -> tuple[Tensor, Tensor]:
    require(mode in ("reduced", "complete", "r"), "one of PyTorch's modes")
    factors, tau = factor(a)
    rows = a.shape[-2]
    kept = rows if mode == "complete" else tau.shape[-1]
    r = in_columns(factors[..., :kept, :].mT.tril().mT)
    if mode == "r":
        return a.new_empty(0), r
    return reflect(factors, tau, identity(a, rows, kept), is_identity=True), r
