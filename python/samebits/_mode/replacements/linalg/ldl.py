"""Bunch and Kaufman's factorisation of a symmetric or Hermitian matrix, in LAPACK's format.

Each matrix chooses pivots of one or two rows for itself. So all take the same steps, one column at
a time, and masks say what a step does to each.
"""

import math

import torch
from torch import Tensor

from ...kernels import require
from ...registry import replaces
from .matrices import (
    check_matrices,
    in_columns,
    less_product,
    over,
    put_rows,
    take_rows,
    times,
    with_one_batch,
)
from .triangular import solve_blocked

_ALPHA = (1 + math.sqrt(17)) / 8  # the threshold that bounds the growth of the entries best


def _mirrored(x: Tensor, hermitian: bool) -> Tensor:
    """What an entry below the diagonal is above it."""
    return x.conj() if hermitian else x


def _as_batch(x: Tensor, rank: int) -> Tensor:
    """With exactly one batch axis before the last `rank`."""
    return x.reshape(x.shape[:-rank].numel(), *x.shape[-rank:])


def _exchange_rows(a: Tensor, one: Tensor, other: Tensor) -> None:
    each = torch.arange(len(a), device=a.device)
    a[each, one], a[each, other] = a[each, other], a[each, one]


def _solve_two(
    first_row: tuple[Tensor, Tensor], second_row: tuple[Tensor, Tensor], p: Tensor, q: Tensor
) -> tuple[Tensor, Tensor]:
    """A 2x2 pivot's system. Its off-diagonal entries are its largest, so they scale the rows."""
    (a, above), (below, d) = first_row, second_row
    a, p, d, q = over(a, above), over(p, above), over(d, below), over(q, below)
    determinant = times(a, d) - 1
    return over(times(d, p) - q, determinant), over(times(a, q) - p, determinant)


def _sizes(x: Tensor) -> Tensor:
    return x.real.abs() + x.imag.abs() if x.is_complex() else x.abs()


