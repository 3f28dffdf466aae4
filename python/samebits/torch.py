"""The PyTorch mode: an unchanged model gives the same bits on any thread count, batch and CPU.

The mode covers every thread of the process. Turn it on before building the model.
"""

import contextlib
import os
from collections.abc import Iterator

from . import _recording
from ._mode import guard, switch
from ._mode.guard import NotReproducibleError
from ._mode.stale import BuiltWithoutModeWarning
from ._mode.switch import is_enabled
from ._training.export import export
from ._training.logprobs import token_logprobs
from ._training.sharding import fully_shard
from ._training.sums import gather, tree_sum
from ._training.training import Training, pad
from ._training.workers import DisagreementError

__all__ = [
    "BuiltWithoutModeWarning",
    "DisagreementError",
    "NotReproducibleError",
    "Training",
    "disable",
    "enable",
    "export",
    "fully_shard",
    "gather",
    "is_enabled",
    "mode",
    "pad",
    "record",
    "report",
    "token_logprobs",
    "tree_sum",
]


def enable(level: int | None = None, *, strict: bool = True) -> None:
    """Turns the mode on, at the level in force (3 by default) unless one is given.

    An operator whose bits could still vary raises NotReproducibleError. Without `strict`, it runs
    and is counted in `report`.
    """
    switch.add(switch.Request("strict" if strict else "lenient", level))


def disable() -> None:
    """Gives PyTorch its own kernels back, however the mode was turned on."""
    switch.withdraw()


@contextlib.contextmanager
def _during(request: switch.Request) -> Iterator[None]:
    try:
        switch.add(request)
        yield
    finally:
        switch.withdraw(request)


@contextlib.contextmanager
def mode(level: int | None = None, *, strict: bool = True) -> Iterator[None]:
    """As `enable`, within a `with` block."""
    with _during(switch.Request("strict" if strict else "lenient", level)):
        yield


def report(*, clear: bool = False) -> dict[str, int]:
    """How often each operator has run on PyTorch's kernel because the mode was not strict."""
    counts = dict(guard.ran_stock.most_common())
    if clear:
        guard.ran_stock.clear()
    return counts


@contextlib.contextmanager
def record(directory: str | os.PathLike[str], tensors: str | None = None) -> Iterator[None]:
    """As `samebits.dump`, but of stock PyTorch, whose results stay as they are."""
    with _during(switch.Request("record")), _recording.dump(directory, tensors):
        yield
