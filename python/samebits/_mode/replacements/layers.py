"""Softmax and attention."""

import math
from typing import Any, TypeAlias

import torch
from torch import Tensor

from ..kernels import FLOATS, call, float_dtype, require, usual
from ..registry import replaces, takes_whole
from . import gradients

Maybe: TypeAlias = Tensor | None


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


def _attention_by_steps(
    q: Tensor, k: Tensor, v: Tensor, mask: Maybe = None, *rest: Any, **options: Any
) -> Tensor:
    if mask is not None and mask.dtype is torch.bool:
        mask = torch.zeros_like(mask, dtype=q.dtype).masked_fill(~mask, -math.inf)
    return torch._scaled_dot_product_attention_math(q, k, v, mask, *rest, **options)[0]


@takes_whole(
    "scaled_dot_product_attention", composed=_attention_by_steps, gradient=gradients.of_attention
)
def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Maybe = None,
    dropout: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    float_dtype(q, k, v)
    require(not dropout, "no dropout")
    if q.dim() == k.dim() == v.dim() == 2:
        return attention(q[None], k[None], v[None], mask, dropout, is_causal, scale=scale)[0]
    q_shape, k_shape = q.shape, k.shape
    if q_shape[:-2] != k_shape[:-2] or k_shape[:-2] != v.shape[:-2]:
        own = 3 if enable_gqa else 2
        batch = torch.broadcast_shapes(*(x.shape[:-own] for x in (q, k, v)))
        q, k, v = (x.expand(*batch, *x.shape[-own:]) for x in (q, k, v))
    if mask is not None:
        require(mask.dtype is torch.bool or mask.dtype in FLOATS, "a bool or float mask")
    return call(
        "attention",
        (q, k, v) if mask is None else (q, k, v, mask),
        torch.empty_like(q) if v.shape[-1] == q_shape[-1] and q.stride(-1) == 1 else usual,
        scale=scale,
        causal=is_causal,
        offset=0 if is_causal else None,
    )
