"""Attention with biases, a soft cap and sinks, in one operator, with its derivatives.

Without a cap and sinks, it is scaled_dot_product_attention. With either, a dispatch mode sees
samebits::capped_attention, and then samebits::capped_attention_backward.
"""

import contextlib
import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd import forward_ad

from .. import batching, derivatives, visible
from ..kernels import call, usual, widened
from ..replacements.attention import Maybe, hiding_by


class Attention(NamedTuple):
    """All that decides the weights. q and k are [batch, heads, tokens, width]."""

    q: Tensor
    k: Tensor
    scale: float = 1.0
    softcap: float = 0.0
    biases: tuple[Tensor, ...] = ()
    sinks: Maybe = None


def _is_hidden(bias: Tensor) -> Tensor:
    return bias <= torch.finfo(bias.dtype).min


def _mask_of(biases: Sequence[Tensor]) -> Maybe:
    """Their sum, which hides any key that one of them hides."""
    if len(biases) < 2:
        return biases[0] if biases else None
    hiding = [widened(bias).masked_fill(_is_hidden(bias), -math.inf) for bias in biases]
    return functools.reduce(torch.add, hiding)


def _without_autocast(x: Tensor) -> Any:
    """The operands have been cast already, and the mask and the sinks must not be."""
    if torch.is_autocast_enabled(x.device.type):
        return torch.autocast(x.device.type, enabled=False)
    return contextlib.nullcontext()


