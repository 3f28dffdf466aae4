"""Tensors at addresses that are no multiple of their elements' size, which the library refuses.

Weights that are mapped from a safetensors file with an unpadded header, such as GPT-2's, are so.
"""

import threading
import weakref
from typing import Any

import torch
from torch import Tensor

_moving = threading.Lock()


def is_misaligned(x: Any) -> bool:
    return isinstance(x, Tensor) and x.data_ptr() % x.element_size() != 0


def aligned(x: Any) -> Any:
    """A parameter moves for good, so that only its first use pays. Anything else is copied."""
    if not is_misaligned(x):
        return x
    owner = x._base if x._is_view() else x
    with _moving:
        if isinstance(owner, torch.nn.Parameter) and is_misaligned(owner):
            with torch.inference_mode(owner.is_inference()):
                # Another thread may be reading the old memory.
                weakref.finalize(owner, id, owner.data)
                owner.data = owner.data.clone()
    return x.clone() if is_misaligned(x) else x
