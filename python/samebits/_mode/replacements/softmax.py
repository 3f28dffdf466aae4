"""Softmax."""

import math

import torch
from torch import Tensor

from ..kernels import call, float_dtype, require, usual
from ..registry import replaces


def _along_a_row(name: str) -> None:
    @replaces(f"_{name}")
    def compute(x: Tensor, dim: int, half_to_float: bool) -> Tensor:
        float_dtype(x)
        require(not half_to_float, "half_to_float to be off")
        if not x.dim():
            return call(name, (x[None],), usual, axis=dim)[0]
        return call(name, (x,), usual, axis=dim)


_along_a_row("softmax")
_along_a_row("log_softmax")


@replaces("_safe_softmax")
def safe_softmax(x: Tensor, dim: int, dtype: torch.dtype | None = None) -> Tensor:
    """A row that is all -inf gives zeros. Its softmax is all NaN, so most calls need no search."""
    result = x.softmax(dim, dtype)
    if result.dim() and not result.narrow(dim, 0, min(result.shape[dim], 1)).isnan().any():
        return result
    return result.masked_fill_((x == -math.inf).all(dim, keepdim=True), 0)
