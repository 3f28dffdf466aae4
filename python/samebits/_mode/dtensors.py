"""Operators that are taken whole, on DTensors, which have no sharding rules for ours.

Each rank gathers the operands and computes the whole result, so the bits are one process's.
"""

import sys
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree

from . import derivatives
from .registry import Whole
from .stock import tensors_in

_MODULE = "torch.distributed.tensor"
_PLACED_AS_THEIR_INPUT = ("layer_norm", "rms_norm", "scaled_dot_product_attention")


def first_in(args: Sequence[Any]) -> Any:
    """The first DTensor, or None. There is none unless the program has imported their module."""
    kind = getattr(sys.modules.get(_MODULE), "DTensor", ())
    return next((x for x in tensors_in(args) if isinstance(x, kind)), None)


def gathered(whole: Whole, name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Tensor:
    """The result is sharded as PyTorch would shard it, and replicated where that is partial."""
    module, like = sys.modules[_MODULE], first_in(args)
    mesh, replicated = like.device_mesh, module.Replicate()
    operands = _pytree.tree_map_only(module.DTensor, module.DTensor.full_tensor, args)
    y = getattr(torch.ops.aten, name).default(*operands, **kwargs)
    result = module.DTensor.from_local(y, mesh, [replicated] * mesh.ndim, run_check=False)
    if not y.dim():
        return result
    if name not in _PLACED_AS_THEIR_INPUT:
        like = whole.composed(*derivatives.detached(args), **kwargs)
    return result.redistribute(mesh, [replicated if p.is_partial() else p for p in like.placements])
