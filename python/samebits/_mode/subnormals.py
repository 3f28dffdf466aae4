"""Refuses torch.set_flush_denormal(True).

It holds for the calling thread alone, so PyTorch's exact operators would flush just the part of a
tensor that this thread happens to take.
"""

import contextlib
import sys

import torch

from . import guard

_REASON = (
    "it flushes on one thread only, so results depend on the thread count; "
    "call torch.set_flush_denormal(False)"
)


def refuse_if_flushing() -> None:
    if sys.float_info.min / 2 == 0:
        guard.refuse("flushing subnormal numbers to zero", _REASON)


def refuse_flushing(undo: contextlib.ExitStack) -> None:
    """Until `undo` closes."""
    stock = torch.set_flush_denormal

    def set_flush_denormal(mode: bool) -> bool:
        if mode:
            guard.refuse("torch.set_flush_denormal(True)", _REASON)
        return bool(stock(mode))

    undo.callback(setattr, torch, "set_flush_denormal", stock)
    torch.set_flush_denormal = set_flush_denormal
