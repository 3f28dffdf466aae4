"""What the work on one micro-batch returns and logs, so that every worker can take it on."""

import collections
import copy
import dataclasses
from collections.abc import Callable
from typing import Any, NoReturn

from .._training.mutation import Attributes
from .one_process import alone, replaced

# TRL's trainers append to these nested dicts of lists, and read them when they log.
_RECORDS = ("_metrics", "_logs")
# TRL's trainers add to these in every micro-batch.
TOKENS = "_total_train_tokens"
_COUNTERS = (TOKENS, "_step", "_current_train_step_time")


def _emptied(records: Any) -> Any:
    empty = copy.copy(records)
    empty.clear()
    if type(records) is dict:
        empty.update({key: _emptied(inner) for key, inner in records.items()})
    return empty


def _plain(records: Any) -> Any:
    """Without the factories of defaultdicts, which cannot be sent."""
    if isinstance(records, dict):
        return {key: _plain(inner) for key, inner in records.items()}
    return list(records)


def _extend(records: Any, more: Any) -> None:
    if not isinstance(more, dict):
        records.extend(more)
        return
    for key, inner in more.items():
        if key == "num_tokens":  # TRL keeps only the latest of this running total.
            records[key] = inner
        elif key in records or isinstance(records, collections.defaultdict):
            _extend(records[key], inner)
        else:
            records[key] = inner


@dataclasses.dataclass
class Outcome:
    result: Any
    calls_of_log: list[tuple[tuple[Any, ...], dict[str, Any]]]
    records: dict[str, Any]
    tokens: int

    def apply(self, trainer: Any) -> Any:
        """Leaves the trainer as if it had done the work itself, and returns the result."""
        for name, more in self.records.items():
            _extend(getattr(trainer, name), more)
        if self.tokens:
            setattr(trainer, TOKENS, getattr(trainer, TOKENS) + self.tokens)
            trainer._metrics["train"]["num_tokens"] = [getattr(trainer, TOKENS)]
        for args, options in self.calls_of_log:
            trainer.log(*args, **options)
        return self.result


def _refuse_attribute(what: str) -> NoReturn:
    raise ValueError(
        f"{what} is carried from one micro-batch to the next, so it would depend on the number of "
        "workers. Count with self.state.global_step, and report values with self.log"
    )


class Recorder:
    """Runs the work on a micro-batch, and keeps its effects off the trainer."""

    def __init__(self, trainer: Any) -> None:
        self._trainer = trainer
        self._attributes = Attributes(lambda: [("trainer", trainer)], _refuse_attribute)
        self._is_of_trl = any(kind.__module__.startswith("trl.") for kind in type(trainer).__mro__)

    def run(self, work: Callable[..., Any], *inputs: Any) -> Outcome:
        trainer, calls_of_log = self._trainer, []
        own = vars(trainer) if self._is_of_trl else {}
        records = {name: _emptied(own[name]) for name in _RECORDS if name in own}
        counters = {name: own[name] for name in _COUNTERS if name in own}

        def log(*args: Any, **options: Any) -> None:
            calls_of_log.append((tuple(map(copy.copy, args)), options))

        with (
            self._attributes.watching(),
            replaced(trainer, log=log, **records, **counters),
            alone(trainer),
        ):
            result = work(*inputs)
            tokens = own.get(TOKENS, 0) - counters.get(TOKENS, 0)
        return Outcome(result, calls_of_log, _plain(records), tokens)
