"""The Cholesky factorisation, and what is solved with it."""

import torch
from torch import Tensor

from ...kernels import require
from ...registry import replaces
from .matrices import (
    BLOCK,
    check_matrices,
    empty_columns,
    first_failure,
    first_zero_on_diagonal,
    identity,
    in_columns,
    less_product,
    operate,
    product,
    raise_for,
)
from .triangular import solve_blocked


def _lower_factor(a: Tensor) -> tuple[Tensor, Tensor]:
    """Each block of columns loses the product of all earlier ones, and is then factored."""
    count = a.shape[-1]
    panel, info = operate("cholesky", a[..., :BLOCK])
    if count <= BLOCK:
        return panel, info
    factor = empty_columns(a, a.shape).zero_()
    factor[..., :BLOCK] = panel
    for start in range(BLOCK, count, BLOCK):
        own, earlier = slice(start, start + BLOCK), factor[..., start:, :start]
        rest = less_product(a[..., start:, own], earlier, earlier[..., :BLOCK, :].mH)
        factor[..., start:, own], own_info = operate("cholesky", rest)
        info = first_failure(info, own_info, start)
    if info.any():  # the columns after one that failed keep the input's entries
        failed = info.masked_fill(info == 0, count)[..., None, None]
        factor = torch.where(torch.arange(count, device=a.device) < failed, factor, a.tril())
    return factor, info


@replaces("linalg_cholesky_ex")
def cholesky(
    a: Tensor, *, upper: bool = False, check_errors: bool = False
) -> tuple[Tensor, Tensor]:
    check_matrices(a, is_square=True)
    factor, info = _lower_factor(a.mT if upper else a)
    if check_errors:
        raise_for(info, "linalg.cholesky_ex")
    return in_columns(factor.mT if upper else factor), info


@replaces("cholesky")
def older_cholesky(a: Tensor, upper: bool = False) -> Tensor:
    factor, info = cholesky(a, upper=upper)
    raise_for(info, "cholesky")
    return factor


@replaces("_cholesky_solve_helper")
def cholesky_solve(b: Tensor, factor: Tensor, upper: bool) -> Tensor:
    check_matrices(factor, b, is_square=True)
    require(factor.shape[-1] == b.shape[-2], "a factor that fits the other matrix")
    lower = factor.mH if upper else factor
    return solve_blocked(lower.mH, solve_blocked(lower, b, upper=False), upper=True)


@replaces("cholesky_inverse")
def cholesky_inverse(factor: Tensor, upper: bool = False) -> Tensor:
    check_matrices(factor, is_square=True)
    raise_for(first_zero_on_diagonal(factor), "cholesky_inverse")
    lower = factor.mH if upper else factor
    inverse = solve_blocked(lower, identity(lower, *lower.shape[-2:]), upper=False)
    return product(inverse.mT, inverse.conj()).mT
