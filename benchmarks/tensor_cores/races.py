"""Contenders take turns in shuffled rounds, and only ratios within a round count."""

import dataclasses
import functools
import math
import random
import statistics
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import samebits
from cuda import Queue, Replay

OURS = "samebits"
# Makes a replay of that many calls.
Contender = Callable[[int], Replay]
Timer = Callable[[Sequence[Replay]], list[float]]

_MOST_CALLS = 512
# Several times the largest L2 cache. Calls go round copies of their operands that fill this much.
_COLD_BYTES = 200e6


class Unavailable(RuntimeError):
    """A peer is absent, or does not take the case."""


@dataclasses.dataclass(frozen=True)
class Run:
    device: str
    arithmetic: str | None
    rounds: int
    is_tiny: bool

    @functools.cached_property
    def queue(self) -> Queue:
        return Queue(self.device)

    @property
    def tensor_cores(self) -> str:
        return self.arithmetic or self.queue.native_arithmetic

    def copies_of(self, size: float) -> int:
        return 1 if self.is_tiny else min(math.ceil(_COLD_BYTES / size), 64)

    def normal(self, shapes: Sequence[Sequence[int]], dtype: str) -> list[Any]:
        with samebits.settings(device=self.device):
            return [
                samebits.normal(shape=shape, seed=seed, dtype=dtype)
                for seed, shape in enumerate(shapes)
            ]

    def captured(self, call: Callable[[int], object]) -> Contender:
        """`call` takes its number, and queues its work."""
        return lambda count: self.queue.capture(lambda: [call(at) for at in range(count)])


@dataclasses.dataclass
class Outcome:
    flops: float
    seconds: dict[str, list[float]]  # of a call, in each round
    absent: dict[str, str]  # the reason, for each peer that did not run

    def ratio(self, peer: str) -> float:
        pairs = zip(self.seconds[peer], self.seconds[OURS], strict=True)
        return statistics.median(theirs / ours for theirs, ours in pairs)


def race(
    run: Run, flops: float, contenders: Mapping[str, Contender], timer: Timer, least_calls: int = 1
) -> Outcome:
    """Each turn repeats a call for some milliseconds. The first round only warms up."""
    outcome, replays, counts = Outcome(flops, {}, {}), {}, {}
    for name, contender in contenders.items():
        try:
            replays[name], counts[name] = contender(least_calls), least_calls
        except Unavailable as reason:
            outcome.absent[name] = str(reason)
            continue
        if not run.is_tiny:
            repeats = math.ceil(3e-3 / timer([replays[name]] * 2)[1])
            counts[name] *= min(repeats, _MOST_CALLS // least_calls)
            replays[name] = contender(counts[name])
    shuffler = random.Random(0)
    turns = [
        name for _ in range(run.rounds + 1) for name in shuffler.sample([*replays], len(replays))
    ]
    timed = zip(turns, timer([replays[name] for name in turns]), strict=True)
    for name, seconds in list(timed)[len(replays) :]:
        outcome.seconds.setdefault(name, []).append(seconds / counts[name])
    return outcome


def part_on_cpu(x: Any, indices: Mapping[int, Sequence[int]]) -> Any:
    """The elements at these indices along each of these axes."""
    for axis, taken in indices.items():
        x = samebits.take(x, samebits.to_device(np.array(taken), x.device), axis=axis)
    return samebits.to_device(x, "cpu")


def check_bits(found: Any, on_cpu: Any) -> None:
    if samebits.digest(found) != samebits.digest(on_cpu):
        raise AssertionError("the GPU's result lacks the CPU's bits")


def check_near(peer: str, theirs: Any, ours: Any) -> None:
    """A time says nothing of a peer that was asked for other work."""
    error, size = (
        float(np.asarray(samebits.max(samebits.abs(x)))) for x in (samebits.sub(ours, theirs), ours)
    )
    if not error <= size / 16:
        raise AssertionError(f"{peer} differs by {error:.3g}, where results reach {size:.3g}")
