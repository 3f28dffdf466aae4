"""Times contenders in alternating rounds, so that a noisy machine treats them all alike."""

import math
import random
import threading
import time
from collections.abc import Callable
from itertools import repeat
from pathlib import Path

from model import BenchmarkError

# Makes a call that many times and returns the seconds that they took together.
Timer = Callable[[int], float]

SAMPLE_SECONDS = 0.005
# Beside a call this long, waking threads and refilling caches cost too little to show.
NO_WARM_UP_SECONDS = 0.05
IDLE_TIMEOUT_SECONDS = 5.0


def looped(call: Callable[[], object]) -> Timer:
    def timer(repeats: int) -> float:
        start = time.perf_counter()
        for _ in repeat(None, repeats):
            call()
        return time.perf_counter() - start

    return timer


def is_running(task: Path) -> bool:
    try:
        return (task / "stat").read_text().rpartition(")")[2].split()[0] == "R"
    except OSError:  # the thread has ended
        return False


def wait_until_idle() -> None:
    """A pool spins for a while after its last call, on cores that the next contender needs."""
    own = str(threading.get_native_id())
    deadline = time.monotonic() + IDLE_TIMEOUT_SECONDS
    while any(task.name != own and is_running(task) for task in Path("/proc/self/task").iterdir()):
        if time.monotonic() > deadline:
            raise BenchmarkError("a contender's threads never go idle")
        time.sleep(0.001)


def calibrate(timer: Timer) -> tuple[int, int]:
    """Returns the number of calls in a warm-up and in a sample."""
    wait_until_idle()
    repeats = 1
    while True:
        # The clock, since a ceiling's timer scales its answer to the case.
        start = time.perf_counter()
        timer(repeats)
        seconds = time.perf_counter() - start
        if seconds >= NO_WARM_UP_SECONDS and repeats == 1:
            return 0, 1
        if seconds >= SAMPLE_SECONDS:
            return math.ceil(repeats / 2), repeats
        repeats = math.ceil(repeats * min(10, 1.2 * SAMPLE_SECONDS / seconds))


def race(timers: dict[str, Timer], rounds: int) -> dict[str, list[float]]:
    """Returns each timer's seconds a call in each round."""
    counts = {name: calibrate(timer) for name, timer in timers.items()}
    samples: dict[str, list[float]] = {name: [] for name in timers}
    order = list(timers)
    shuffler = random.Random(0)
    for _ in range(rounds):
        shuffler.shuffle(order)  # a contender's speed can depend on which one ran before it
        for name in order:
            warm_up, repeats = counts[name]
            wait_until_idle()
            if warm_up:
                timers[name](warm_up)
            samples[name].append(timers[name](repeats) / repeats)
    return samples
