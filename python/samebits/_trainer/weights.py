"""Starts every worker from the first one's weights, as DistributedDataParallel does."""

import itertools
from typing import Any

import torch
from torch import nn

from .._training import agreement, workers


def take_the_first_workers(trainer: Any) -> None:
    """For the model and for any other that the trainer has, such as a reference or a teacher."""
    if workers.count() == 1:
        return
    kept = vars(trainer) | dict(enumerate(getattr(trainer, "reward_funcs", ())))
    unique = {
        id(tensor): (f"{owner}.{name}", tensor)
        for owner, module in kept.items()
        if isinstance(module, nn.Module)
        for name, tensor in itertools.chain(module.named_parameters(), module.named_buffers())
    }
    tensors = dict(unique.values())
    workers.agree({f"the type of {name}": (x.dtype, x.shape) for name, x in tensors.items()})
    first, *rest = workers.share(list(agreement.values_of(tensors.items()).values()))
    for at, tensor in enumerate(tensors.values()):
        if any(theirs[at] != first[at] for theirs in rest):
            sent = tensor.detach().clone(memory_format=torch.contiguous_format)
            torch.distributed.broadcast(sent.view(-1).view(torch.uint8), 0)
            tensor.detach().copy_(sent)
