"""Carries the mode into the processes that multiprocessing spawns, as fork carries it by itself.

Each Process takes a copy of its parent's private `_config`, which is pickled as the process starts,
and unpickled in the child before its target and arguments are.
"""

import multiprocessing
from collections.abc import Callable
from typing import Any


class Inheritance:
    """Unpickles as `resume(*describe())`, which must return the child's own Inheritance."""

    def __init__(self, describe: Callable[[], tuple[Any, ...]], resume: Callable[..., Any]) -> None:
        self._describe, self._resume = describe, resume

    def __reduce__(self) -> tuple[Any, ...]:
        return self._resume, self._describe()

    def pass_on(self) -> None:
        vars(multiprocessing.current_process())["_config"]["samebits"] = self
