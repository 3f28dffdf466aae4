"""Masks that stand for a sliding window.

On tensor cores, a key that a mask hides has no number, but one that `window` hides keeps its own,
so the two give other bits. scaled_dot_product_attention takes only a mask. One from here is an
ordinary float mask that spells out its window, since a mask has two values that hide a key: it has
the lowest bf16 wherever query and key are `width` or more apart, in either direction, and -inf for
any other hidden key. The values alone say so, and thus every copy that a hook, a checkpoint or
autograd makes stands for the same window.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

_OUTSIDE = torch.finfo(torch.bfloat16).min


class Window(NamedTuple):
    width: int
    is_real: Tensor  # [batch, heads or 1, 1, keys]: false for padding


def _causal(is_real: Tensor) -> Tensor:
    count = is_real.shape[-1]
    return torch.ones(count, count, dtype=torch.bool, device=is_real.device).tril() & is_real


def _spelled(window: Window) -> Tensor:
    is_seen = _causal(window.is_real)
    far_ahead = is_seen.new_ones(is_seen.shape[-2:]).triu(window.width)
    mask = torch.zeros_like(is_seen, dtype=torch.bfloat16).masked_fill_(~is_seen, -math.inf)
    return mask.masked_fill_(far_ahead | far_ahead.T, _OUTSIDE)


def causal_mask(is_real: Tensor, width: int | None = None) -> Tensor:
    """[batch, 1, tokens, tokens], from the bools [batch, tokens] that are false for padding."""
    is_real = is_real[:, None, None, :]
    if width is None or width >= is_real.shape[-1]:
        return _causal(is_real)
    return _spelled(Window(width, is_real))


def window_of(mask: Tensor) -> Window | None:
    """What the mask stands for, if it has the values of one from `causal_mask` with a width.

    A width of 1 is left as a mask, since the number of a query's only key changes nothing.
    """
    if mask.dtype is torch.bool or mask.dim() != 4 or not mask.numel():
        return None
    if not mask.shape[-2] == mask.shape[-1] > 2:
        return None
    first_row = mask[0, 0, 0]
    if first_row[-1].item() != _OUTSIDE or first_row[1].item() != -math.inf:
        return None
    is_real = mask.diagonal(0, -2, -1)[..., None, :] == 0
    found = Window(first_row.tolist().index(_OUTSIDE), is_real)
    return found if torch.equal(mask, _spelled(found).to(mask.dtype)) else None
