"""The random numbers of a micro-batch, which docs/numerics.md defines."""

import contextlib
import hashlib
import random
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch

GENERATORS = (
    torch.Generator,
    np.random.Generator,
    np.random.RandomState,
    np.random.BitGenerator,
    random.Random,
)


def get_states() -> dict[str, Any]:
    """Of the three global generators."""
    return {
        "torch": torch.get_rng_state(),
        "python": random.getstate(),
        "numpy": np.random.get_state(legacy=False),
    }


def set_states(states: dict[str, Any]) -> None:
    torch.set_rng_state(states["torch"])
    random.setstate(states["python"])
    np.random.set_state(states["numpy"])


def seed_from(text: str) -> None:
    """Seeds the three global generators."""
    key = hashlib.sha256(text.encode()).digest()
    torch.default_generator.manual_seed(int.from_bytes(key[:8], "little"))
    random.seed(int.from_bytes(key[8:16], "little"))
    np.random.seed(np.frombuffer(key[16:], "<u4"))


@contextlib.contextmanager
def keyed(text: str) -> Iterator[None]:
    """The global generators are seeded from the text, and afterwards go on as they were."""
    outer = get_states()
    seed_from(text)
    try:
        yield
    finally:
        set_states(outer)


def comparable(state: Any) -> Any:
    """A generator's state in a form that == takes."""
    if isinstance(state, dict):
        return {key: comparable(value) for key, value in state.items()}
    return np.asarray(state).tobytes() if isinstance(state, torch.Tensor | np.ndarray) else state


def state_of(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        generator = generator.bit_generator
    if isinstance(generator, np.random.BitGenerator):
        return comparable(generator.state)
    if isinstance(generator, np.random.RandomState):
        return comparable(generator.get_state(legacy=False))
    if isinstance(generator, random.Random):
        return random.Random.getstate(generator)
    return comparable(generator.get_state())


class OwnGenerators:
    """Generators that the program made before a loop. One that a micro-batch draws from gives it
    the numbers after those of the worker's last micro-batch, which depends on the workers.
    """

    def __init__(self, found: Iterable[Any]) -> None:
        self._states = [(one, state_of(one)) for one in found if isinstance(one, GENERATORS)]

    def check(self) -> None:
        """The global generators pass, since they have their outer states back."""
        for generator, state in self._states:
            if state_of(generator) != state:
                kind = type(generator)
                name = f"{kind.__module__.partition('.')[0]}'s {kind.__name__}"
                raise ValueError(
                    f"the micro-batches draw from a generator of the program's own ({name}), whose "
                    "numbers would depend on the number of workers. Use the global generator of "
                    "PyTorch, NumPy or random, or make one within the loop and seed it from those"
                )
