"""Softmax."""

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
