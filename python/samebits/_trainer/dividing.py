"""Divides work that gives no gradient among the workers: evaluation, generation and scoring."""

from collections.abc import Callable, Sequence
from typing import Any

from .._training import agreement, randomness, reachable, sums, workers
from .one_process import alone
from .outcomes import Outcome, Recorder


class Divider:
    """Item i is worker i % W's, and its random numbers come from the key and its place."""

    def __init__(self, trainer: Any, key: str) -> None:
        self._trainer, self._key = trainer, key
        self._recorder = Recorder(trainer)
        self._generators = reachable.find(randomness.GENERATORS, vars(trainer))
        self._done = 0  # the items of earlier calls

    def outcomes(self, work: Callable[[Any], Any], items: Sequence[Any]) -> list[Outcome]:
        """Every worker must ask, with the same items, and each gets the outcomes of all."""
        if workers.count() > 1:
            workers.agree({"the contents of the batch": agreement.digest_of(items)})
        places, own = range(workers.number(), len(items), workers.count()), []
        generators = randomness.OwnGenerators(self._generators)
        with workers.together(), workers.looping():
            for place in places:
                with randomness.keyed(f"{self._key} {self._done + place}"):
                    own.append(self._recorder.run(work, items[place]))
            generators.check()
        self._done += len(items)
        return sums.gather(own)

    def results(self, work: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        return [outcome.apply(self._trainer) for outcome in self.outcomes(work, items)]

    def on_the_first_worker(self, work: Callable[[], Any]) -> Any:
        """Gives every worker the result. The work may keep a state, since it never moves."""
        is_first, result = workers.number() == 0, None
        with workers.together(), workers.looping(), randomness.keyed(f"{self._key} {self._done}"):
            if is_first:
                with alone(self._trainer):
                    result = work()
        self._done += 1
        return workers.share(result)[0]
