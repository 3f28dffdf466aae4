"""scaled_dot_product_attention and its gradients."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor

from ..._library import MAX_RANK
from .. import guard
from ..arithmetics import is_on_tensor_cores
from ..kernels import FLOATS, call, float_dtype, require, usual, working_dtype
from ..registry import takes_whole
from ..windows import window_of

Maybe: TypeAlias = Tensor | None


def _for_heads_of(q: Tensor, of_keys: Tensor, enable_gqa: bool) -> Tensor:
    """A value for each key, as [..., heads of q, 1, keys]."""
    if enable_gqa:
        of_keys = of_keys.repeat_interleave(q.shape[-3] // of_keys.shape[-2], -2)
    return of_keys[..., None, :]


def _without_hidden_keys(
    q: Tensor, k: Tensor, v: Tensor, bias: Maybe, is_causal: bool, enable_gqa: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """k, v and a bias with which PyTorch's steps hide just what the kernel does.

    They would attend to a row that is all of the lowest value, and multiply a hidden NaN by 0.
    """
    bias = q.new_zeros(()) if bias is None else bias
    is_hidden = bias <= torch.finfo(bias.dtype).min
    if is_causal:
        later = torch.ones(q.shape[-2], k.shape[-2], dtype=torch.bool, device=q.device).triu(1)
        is_hidden = is_hidden | later
    bias = bias.to(working_dtype(q.dtype))
    k_is_bad, v_is_bad = (~x.isfinite().all(-1) for x in (k, v))
    is_bad = _for_heads_of(q, k_is_bad, enable_gqa) | _for_heads_of(q, v_is_bad, enable_gqa)
    bias = torch.where(is_hidden, -math.inf, torch.where(is_bad, math.nan, bias))
    return k.masked_fill(k_is_bad[..., None], 0), v.masked_fill(v_is_bad[..., None], 0), bias


def _by_steps(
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
    if q.dim() > MAX_RANK and is_on_tensor_cores(q):
        guard.refuse("attention", f"under this arithmetic it takes {MAX_RANK} axes at most")
    if mask is not None and mask.dtype is torch.bool:
        mask = torch.zeros_like(mask, dtype=q.dtype).masked_fill(~mask, -math.inf)
    is_masked = is_causal or mask is not None
    if is_masked and not _is_composed(q, k, v, mask, dropout, enable_gqa=enable_gqa):
        k, v, mask = _without_hidden_keys(q, k, v, mask, is_causal, enable_gqa)
        is_causal = False
    return torch._scaled_dot_product_attention_math(
        q, k, v, mask, dropout, is_causal, scale=scale, enable_gqa=enable_gqa
    )[0]


def _is_composed(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Maybe = None,
    dropout: float = 0.0,
    *_: Any,
    enable_gqa: bool = False,
    **__: Any,
) -> bool:
    """The kernel has no dropout, and needs a width, and as many heads of v as of k.

    PyTorch's steps widen 16-bit floats, so they cannot stand in for a tensor core.
    """
    if q.is_nested:
        return True
    has_other_heads = enable_gqa and k.shape[-3:-2] != v.shape[-3:-2]
    return bool(dropout or q.shape[-1:] == (0,) or has_other_heads) and not is_on_tensor_cores(q)


def _has_usual_shapes(q: Tensor, k: Tensor, v: Tensor) -> bool:
    """The gradients' kernel takes [batch, heads, tokens, width]."""
    q_shape, k_shape, v_shape = q.shape, k.shape, v.shape
    is_4d = len(q_shape) == len(k_shape) == len(v_shape) == 4
    return (
        is_4d and q_shape[0] == k_shape[0] == v_shape[0] and q_shape[1] >= k_shape[1] == v_shape[1]
    )


def _gradient_covers(
    needed: Sequence[bool], q: Tensor, k: Tensor, v: Tensor, *_: Any
) -> Sequence[bool]:
    """The kernel gives no gradient for the mask. On tensor cores, any shapes are brought to it."""
    if not _has_usual_shapes(q, k, v) and not is_on_tensor_cores(q):
        return (False,) * len(needed)
    return (*needed[:3], *(False,) * (len(needed) - 3))


def hiding_by(mask: Maybe, is_causal: bool = False) -> tuple[tuple[Tensor, ...], dict[str, Any]]:
    """The operands after v, and the attributes, with which the kernels hide keys."""
    attrs = {"causal": is_causal, "offset": 0 if is_causal else None}
    if mask is None:
        return (), attrs
    if window := window_of(mask):
        return (window.is_real,), {"causal": True, "window": window.width}
    return (mask,), attrs


