"""The multi-class and multi-label margin losses, and their gradients."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from ..kernels import float_dtype, require, widened
from ..registry import replaces

_NONE, _MEAN, _SUM = range(3)


def _scores(x: Tensor) -> Tensor:
    """As [sample, class]."""
    require(x.dim() <= 2 and (not x.dim() or x.shape[-1]), "a score for each class")
    return torch.atleast_2d(widened(x))


def _reduced(terms: Tensor, reduction: int, has_batch: bool, dtype: torch.dtype) -> Tensor:
    losses = terms.sum(1) / terms.shape[1]
    if reduction == _NONE:
        return (losses if has_batch else losses[0]).to(dtype)
    return (losses.mean() if reduction == _MEAN else losses.sum()).to(dtype)


def _of_scores(slopes: Tensor, grad: Tensor, reduction: int, x: Tensor) -> Tensor:
    """From the derivatives of each sample's sum of terms."""
    samples, classes = slopes.shape
    require(grad.numel() == (samples if reduction == _NONE else 1), "a gradient for each loss")
    share = widened(grad).reshape(-1, 1) / (classes * samples if reduction == _MEAN else classes)
    return (slopes * share).reshape(x.shape).to(x.dtype)


def _shortfalls(
    x: Tensor, target: Tensor, p: Any, margin: Any, weight: Tensor | None
) -> tuple[Tensor, Tensor, Any]:
    """By how much each other class is within the margin; the targets; and each sample's weight."""
    float_dtype(x, weight)
    scores, target = _scores(x), target.reshape(-1, 1) if target.dim() <= 1 else None
    samples, classes = scores.shape
    require(p in (1, 2), "a p of 1 or 2")
    require(weight is None or (weight.dim() <= 1 and weight.numel() == classes), "class weights")
    require(target is not None and len(target) == samples, "a target for each sample")
    require(target.dtype is torch.int64 and ((target >= 0) & (target < classes)).all(), "classes")
    shortfalls = (margin - scores.gather(1, target) + scores).scatter_(1, target, 0)
    factor = 1 if weight is None else weight.flatten()[target]
    return shortfalls.where(shortfalls > 0, 0), target, factor


@replaces("multi_margin_loss")
def multi_class(
    x: Tensor,
    target: Tensor,
    p: Any = 1,
    margin: Any = 1,
    weight: Tensor | None = None,
    reduction: int = _MEAN,
) -> Tensor:
    shortfalls, _, factor = _shortfalls(x, target, p, margin, weight)
    return _reduced(shortfalls**p * factor, reduction, target.dim() > 0, x.dtype)


@replaces("multi_margin_loss_backward")
def multi_class_gradient(
    grad: Tensor,
    x: Tensor,
    target: Tensor,
    p: Any,
    margin: Any,
    weight: Tensor | None = None,
    reduction: int = _MEAN,
) -> Tensor:
    shortfalls, target, factor = _shortfalls(x, target, p, margin, weight)
    slopes = (shortfalls.sign() if p == 1 else 2 * shortfalls) * factor
    return _of_scores(slopes.scatter_(1, target, -slopes.sum(1, True)), grad, reduction, x)


class _Labels:
    """A sample's labels are its targets before the first -1."""

    def __init__(self, x: Tensor, target: Tensor) -> None:
        self.scores, self.target = _scores(x), torch.atleast_2d(target)
        require(self.target.shape == self.scores.shape, "targets of the scores' shape")
        require(target.dtype is torch.int64 and max(target.dim(), 1) == max(x.dim(), 1), "classes")
        require(((target >= -1) & (target < self.scores.shape[1])).all(), "classes, or -1")
        self.is_listed = (self.target < 0).cumsum(1) == 0
        self.target = self.target.clamp(min=0)
        times = torch.zeros_like(self.target).scatter_add_(1, self.target, self.is_listed.long())
        self.is_label = times > 0

    def shortfalls(self) -> Iterator[tuple[Tensor, Tensor]]:
        """Each sample's next label, and by how much each other class is within its margin.

        One label at a time takes no more memory than the scores do.
        """
        for at in range(int(self.is_listed.any(0).sum())):
            label = self.target[:, at, None]
            shortfalls = 1 - self.scores.gather(1, label) + self.scores
            is_short = (shortfalls > 0) & self.is_listed[:, at, None] & ~self.is_label
            yield label, shortfalls.where(is_short, 0)


@replaces("multilabel_margin_loss_forward")
def multi_label(x: Tensor, target: Tensor, reduction: int) -> tuple[Tensor, Tensor]:
    labels = _Labels(x, target)
    terms = torch.zeros_like(labels.scores)
    for _, shortfalls in labels.shortfalls():
        terms += shortfalls
    is_label = labels.is_label.reshape(target.shape).to(x.dtype)
    return _reduced(terms, reduction, x.dim() == 2, x.dtype), is_label


@replaces("multilabel_margin_loss_backward")
def multi_label_gradient(
    grad: Tensor, x: Tensor, target: Tensor, reduction: int, is_label: Tensor
) -> Tensor:
    labels = _Labels(x, target)
    slopes = torch.zeros_like(labels.target)
    for label, shortfalls in labels.shortfalls():
        is_short = shortfalls > 0
        slopes.add_(is_short).scatter_add_(1, label, -is_short.sum(1, True))
    return _of_scores(slopes.to(labels.scores.dtype), grad, reduction, x)
