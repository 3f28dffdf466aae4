"""The loss of connectionist temporal classification, by Graves's forward and backward recursions.

A target of L labels has 2L + 1 states: its labels, with a blank before, between and after them.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import torch
from torch import Tensor

from ..kernels import call, float_dtype, require, widened
from ..registry import replaces

Lengths: TypeAlias = Sequence[int] | Tensor


class _Lattice(NamedTuple):
    """All samples have the states of the longest target. A path cannot reach those in excess."""

    classes: Tensor  # [sample, state]
    emissions: Tensor  # [time, sample, state], as log-probabilities
    steps: Tensor  # [sample]
    states: Tensor  # [sample]


def _labels(targets: Tensor, lengths: Tensor, blank: int) -> Tensor:
    """As [sample, label], filled out with blanks."""
    places = torch.arange(int(lengths.max()), device=targets.device)
    is_label = places < lengths[:, None]
    if targets.dim() == 1:
        require(len(targets) == lengths.sum(), "as many targets as their lengths add up to")
        return is_label.new_full(is_label.shape, blank, dtype=torch.int64).masked_scatter_(
            is_label, targets.long()
        )
    require(targets.dim() == 2 and len(targets) == len(lengths), "a target for each sample")
    require(targets.shape[1] >= len(places), "targets as long as their lengths")
    return targets[:, : len(places)].long().where(is_label, blank)


def _lattice(
    log_probs: Tensor, targets: Tensor, steps: Lengths, lengths: Lengths, blank: int
) -> _Lattice:
    require(log_probs.dim() == 3 and log_probs.numel(), "[time, sample, class]")
    time, samples, class_count = log_probs.shape
    steps, lengths = (
        torch.as_tensor(given, device=log_probs.device).flatten() for given in (steps, lengths)
    )
    require(not any(given.is_floating_point() for given in (targets, steps, lengths)), "integers")
    require(len(steps) == len(lengths) == samples, "two lengths for each sample")
    require(((steps >= 0) & (steps <= time) & (lengths >= 0)).all(), "lengths within the input")
    require(0 <= blank < class_count, "a blank among the classes")
    labels = _labels(targets, lengths, blank)
    if ((labels < 0) | (labels >= class_count)).any():  # PyTorch's kernel may read past its input
        raise RuntimeError(f"ctc_loss: a target is not among the {class_count} classes")
    classes = labels.new_full((samples, 2 * labels.shape[1] + 1), blank)
    classes[:, 1::2] = labels
    emissions = widened(log_probs.gather(2, classes.expand(time, -1, -1)))
    return _Lattice(classes, emissions, steps.long(), 2 * lengths.long() + 1)


def _log_sum(*terms: Tensor) -> Tensor:
    stacked = torch.stack(terms)
    largest = stacked.amax(0).nan_to_num_(math.nan, 0, 0)
    return stacked.sub_(largest).exp_().sum(0).log_().add_(largest)


def _arrivals(lattice: _Lattice) -> Tensor:
    """The log-probability of reaching each state at each time, before its emission."""
    classes, emissions = lattice.classes, lattice.emissions
    must_stop = torch.ones_like(classes, dtype=torch.bool)  # at the state before, on the way
    must_stop[:, 2:] = classes[:, 2:] == classes[:, :-2]
    arrivals = torch.full_like(emissions, -math.inf)
    arrivals[0, :, :2] = 0
    before = emissions.new_full((len(classes), classes.shape[1] + 2), -math.inf)
    stayed, moved, skipped = before[:, 2:], before[:, 1:-1], before[:, :-2]
    for time in range(1, int(lattice.steps.max())):
        stayed.copy_(arrivals[time - 1] + emissions[time - 1])
        arrivals[time] = _log_sum(stayed, moved, skipped.masked_fill(must_stop, -math.inf))
    return arrivals


def _backwards(lengths: Tensor, count: int) -> Tensor:
    """For each length, that many places in reverse, and then zeros."""
    return (lengths[:, None] - 1 - torch.arange(count, device=lengths.device)).clamp_(min=0)


def _reversed(values: Tensor, lattice: _Lattice) -> Tensor:
    """Each sample's own times and states, both in reverse."""
    times = _backwards(lattice.steps, len(values)).T[..., None].expand_as(values)
    states = _backwards(lattice.states, values.shape[2]).expand_as(values)
    return values.gather(0, times).gather(2, states)


@replaces("_ctc_loss", "_ctc_loss.Tensor")
def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    steps: Lengths,
    lengths: Lengths,
    blank: int = 0,
    zero_infinity: bool = False,
) -> tuple[Tensor, Tensor]:
    """The second result is the logarithm of alpha, as [sample, time, state]."""
    dtype, lattice = float_dtype(log_probs), _lattice(log_probs, targets, steps, lengths, blank)
    alpha = _arrivals(lattice).add_(lattice.emissions)
    samples = torch.arange(len(lattice.steps), device=alpha.device)
    last, is_empty = alpha[lattice.steps - 1, samples], lattice.states == 1
    at_label = last[samples, lattice.states - 2].masked_fill(is_empty, -math.inf)
    losses = -_log_sum(last[samples, lattice.states - 1], at_label)
    without_input = torch.zeros_like(losses).masked_fill_(~is_empty, math.inf)
    losses = losses.where(lattice.steps > 0, without_input)
    return losses.to(dtype), alpha.transpose(0, 1).contiguous().to(dtype)


@replaces("_ctc_loss_backward", "_ctc_loss_backward.Tensor")
def gradient(
    grad: Tensor,
    log_probs: Tensor,
    targets: Tensor,
    steps: Lengths,
    lengths: Lengths,
    losses: Tensor,
    alpha: Tensor,
    blank: int,
    zero_infinity: bool = False,
) -> Tensor:
    """As in PyTorch, it is the gradient by the logits, which log_softmax passes back unchanged."""
    dtype, lattice = float_dtype(log_probs), _lattice(log_probs, targets, steps, lengths, blank)
    classes, losses = lattice.classes, widened(losses)[:, None]
    mirrored = lattice._replace(
        classes=classes.gather(1, _backwards(lattice.states, classes.shape[1])),
        emissions=_reversed(lattice.emissions, lattice),
    )
    shares = _reversed(_arrivals(mirrored), lattice).add_(alpha.transpose(0, 1)).add_(losses).exp_()
    states = torch.arange(classes.shape[1], device=classes.device)
    shares.masked_fill_(states >= lattice.states[:, None], 0)
    expected = shares.new_zeros(log_probs.shape)
    call("scatter_add", (expected, classes[None], shares), expected, axis=2)
    result = (widened(log_probs).exp() - expected).mul_(grad[:, None])
    result.masked_fill_(losses == math.inf, 0 if zero_infinity else math.nan)
    times = torch.arange(len(result), device=result.device)[:, None]
    return result.masked_fill_((times >= lattice.steps)[..., None], 0).to(dtype)