def _for_each_head(x: Tensor, q: Tensor) -> Tensor:
    return widened(x).repeat_interleave(q.shape[1] // x.shape[1], 1)


def weights_by_steps(attention: Attention) -> Tensor:
    """In the working type, from PyTorch's operators."""
    q, k, scale, softcap, biases, sinks = attention
    with _without_autocast(q):
        scores = widened(q) @ _for_each_head(k, q).mT * scale
        if softcap:
            scores = (scores / softcap).tanh() * softcap
        if (mask := _mask_of(biases)) is not None:
            lowest = torch.finfo(scores.dtype).min  # -inf would make a row with no key NaN
            scores = torch.where(_is_hidden(mask), lowest, scores + mask.to(scores.dtype))
        if sinks is not None:
            column = sinks.to(scores.dtype).view(-1, 1, 1).expand(*scores.shape[:-1], 1)
            scores = torch.cat([scores, column], -1)
        weights = scores.softmax(-1)[..., : k.shape[-2]]
        return weights if mask is None else weights.masked_fill(_is_hidden(mask), 0)


def _by_steps(
    q: Tensor, k: Tensor, v: Tensor, sinks: Maybe, mask: Maybe, scale: float, softcap: float
) -> Tensor:
    biases = () if mask is None else (mask,)
    weights = weights_by_steps(Attention(q, k, scale, softcap, biases, sinks))
    with _without_autocast(q):
        return (weights @ _for_each_head(v, q)).to(q.dtype)


def _forward(
    q: Tensor, k: Tensor, v: Tensor, sinks: Maybe, mask: Maybe, scale: float, softcap: float
) -> Tensor:
    masks, attrs = hiding_by(mask)
    name, given = ("attention", ()) if sinks is None else ("attention_with_sinks", (sinks,))
    batch, heads, queries, _ = q.shape
    # The caller wants the tokens first, and then needs no copy.
    out = q.new_empty(batch, queries, heads, v.shape[-1]).transpose(1, 2)
    return call(name, (q, k, v, *given, *masks), out, scale=scale, softcap=softcap, **attrs)


def _backward(
    grad: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    sinks: Maybe,
    mask: Maybe,
    scale: float,
    softcap: float,
) -> tuple[Tensor, ...]:
    """The gradients of q, k, v and the sinks. Without sinks, the last is empty."""
    masks, attrs = hiding_by(mask)
    attrs |= {"scale": scale, "softcap": softcap}
    if sinks is None:
        grads = call("attention_backward", (grad, q, k, v, *masks), usual, **attrs)
        return (*grads, grad.new_empty(0))
    inputs = (grad, q, k, v, sinks, *masks)
    *grads, terms = call("attention_with_sinks_backward", inputs, usual, **attrs)
    return (*grads, call("sum", (terms,), sinks.new_empty(sinks.shape), axis=(0, 2, 3)))


def _define_operators() -> torch.library.Library:
    library = torch.library.Library("samebits", "FRAGMENT")
    arguments = "Tensor q, Tensor k, Tensor v, Tensor? sinks, Tensor? mask, float scale, float cap"
    library.define(f"capped_attention({arguments}) -> Tensor")
    library.define(
        f"capped_attention_backward(Tensor grad, {arguments}) -> (Tensor, Tensor, Tensor, Tensor)"
    )
    library.impl("capped_attention", _forward, "CPU")
    library.impl("capped_attention_backward", _backward, "CPU")
    by_samples = batching.kernel_of(
        torch.ops.samebits.capped_attention.default, _by_steps, batching.never
    )
    library.impl("capped_attention", by_samples, "FuncTorchBatched")
    return library


_library = _define_operators()


class _CappedAttention(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> Tensor:
        *tensors, ctx.scale, ctx.softcap = arguments
        ctx.save_for_backward(*tensors)
        return torch.ops.samebits.capped_attention.default(*arguments).detach()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Maybe, ...]:
        arguments, needed = (*ctx.saved_tensors, ctx.scale, ctx.softcap), ctx.needs_input_grad
        with torch.no_grad():
            found = torch.ops.samebits.capped_attention_backward.default(grad, *arguments)
        grads = [found[at] if need else None for at, need in enumerate(needed)]
        if torch.is_grad_enabled():  # the second derivatives are those of PyTorch's steps
            own = [x.view_as(x) if need else x for x, need in zip(arguments, needed, strict=True)]
            places = [at for at, need in enumerate(needed) if need]
            wanted = [own[at] for at in places]
            composed = torch.autograd.grad(_by_steps(*own), wanted, grad, create_graph=True)
            for at, differentiable in zip(places, composed, strict=True):
                grads[at] = derivatives.with_value(differentiable, found[at])
        return tuple(grads)


def _capped(
    q: Tensor, k: Tensor, v: Tensor, sinks: Maybe, mask: Maybe, scale: float, softcap: float
) -> Tensor:
    arguments = (q, k, v, sinks, mask, scale, softcap)
    operator = torch.ops.samebits.capped_attention.default
    # The kernel gives no tangent, and no gradient for the mask.
    is_mask_trained = mask is not None and mask.requires_grad and torch.is_grad_enabled()
    if is_mask_trained or visible.is_transformed() or forward_ad._current_level >= 0:
        value = operator(*derivatives.detached(arguments))
        return derivatives.with_value(_by_steps(*arguments), value)
    return (_CappedAttention.apply if torch.is_grad_enabled() else operator)(*arguments)


def attend(attention: Attention, v: Tensor) -> Tensor:
    """The weights applied to v, as [batch, heads, tokens, width] in the dtype of v."""
    q, k, scale, softcap, biases, sinks = attention
    dtype, mask = v.dtype, _mask_of(biases)
    if q.dtype is not dtype:  # the model computes its scores in a wider type
        q, k, v = (x.to(torch.promote_types(q.dtype, dtype)) for x in (q, k, v))
    batches = {x.shape[0] for x in (q, k, v, mask) if x is not None and x.dim() == 4}
    if len(batches) > 1:
        q, k, v = (x.expand(max(batches), -1, -1, -1) for x in (q, k, v))
    with _without_autocast(q):
        if softcap or sinks is not None:
            result = _capped(q, k, v, sinks, mask, scale, softcap)
        else:
            result = torch.nn.functional.scaled_dot_product_attention(
                q, k, v, mask, scale=scale, enable_gqa=True
            )
    return result if result.dtype is dtype else result.to(dtype)
