"""The LU factorisation with partial pivoting, and what is solved with it."""

from typing import NamedTuple

import torch
from torch import DispatchKeySet, Tensor

from ...kernels import require
from ...registry import Function, replaces
from ...stock import Stock
from .matrices import (
    BLOCK,
    check_matrices,
    empty_columns,
    first_failure,
    identity,
    in_columns,
    is_vector_side,
    less_product,
    operate,
    put_rows,
    raise_for,
    take_rows,
    with_one_batch,
)
from .triangular import first_half, solve_blocked

# Their derivatives read the factors that they saved.
SAVE_THEIR_FACTORS = ("_linalg_det", "_linalg_slogdet", "_linalg_solve_ex")


class Factored(NamedTuple):
    factors: Tensor  # L below the diagonal, and U on and above it
    pivots: Tensor  # the row, from 0, that each row changed places with in its turn
    rows: Tensor  # L @ U is the matrix with its rows in this order
    info: Tensor


def factor(a: Tensor) -> Factored:
    """The left half of the columns is factored first, and then what remains of the right half."""
    count = min(a.shape[-2:])
    if count <= BLOCK:
        return Factored(*operate("lu_factor", a))
    half = first_half(count)
    left = factor(a[..., :half])
    square, below = left.factors[..., :half, :], left.factors[..., half:, :]
    right = take_rows(a[..., half:], left.rows)
    above = solve_blocked(square, right[..., :half, :], upper=False, unit_diagonal=True)
    rest = factor(less_product(right[..., half:, :], below, above))
    factors = empty_columns(a, a.shape)
    factors[..., :half, :half], factors[..., :half, half:] = square, above
    factors[..., half:, :half], factors[..., half:, half:] = (
        take_rows(below, rest.rows),
        rest.factors,
    )
    later_rows = left.rows[..., half:].gather(-1, rest.rows.long())
    return Factored(
        factors,
        torch.cat((left.pivots, rest.pivots + half), -1),
        torch.cat((left.rows[..., :half], later_rows), -1),
        first_failure(left.info, rest.info, half),
    )


def _solve(factors: Tensor, rows: Tensor, b: Tensor, *, left: bool, adjoint: bool) -> Tensor:
    if not left:
        return _solve(factors, rows, b.mH, left=True, adjoint=not adjoint).mH.resolve_conj()
    factors, b = with_one_batch(factors, b)
    if adjoint:
        halfway = solve_blocked(factors.mH, b, upper=False)
        return put_rows(solve_blocked(factors.mH, halfway, upper=True, unit_diagonal=True), rows)
    halfway = solve_blocked(factors, take_rows(b, rows), upper=False, unit_diagonal=True)
    return solve_blocked(factors, halfway, upper=True)


def _check_system(a: Tensor, b: Tensor, left: bool) -> None:
    check_matrices(a, b, is_square=True)
    require(a.shape[-1] == b.shape[-2 if left else -1], "a square matrix that fits the other")


@replaces("linalg_lu_factor_ex")
def lu_factor(
    a: Tensor, *, pivot: bool = True, check_errors: bool = False
) -> tuple[Tensor, Tensor, Tensor]:
    check_matrices(a)
    require(pivot, "pivoting")
    found = factor(a)
    if check_errors:
        raise_for(found.info, "torch.linalg.lu_factor_ex")
    return found.factors, found.pivots + 1, found.info


@replaces("linalg_lu")
def lu(a: Tensor, *, pivot: bool = True) -> tuple[Tensor, ...]:
    return tuple(torch.lu_unpack(*lu_factor(a, pivot=pivot)[:2]))


@replaces("linalg_lu_solve")
def lu_solve(
    factors: Tensor, pivots: Tensor, b: Tensor, *, left: bool = True, adjoint: bool = False
) -> Tensor:
    _check_system(factors, b, left)
    count = factors.shape[-1]
    require(
        pivots.dtype is torch.int32 and pivots.shape == factors.shape[:-1], "lu_factor's pivots"
    )
    require(((pivots >= 1) & (pivots <= count)).all(), "pivots between 1 and the number of rows")
    rows = pivots
    if count:
        rows = torch.lu_unpack(factors, pivots, unpack_data=False)[0].real.argmax(-2)
    return _solve(factors, rows, b, left=left, adjoint=adjoint)


@replaces("_linalg_solve_ex")
def solve(
    a: Tensor, b: Tensor, *, left: bool = True, check_errors: bool = False
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    is_vector = is_vector_side(a, b)
    require(left or not is_vector, "a matrix on the right-hand side")
    b = b[..., None] if is_vector else b
    _check_system(a, b, left)
    found = factor(a)
    if check_errors:
        raise_for(found.info, "torch.linalg.solve_ex")
    x = _solve(found.factors, found.rows, b, left=left, adjoint=False)
    return x[..., 0] if is_vector else x, found.factors, found.pivots + 1, found.info


@replaces("linalg_inv_ex")
def inverse(a: Tensor, *, check_errors: bool = False) -> tuple[Tensor, Tensor]:
    check_matrices(a, is_square=True)
    found = factor(a)
    if check_errors:
        raise_for(found.info, "linalg.inv_ex")
    ones = identity(a, *a.shape[-2:])
    return _solve(found.factors, found.rows, ones, left=True, adjoint=False), found.info


def given_columns(stock: Stock) -> Function:
    """A kernel for autograd's key, which hands `stock` a column-major matrix.

    PyTorch factors the transpose of a row-major one, and its derivatives expect that. Ours are the
    factors of the matrix itself in any layout, so that the layout cannot change a bit.
    """

    def kernel(keys: DispatchKeySet, a: Tensor, *args: Tensor, **kwargs: bool) -> object:
        return stock.with_keys(keys, in_columns(a) if a.dim() >= 2 else a, *args, **kwargs)

    return kernel
