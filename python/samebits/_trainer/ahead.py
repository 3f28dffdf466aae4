"""Stands in for a method that the stock loop calls on one batch after another."""

import collections
import copy
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

import transformers

from .outcomes import Outcome

Work = Callable[[Any], Any]


def refuse_loop(fault: str) -> NoReturn:
    raise RuntimeError(
        f"samebits cannot hook this trainer's loop, under transformers {transformers.__version__}: "
        f"it {fault}"
    )


class Ahead:
    """At the call for the first of some batches, the workers do the work on all of them together.

    Each call then returns the result for its own batch. `run_all` divides the work.
    """

    def __init__(
        self,
        trainer: Any,
        method: Callable[..., Any],
        run_all: Callable[[Work, list[Any]], list[Outcome]],
    ) -> None:
        self._trainer, self._method, self._run_all = trainer, method, run_all
        self._batches: collections.deque[Any] = collections.deque()
        self._outcomes: collections.deque[Outcome] = collections.deque()
        self.has_finished = False  # whether the last of the expected batches has been asked for

    def expect(self, batches: Iterable[Any]) -> None:
        self._batches = collections.deque(batches)
        self._outcomes.clear()
        self.has_finished = False

    def __call__(self, model: Any, inputs: Any, *args: Any, **options: Any) -> Any:
        if not self._batches or inputs is not self._batches[0]:
            refuse_loop("does not take its batches in the order in which it fetched them")

        def work(batch: Any) -> Any:
            # The method may take entries out, and the loop goes on to read the batch.
            return self._method(model, copy.copy(batch), *args, **options)

        if not self._outcomes:
            self._outcomes.extend(self._run_all(work, list(self._batches)))
        self._batches.popleft()
        self.has_finished = not self._batches
        return self._outcomes.popleft().apply(self._trainer)
