"""Masks that stand for a sliding window.

On tensor cores, a key that a mask hides has no number, but one that `window` hides keeps its own,
so the two give other bits. scaled_dot_product_attention takes only a mask. One from here is an
ordinary mask, which our kernel recognises.
"""

import weakref
from typing import NamedTuple

import torch
from torch import Tensor


class Window(NamedTuple):
    width: int
    is_real: Tensor  # [batch, 1, 1, keys]: false for padding


# By storage, since autograd and checkpoints hand back other tensors of the same memory.
_known: weakref.WeakKeyDictionary[torch.UntypedStorage, Window] = weakref.WeakKeyDictionary()


def causal_mask(is_real: Tensor, width: int | None = None) -> Tensor:
    """[batch, 1, tokens, tokens], from the bools [batch, tokens] that are false for padding."""
    count, is_real = is_real.shape[-1], is_real[:, None, None, :].clone()
    earlier = torch.ones(count, count, dtype=torch.bool, device=is_real.device).tril()
    if width is None:
        return earlier & is_real
    mask = earlier.triu(1 - width) & is_real
    _known[mask.untyped_storage()] = Window(width, is_real)
    return mask


def window_of(mask: Tensor) -> Window | None:
    """What the mask stands for, if it is the whole of one from `causal_mask` with a width."""
    found = _known.get(mask.untyped_storage()) if _known else None
    if found is None:
        return None
    batch, _, _, count = found.is_real.shape
    return found if mask.shape == (batch, 1, count, count) and mask.is_contiguous() else None