def _choose_pivot(rest: Tensor, is_done: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The row to bring forward, whether the pivot has two rows, and whether there is none."""
    each = torch.arange(len(rest), device=rest.device)
    column = _sizes(rest[:, :, 0])
    own = column[:, 0].clone()
    column[:, 0] = 0
    other = column.argmax(-1)
    largest, row = column[each, other], _sizes(rest[each, other])
    others_own = row[each, other]
    row[each, other] = 0
    largest_in_row = row.amax(-1)
    is_singular = ((own == 0) & (largest == 0) | own.isnan()) & ~is_done
    stays = (own >= _ALPHA * largest) | (own >= _ALPHA * largest * (largest / largest_in_row))
    stays |= is_singular | is_done
    is_pair = ~stays & ~(others_own >= _ALPHA * largest_in_row)
    return other.masked_fill(stays, 0), is_pair, is_singular


def _eliminate(rest: Tensor, is_pair: Tensor, is_idle: Tensor, hermitian: bool) -> None:
    """Turns the pivot's columns into those of L, and updates the matrix after them."""
    columns, corner = rest[:, 1:, :2], rest[:, :2, :2, None]
    below = corner[:, 1, 0]
    of_pair = _solve_two(
        (corner[:, 0, 0], below),
        (_mirrored(below, hermitian), corner[:, 1, 1]),
        *columns.unbind(-1),
    )
    of_single = over(columns, corner[:, :1, 0])
    multipliers = torch.where(is_pair[:, None, None], torch.stack(of_pair, -1), of_single)
    is_used = (~is_idle)[:, None, None].repeat(1, *columns.shape[1:])
    is_used[:, :, 1] &= is_pair[:, None]
    is_used[:, 0] &= ~is_pair[:, None]
    used = _mirrored(columns.masked_fill(~is_used, 0), hermitian)
    less_product(rest[:, 1:, 1:], multipliers.masked_fill(~is_used, 0), used.mT, in_place=True)
    columns.copy_(torch.where(is_used, multipliers, columns))


@replaces("linalg_ldl_factor_ex")
def ldl_factor(
    a: Tensor, *, hermitian: bool = False, check_errors: bool = False
) -> tuple[Tensor, Tensor, Tensor]:
    check_matrices(a, is_square=True)
    lower = _as_batch(a, 2).tril()
    work = lower + _mirrored(lower.tril(-1).mT, hermitian)
    pivots = a.new_zeros(work.shape[:2], dtype=torch.int32)
    info = a.new_zeros(len(work), dtype=torch.int32)
    is_done = a.new_zeros(len(work), dtype=torch.bool)  # the column is a pair's second
    for k in range(a.shape[-1]):
        rest = work[:, k:, k:]
        if hermitian and a.is_complex():
            rest.diagonal(dim1=-2, dim2=-1).imag.zero_()
        other, is_pair, is_singular = _choose_pivot(rest, is_done)
        info.masked_fill_(is_singular & (info == 0), k + 1)
        chosen = torch.where(is_pair, -(other + k + 1), other + k + 1)
        pivots[:, k] = torch.where(is_done, pivots[:, k - 1], chosen)
        if k + 1 < a.shape[-1]:
            _exchange_rows(rest, is_pair.long(), other)
            _exchange_rows(rest.mT, is_pair.long(), other)
            _eliminate(rest, is_pair, is_done | is_singular, hermitian)
        is_done = is_pair
    if check_errors and info.any():
        place = int(info[info != 0][0])
        raise torch.linalg.LinAlgError(
            f"torch.linalg.ldl_factor_ex: the matrix is singular, since D[{place},{place}] is zero."
        )
    batch = a.shape[:-2]
    return in_columns(work.tril().view(a.shape)), pivots.view(a.shape[:-1]), info.view(batch)


def _unit_triangle(factors: Tensor, pivots: Tensor, starts_pair: Tensor) -> tuple[Tensor, Tensor]:
    """L with each later exchange applied to its rows, and the order of the matrix's rows."""
    count = factors.shape[-1]
    lower = factors.tril(-1)
    lower.diagonal(-1, -2, -1).masked_fill_(starts_pair[:, :-1], 0)
    places = torch.arange(count, device=pivots.device)
    ones = places + starts_pair
    others = torch.where((pivots < 0) & ~starts_pair, places, pivots.abs() - 1)
    rows = places.repeat(len(lower), 1)
    for k in range(count):
        _exchange_rows(lower[:, :, :k], ones[:, k], others[:, k])
        _exchange_rows(rows, ones[:, k], others[:, k])
    return lower, rows


@replaces("linalg_ldl_solve")
def ldl_solve(factors: Tensor, pivots: Tensor, b: Tensor, *, hermitian: bool = False) -> Tensor:
    check_matrices(factors, b, is_square=True)
    count = factors.shape[-1]
    require(b.shape[-2] == count and pivots.shape == factors.shape[:-1], "operands that fit")
    require(not pivots.is_floating_point() and not pivots.is_complex(), "integer pivots")
    factors, b = with_one_batch(factors, b)
    shape, pivots = b.shape, _as_batch(pivots.expand(factors.shape[:-1]), 1).long()
    factors, b = _as_batch(factors, 2), _as_batch(b, 2)
    is_within_pair = (pivots < 0).cumsum(-1) % 2 == 1
    is_bad = (pivots == 0) | (pivots.abs() > count) | is_within_pair & (pivots > 0)
    if is_bad.any() or is_within_pair[:, -1:].any():
        raise RuntimeError(
            "torch.linalg.ldl_solve: the pivots must be those of ldl_factor: between 1 and "
            f"{count} in magnitude, with the negative ones in pairs."
        )
    lower, rows = _unit_triangle(factors, pivots, is_within_pair)
    y = solve_blocked(lower, take_rows(b, rows), upper=False, unit_diagonal=True)

    diagonal = factors.diagonal(0, -2, -1)[..., None]
    below = factors.diagonal(-1, -2, -1)[..., None]
    first_row = diagonal[:, :-1], _mirrored(below, hermitian)
    firsts, seconds = _solve_two(first_row, (below, diagonal[:, 1:]), y[:, :-1], y[:, 1:])
    z, starts_pair = over(y, diagonal), is_within_pair[:, :-1, None]
    z[:, :-1] = torch.where(starts_pair, firsts, z[:, :-1])
    z[:, 1:] = torch.where(starts_pair, seconds, z[:, 1:])

    x = solve_blocked(_mirrored(lower.mT, hermitian), z, upper=True, unit_diagonal=True)
    return put_rows(x, rows).view(shape)
