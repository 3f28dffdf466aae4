"""Least-squares solutions, and the pseudoinverse."""

import torch
from torch import Tensor

from ...kernels import require
from ...registry import replaces
from . import qr
from .matrices import (
    check_matrices,
    copy_in_columns,
    first_zero_on_diagonal,
    in_columns,
    is_vector_side,
    less_product,
    product,
    raise_for,
    with_one_batch,
)
from .spectra import eigh, svd
from .triangular import solve_blocked


def _of_full_rank(a: Tensor, b: Tensor) -> Tensor:
    """By the QR factorisation of a, or of a^H if a is wide. A matrix of zeros gives zeros."""
    a, b = with_one_batch(a, b)
    rows, columns = a.shape[-2:]
    factors, tau = qr.factor(a if rows >= columns else a.mH)
    r = factors[..., : tau.shape[-1], :]
    is_zero = (a == 0).flatten(-2).all(-1)
    raise_for(first_zero_on_diagonal(r).masked_fill(is_zero, 0), "torch.linalg.lstsq")
    if rows >= columns:
        rotated = qr.reflect(factors, tau, copy_in_columns(b), adjoint=True)
        x = solve_blocked(r, rotated[..., :columns, :], upper=True)
    else:
        padded = b.new_zeros((*b.shape[:-2], columns, b.shape[-1]))
        padded[..., :rows, :] = solve_blocked(r.mH, b, upper=False)
        x = qr.reflect(factors, tau, padded)
    return x.masked_fill(is_zero[..., None, None], 0)


def _of_any_rank(a: Tensor, b: Tensor, rcond: float | None) -> tuple[Tensor, Tensor, Tensor]:
    """The shortest solution, the rank and the singular values."""
    u, values, vh = svd(a)
    eps = torch.finfo(a.dtype).eps
    if rcond is None:
        rcond = eps * max(a.shape[-2:])
    is_dropped = values <= values[..., :1] * (eps / 2 if rcond < 0 else rcond)
    weights = (product(u.mH, b) / values[..., None]).masked_fill(is_dropped[..., None], 0)
    return product(vh.mH, weights), (~is_dropped).sum(-1), values


@replaces("linalg_lstsq")
def lstsq(
    a: Tensor, b: Tensor, rcond: float | None = None, *, driver: str | None = None
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The driver says which results there are. All that find a rank do so by the SVD."""
    driver = "gelsy" if driver is None else driver.lower()
    require(driver in ("gels", "gelsy", "gelsd", "gelss"), "one of LAPACK's drivers")
    require(b.dim() and a.dim() - b.dim() in (0, 1), "a matrix or a vector for each matrix")
    is_vector = is_vector_side(a, b)
    b = b[..., None] if is_vector else b
    check_matrices(a, b)
    rows, columns = a.shape[-2:]
    require(b.shape[-2] == rows, "as many rows on both sides")
    with_one_batch(a, b)  # this raises if the batches do not broadcast

    residuals, values = a.real.new_empty(0), a.real.new_empty(0)
    if driver == "gels":
        x, rank = _of_full_rank(a, b), a.new_empty(0, dtype=torch.int64)
    else:
        x, rank, found_values = _of_any_rank(a, b, rcond)
        values = values if driver == "gelsy" else found_values
    if rows > columns and driver != "gelsy" and (rank == columns).all():
        residuals = less_product(with_one_batch(b, x)[0], a, x).abs().square().sum(-2)
    return x[..., 0] if is_vector else in_columns(x), residuals, rank, values


@replaces("linalg_pinv.atol_rtol_tensor")
def pseudoinverse(
    a: Tensor, *, atol: Tensor | None = None, rtol: Tensor | None = None, hermitian: bool = False
) -> Tensor:
    check_matrices(a)
    require(not any(x is not None and x.is_complex() for x in (atol, rtol)), "real tolerances")
    if not a.numel():
        return a.new_empty(a.mT.shape)
    if atol is None:
        atol = a.new_zeros((), dtype=torch.float64)
    if rtol is None:
        usual_rtol = torch.finfo(a.dtype).eps * max(a.shape[-2:])
        rtol = torch.full_like(atol, usual_rtol, dtype=torch.float64).masked_fill_(atol > 0, 0)
    if hermitian:
        values, u = eigh(a)
        vh = u.mH
    else:
        u, values, vh = svd(a)
    sizes = values.abs()
    limit = torch.maximum(atol[..., None], rtol[..., None] * sizes.amax(-1, keepdim=True))
    inverses = torch.where(sizes <= limit, 0, values.reciprocal())
    return product(vh.mH * inverses[..., None, :], u.mH)
