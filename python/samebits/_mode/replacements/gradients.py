"""The backward operators that have kernels of their own."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..kernels import call, float_dtype, new, require, usual
from ..registry import Declined, replaces, takes_whole

Needed = Sequence[bool]


def _activation(name: str, grad: Tensor, x: Tensor) -> Tensor:
    float_dtype(x, grad)
    grad, x = torch.broadcast_tensors(grad, x)
    return call("activation_backward", (grad, x), torch.empty_like(x), f=name)


for _name in ("tanh", "sigmoid", "silu"):
    replaces(f"{_name}_backward")(lambda grad, x, name=_name: _activation(name, grad, x))


@replaces("gelu_backward")
def gelu(grad: Tensor, x: Tensor, *, approximate: str = "none") -> Tensor:
    require(approximate in ("none", "tanh"), "approximate to be none or tanh")
    return _activation("gelu_tanh" if approximate == "tanh" else "gelu", grad, x)


def _along_a_row(name: str) -> None:
    @replaces(f"_{name}_backward_data")
    def compute(grad: Tensor, y: Tensor, dim: int, input_dtype: torch.dtype) -> Tensor:
        float_dtype(grad, y)
        out = y.new_empty(y.shape)
        *inputs, rows = (torch.atleast_1d(x).movedim(dim, -1) for x in (grad, y, out))
        call(f"{name}_backward", tuple(inputs), rows)
        return out


_along_a_row("softmax")
_along_a_row("log_softmax")


@replaces("embedding_dense_backward")
def embedding(
    grad: Tensor, indices: Tensor, rows: int, padding_row: int, by_frequency: bool
) -> Tensor:
    indices = indices.flatten()
    operands = (grad.reshape(len(indices), grad.shape[-1]), indices)
    total = call("embedding_backward", operands, usual, rows=rows, padding_row=padding_row)
    if by_frequency:
        total /= torch.bincount(indices, minlength=rows).clamp_(min=1)[:, None]
    return total


def of_norm(
    name: str, grad: Tensor, needed: Needed, x: Tensor, axes: int, eps: float, *affine: Any
) -> list[Tensor | None]:
    """In the order of the operator's arguments: x, its shape, the weight and any bias."""
    given = x.shape
    shape = math.prod(given[:-axes]), math.prod(given[-axes:])
    weight = () if affine[0] is None else (affine[0].flatten(),)
    grad = grad.reshape(*shape)
    of_x, terms = call(f"{name}_backward", (grad, x.reshape(*shape), *weight), usual, eps=eps)
    of_affine = [
        call("sum", (rows,), new(part.dtype), axis=0).view(part.shape) if is_needed else None
        for rows, part, is_needed in zip((terms, grad), affine, needed[2:], strict=False)
    ]
    return [of_x.view_as(x), None, *of_affine]


def _of_cross_entropy(
    grad: Tensor,
    needed: Needed,
    logits: Tensor,
    targets: Tensor,
    weight: None = None,
    reduction: int = 1,
    ignored: int = -100,
    smoothing: float = 0.0,
) -> list[Tensor]:
    if reduction == 1:
        grad = grad.to(torch.promote_types(grad.dtype, torch.float32)) / (targets != ignored).sum()
    return [call("cross_entropy_backward", (grad, logits, targets), usual, ignore_index=ignored)]


def _is_another_loss(
    logits: Tensor,
    targets: Tensor,
    weight: Tensor | None = None,
    reduction: int = 1,
    ignored: int = -100,
    smoothing: float = 0.0,
) -> bool:
    is_plain = weight is None and not smoothing and targets.dtype is torch.int64
    return not is_plain or logits.dim() != 2


@takes_whole("cross_entropy_loss", is_composed=_is_another_loss, gradient=_of_cross_entropy)
def cross_entropy(
    logits: Tensor,
    targets: Tensor,
    weight: Tensor | None = None,
    reduction: int = 1,
    ignored: int = -100,
    smoothing: float = 0.0,
) -> Tensor:
    float_dtype(logits)
    if _is_another_loss(logits, targets, weight, reduction, ignored, smoothing):
        raise Declined("it needs a matrix, and a class for each row")
    name = ("none", "mean", "sum")[reduction]
    return call("cross_entropy", (logits, targets), usual, reduction=name, ignore_index=ignored)
