"""Makes torch.nn.utils.clip_grad_norm_ see whole gradients, whichever workers hold their rows."""

import functools
import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils import clip_grad

from . import workers
from .parameters import slots
from .rows import Rows, unguarded


def _of_rows(grad: Tensor, order: float) -> Tensor:
    """The largest magnitude in each row, or the sum of their powers."""
    grad = torch.atleast_1d(grad)
    rows = grad.reshape(len(grad), math.prod(grad.shape[1:]))
    rows = rows.to(torch.promote_types(rows.dtype, torch.float32))
    if order == 2:
        return torch.einsum("rk,rk->r", rows, rows)
    return rows.abs().amax(1) if order == math.inf else (rows.abs() ** order).sum(1)


def _norm(grads: list[Tensor], sharded: list[bool], order: float) -> Tensor:
    """No row is split among workers, so the trees over rows and then gradients never change."""
    if not order > 0:
        raise ValueError(f"norm_type is {order}, but must be above 0")
    rows = [_of_rows(grad, order) for grad in grads]
    if any(sharded):
        everyones = workers.share(
            [own for own, is_part in zip(rows, sharded, strict=True) if is_part]
        )
        joined = map(torch.cat, zip(*everyones, strict=True))
        rows = [
            next(joined) if is_part else own for own, is_part in zip(rows, sharded, strict=True)
        ]
    if order == math.inf:
        return torch.cat(rows).amax()
    return torch.stack([own.sum() for own in rows]).sum() ** (1 / order)


@functools.cache
def install() -> None:
    stock = clip_grad._get_total_norm

    def total_norm(
        tensors: Tensor | Iterable[Tensor],
        norm_type: float = 2.0,
        error_if_nonfinite: bool = False,
        foreach: Any = None,
        dtype: torch.dtype | None = None,
    ) -> Tensor:
        grads = [tensors] if isinstance(tensors, Tensor) else list(tensors)
        sharded = [isinstance(grad, Rows) for grad in grads]
        with unguarded():
            known = {id(parameter.grad) for parameter in slots}
        if not any(id(grad) in known for grad in grads):
            newer = {"dtype": dtype} if dtype else {}  # PyTorch 2.10 lacks it
            return stock(grads, norm_type, error_if_nonfinite, foreach, **newer)
        if any(sharded):
            workers.refuse_in_a_loop("the norm of sharded gradients")
        with torch.no_grad(), unguarded():
            norm = _norm([grad.to(dtype) for grad in grads], sharded, float(norm_type))
            norm = norm.to(dtype)
        if error_if_nonfinite and not norm.isfinite():
            raise RuntimeError(f"the gradients' norm is {norm.item()}, so they cannot be clipped")
        return norm

    clip_grad._get_total_norm = torch.nn.utils.get_total_norm = total_norm
