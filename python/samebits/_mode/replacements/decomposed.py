"""Operators that run as PyTorch's own decompositions into operators that the mode covers."""

from typing import Any

import torch
from torch._decomp import decomposition_table

from ..kernels import float_dtype
from ..registry import replaces

NAMES = """
elu glu log_sigmoid_forward logit mish logaddexp xlogy.Tensor addr renorm
_weight_norm_interface
binary_cross_entropy huber_loss mse_loss nll_loss_forward nll_loss2d_forward smooth_l1_loss
elu_backward glu_backward logit_backward
log_sigmoid_backward mish_backward softplus_backward
binary_cross_entropy_backward huber_loss_backward mse_loss_backward nll_loss_backward
nll_loss2d_backward smooth_l1_loss_backward
""".split()  # noqa: SIM905


def _decompose(name: str) -> None:
    operator, _, overload = name.partition(".")
    steps = decomposition_table[getattr(getattr(torch.ops.aten, operator), overload or "default")]

    @replaces(name)
    def compute(x: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(x, torch.Tensor):
            float_dtype(x)
        return steps(x, *args, **kwargs)


for _name in NAMES:
    _decompose(_name)
