"""The workers of a job: torch.distributed's default group, which only ever moves bytes here."""

import atexit
import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

_TAG = 0x5B17
# Within a loop over micro-batches each worker runs its own, so they are not in step.
is_in_a_loop = False
# The Trainer hides the group from the work on a micro-batch, which must not make another.
is_hidden = False


class DisagreementError(RuntimeError):
    """The workers do not have the same settings, weights or batch."""


def _leave() -> None:
    if dist.is_initialized():
        dist.destroy_process_group()


def count() -> int:
    """Under torchrun, this joins the job if the program has not."""
    if not dist.is_initialized() and not is_hidden and int(os.environ.get("WORLD_SIZE", "1")) > 1:
        dist.init_process_group("gloo")
        atexit.register(_leave)
    return int(dist.get_world_size()) if dist.is_initialized() else 1


def number() -> int:
    return int(dist.get_rank()) if count() > 1 else 0


def others() -> list[int]:
    return [worker for worker in range(count()) if worker != number()]


@contextlib.contextmanager
def looping() -> Iterator[None]:
    global is_in_a_loop
    is_in_a_loop = True
    try:
        yield
    finally:
        is_in_a_loop = False


def refuse_in_a_loop(what: str) -> None:
    if is_in_a_loop:
        raise RuntimeError(
            f"{what} was called within a loop over micro_batches, where its result would depend on "
            "the number of workers. Call it once the loop has run to its end"
        )


def share(value: Any) -> list[Any]:
    """Each worker's value, in their order."""
    found = [value] * count()
    if len(found) > 1:
        dist.all_gather_object(found, value)
    return found


def exchange(sent: Iterable[tuple[int, Tensor]], received: Iterable[tuple[int, Tensor]]) -> None:
    """Contiguous tensors, to and from workers. Those between two of them pair up in order."""
    requests = [
        post(tensor.detach().view(-1).view(torch.uint8), worker, tag=_TAG)
        for post, transfers in ((dist.irecv, received), (dist.isend, sent))
        for worker, tensor in transfers
        if tensor.numel()
    ]
    for request in requests:
        request.wait()


def agree(facts: Mapping[str, Any]) -> None:
    """Raises on every worker, with the first fact that differs."""
    first, *rest = share(dict(facts))
    for worker, theirs in enumerate(rest, 1):
        for name in first | theirs:
            if first.get(name) != theirs.get(name):
                raise DisagreementError(
                    f"the workers disagree on {name}: worker 0 has {first.get(name)}, "
                    f"but worker {worker} has {theirs.get(name)}"
                )


@contextlib.contextmanager
def together() -> Iterator[None]:
    """Ends when every worker has got through the block. If one fails in it, all do."""
    try:
        yield
    except Exception as error:
        share(f"{type(error).__name__}: {error}")
        raise
    for worker, failure in enumerate(share(None)):
        if failure:
            raise RuntimeError(f"on worker {worker}: {failure}")
