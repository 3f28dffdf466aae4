"""Evaluation and prediction, with the batches of one process, taken a round at a time."""

import contextlib
import itertools
from collections.abc import Iterator
from typing import Any

from accelerate.data_loader import DataLoaderStateMixin
from accelerate.state import GradientState

from .._training import workers
from .ahead import Ahead, Work
from .dividing import Divider
from .loading import Batches
from .one_process import replaced
from .outcomes import Outcome


class Evaluation(DataLoaderStateMixin):  # type: ignore[misc]
    """Stands in for the loader. Like accelerate's own, it tells accelerate which batch is the last,
    so that the loss of a short one is given its right weight.
    """

    def __init__(self, trainer: Any, loader: Any) -> None:
        self._trainer = trainer
        self._batches = Batches(trainer, loader, "evaluation data")
        key = f"{trainer.args.seed} {trainer.state.global_step} evaluation"
        self._divider = Divider(trainer, key)
        self._preprocess = trainer.preprocess_logits_for_metrics
        self._prediction_step = Ahead(trainer, trainer.prediction_step, self._run_round)
        self._is_last_round = False
        self.gradient_state = GradientState()

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_batches"), name)

    def __len__(self) -> int:
        return len(self._batches)

    def hooked(self) -> contextlib.AbstractContextManager[None]:
        return replaced(
            self._trainer, prediction_step=self._prediction_step, preprocess_logits_for_metrics=None
        )

    def _run_round(self, predict: Work, batches: list[Any]) -> list[Outcome]:
        def work(item: tuple[bool, Any]) -> Any:
            is_last, batch = item
            with replaced(self, end_of_dataloader=is_last):
                loss, logits, labels = predict(batch)
            # Logits can be huge, so they are cut down before they are sent.
            if logits is not None and self._preprocess is not None:
                logits = self._preprocess(logits, labels)
            return loss, logits, labels

        return self._divider.outcomes(work, self._marked(batches))

    def _marked(self, batches: list[Any]) -> list[tuple[bool, Any]]:
        """Each batch of a round, after whether it is the last of all."""
        last = len(batches) - 1 if self._is_last_round else None
        return [(at == last, batch) for at, batch in enumerate(batches)]

    def __iter__(self) -> Iterator[Any]:
        batches = iter(self._batches)
        following = list(itertools.islice(batches, workers.count()))
        self.begin()
        try:
            while current := following:
                following = list(itertools.islice(batches, workers.count()))
                self._is_last_round = not following
                if self._is_last_round:  # Only now is the length of a stream known.
                    self.remainder: int = max(
                        self.remainder, getattr(self._batches, "remainder", -1)
                    )
                self._prediction_step.expect(current)
                for is_last, batch in self._marked(current):
                    self.end_of_dataloader = is_last
                    yield batch
        finally:
            self.end()