def _for_each_head(x: Tensor, heads: int) -> Tensor:
    """Keys or values, repeated for each head of the group that shares them."""
    return x if x.shape[-3] in (0, heads) else x.repeat_interleave(heads // x.shape[-3], -3)


def _gradient_in_usual_shapes(
    grad: Tensor, q: Tensor, k: Tensor, v: Tensor, mask: Maybe, is_causal: bool, scale: float | None
) -> list[Tensor]:
    masks, attrs = hiding_by(mask, is_causal)
    attrs["scale"] = scale
    of_q, of_k, of_v = call("attention_backward", (grad, q, k, v, *masks), usual, **attrs)
    # The kernel multiplies a hidden key by 0, so one that is not finite spoils the gradient of
    # every query. Those that do not see it are then computed again.
    is_masked = is_causal or mask is not None
    if is_masked and math.isnan(call("sum", (of_q,), np.empty((), np.float32))):
        is_bad = ~k.isfinite().all(-1, keepdim=True)
        k = k.masked_fill(is_bad, 0)
        marks = torch.zeros_like(is_bad, dtype=k.dtype).masked_fill_(is_bad, math.nan)
        sees_one = call("attention", (q, k, marks, *masks), usual, **attrs).isnan()
        unspoiled = call("attention_backward", (grad, q, k, v, *masks), usual, **attrs)[0]
        of_q = torch.where(sees_one, of_q, unspoiled)
    return [of_q, of_k, of_v]


def _gradient_in_any_shapes(
    grad: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Maybe,
    is_causal: bool,
    scale: float | None,
    enable_gqa: bool,
) -> list[Tensor]:
    """With the bits of first repeating and expanding each operand to the result's leading axes."""
    leading = grad.shape[:-2]
    batch, heads = math.prod(leading[:-1]), math.prod(leading[-1:])

    def in_four_axes(x: Tensor) -> Tensor:
        x = _for_each_head(x, heads) if enable_gqa else x
        return x.expand(*leading, *x.shape[-2:]).reshape(batch, heads, *x.shape[-2:])

    def summed_to(x: Tensor, found: Tensor) -> Tensor:
        found = found.view(*leading, *x.shape[-2:])
        if not enable_gqa or x.shape[-3] in (0, heads):
            return found.sum_to_size(x.shape)
        found = found.sum_to_size(*x.shape[:-3], heads, *x.shape[-2:])
        return found.unflatten(-3, (x.shape[-3], heads // x.shape[-3])).sum(-3)

    if mask is not None and mask.dim() > 3:
        mask = mask.expand(*leading[:-1], *mask.shape[-3:]).flatten(0, -4)
    grad, *operands = map(in_four_axes, (grad, q, k, v))
    return list(
        map(
            summed_to,
            (q, k, v),
            _gradient_in_usual_shapes(
                grad, operands[0], operands[1], operands[2], mask, is_causal, scale
            ),
        )
    )


def _gradient(
    grad: Tensor,
    needed: Sequence[bool],
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Maybe = None,
    dropout: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> list[Tensor]:
    if _has_usual_shapes(q, k, v):
        return _gradient_in_usual_shapes(grad, q, k, v, mask, is_causal, scale)
    return _gradient_in_any_shapes(grad, q, k, v, mask, is_causal, scale, enable_gqa)


@takes_whole(
    "scaled_dot_product_attention",
    composed=_by_steps,
    is_composed=_is_composed,
    gradient=_gradient,
    gradient_covers=_gradient_covers,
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
    require(not dropout, "no dropout, unless the arithmetic is ieee")
    q_shape, k_shape, v_shape = q.shape, k.shape, v.shape
    if len(q_shape) == len(k_shape) == len(v_shape) == 2:
        return attention(q[None], k[None], v[None], mask, dropout, is_causal, scale=scale)[0]
    if not q_shape[:-2] == k_shape[:-2] == v_shape[:-2]:
        if enable_gqa and k_shape[-3:-2] != v_shape[-3:-2] and is_on_tensor_cores(q):
            k, v = _for_each_head(k, q_shape[-3]), _for_each_head(v, q_shape[-3])
        own = 3 if enable_gqa else 2
        batch = torch.broadcast_shapes(*(x.shape[:-own] for x in (q, k, v)))
        q, k, v = (x.expand(*batch, *x.shape[-own:]) for x in (q, k, v))
    if mask is not None:
        require(mask.dtype is torch.bool or mask.dtype in FLOATS, "a bool or float mask")
    masks, attrs = hiding_by(mask, is_causal)
    return call(
        "attention",
        (q, k, v, *masks),
        torch.empty_like(q) if v_shape[-1] == q_shape[-1] and q.stride(-1) == 1 else usual,
        scale=scale,
        **attrs,
    )
