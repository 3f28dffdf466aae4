"""Triangular systems."""

import torch
from torch import Tensor

from ...kernels import call_with_complex, float_dtype, require, widened
from ...registry import replaces
from .matrices import (
    BLOCK,
    check_matrices,
    copy_in_columns,
    empty_columns,
    less_product,
    with_one_batch,
)


def first_half(count: int) -> int:
    """About half of more than one block, in whole blocks."""
    return (count + BLOCK - 1) // BLOCK // 2 * BLOCK


def _substitute(a: Tensor, b: Tensor, x: Tensor, upper: bool, unit_diagonal: bool) -> Tensor:
    return call_with_complex(
        "solve_triangular", (a, b), x, upper=upper, unit_diagonal=unit_diagonal
    )


def _solve_in_halves(a: Tensor, b: Tensor, x: Tensor, upper: bool, unit_diagonal: bool) -> None:
    if a.shape[-1] <= BLOCK:
        _substitute(a, b, x, upper, unit_diagonal)
        return
    half = first_half(a.shape[-1])
    first, second = (slice(half, None), slice(half)) if upper else (slice(half), slice(half, None))
    solved = x[..., first, :]
    _solve_in_halves(a[..., first, first], b[..., first, :], solved, upper, unit_diagonal)
    rest = less_product(b[..., second, :], a[..., second, first], solved)
    _solve_in_halves(a[..., second, second], rest, x[..., second, :], upper, unit_diagonal)


def solve_blocked(a: Tensor, b: Tensor, *, upper: bool, unit_diagonal: bool = False) -> Tensor:
    """The column-major x for which a triangle of a, times x, is b."""
    a, b = with_one_batch(a.resolve_conj(), b.resolve_conj())
    x = empty_columns(b, b.shape)
    _solve_in_halves(a, b, x, upper, unit_diagonal)
    return x


@replaces("linalg_solve_triangular")
def solve_triangular(
    a: Tensor, b: Tensor, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Tensor:
    """By plain substitution at any size: each row, once solved, is taken from those that remain."""
    dtype = b.dtype
    if not a.is_complex():
        float_dtype(a, b)
        a, b = widened(a), widened(b)
    check_matrices(a, b, is_square=True)
    if not left:
        a, b, upper = a.mT, b.mT, not upper
    require(a.shape[-1] == b.shape[-2], "a square matrix that fits the other")
    a, b = with_one_batch(a, b.resolve_conj().resolve_neg())
    x = _substitute(a, b, torch.empty_like(b), upper, unitriangular)
    return (x if left else x.mT).to(dtype)


@replaces("triangular_solve")
def older_solve_triangular(
    b: Tensor, a: Tensor, upper: bool = True, transpose: bool = False, unitriangular: bool = False
) -> tuple[Tensor, Tensor]:
    check_matrices(a, b, is_square=True)
    require(a.shape[-1] == b.shape[-2], "a square matrix that fits the other")
    a, b = with_one_batch(a, b)
    x = empty_columns(b, b.shape)
    _substitute(a.mT if transpose else a, b, x, upper != transpose, unitriangular)
    return x, copy_in_columns(a)
