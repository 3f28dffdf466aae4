"""Hides the other workers from transformers, accelerate, TRL and the program's own loss."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch.distributed as dist
from accelerate import DistributedType, PartialState

from .._training import workers

_ABSENT = object()


@contextlib.contextmanager
def replaced(owner: Any, **attributes: Any) -> Iterator[None]:
    """Sets attributes of one object for a while.

    A method that is replaced in this way is reached before that of any subclass.
    """
    own = vars(owner)
    before = {name: own.get(name, _ABSENT) for name in attributes}
    own.update(attributes)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is _ABSENT:
                own.pop(name, None)
            else:
                own[name] = value


@contextlib.contextmanager
def _in_accelerate(trainer: Any, **state: Any) -> Iterator[None]:
    """accelerate keeps the same facts in two objects, each of which the whole process shares."""
    with replaced(PartialState(), **state), replaced(trainer.accelerator.state, **state):
        yield


@contextlib.contextmanager
def with_the_global_batch(trainer: Any) -> Iterator[None]:
    """The trainer sees one process, which accumulates the micro-batches of all the workers.

    Each worker keeps its number, so that only the first prints and saves. This may be nested.
    """
    args = trainer.args
    settings = {
        name: getattr(args, name) * args.world_size
        for name in ("gradient_accumulation_steps", "steps_per_generation")
        if getattr(args, name, None)
    }
    # With either of these two the other way, a batch would depend on timing or on a restart.
    settings |= {"dataloader_in_order": True, "dataloader_persistent_workers": False}
    with (
        replaced(args, **settings),
        _in_accelerate(trainer, num_processes=1, distributed_type=DistributedType.NO),
    ):
        yield


def as_the_first_worker(trainer: Any) -> contextlib.AbstractContextManager[None]:
    return _in_accelerate(trainer, process_index=0, local_process_index=0)


@contextlib.contextmanager
def alone(trainer: Any) -> Iterator[None]:
    """Around loading a batch or working on one, which must not learn which worker does it."""
    group, dist.group.WORLD = dist.group.WORLD, None
    try:
        with as_the_first_worker(trainer), replaced(workers, is_hidden=True):
            yield
    except ValueError as error:
        if "process group has not been initialized" not in str(error):
            raise
        raise ValueError(
            "torch.distributed was used to load or to run a micro-batch, so the result would "
            "depend on the number of workers. Write the loader and the loss for one process"
        ) from error
    finally:
        dist.group.WORLD = group
