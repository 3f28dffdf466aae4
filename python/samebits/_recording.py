"""Profiles, dumps, and the ranges that name the work in them."""

import contextlib
import json
import os
import subprocess
from collections.abc import Callable, Iterator
from ctypes import c_char_p, c_int
from pathlib import Path
from typing import Any

from ._command import BINARY
from ._library import c_text, checked, function

PROFILE, DUMP = 1, 2
_LEVELS = ("l0", "l1", "l2")

recordings = function("sb_recordings", c_int)
push_range = function("sb_range_push", c_int, c_char_p)
pop_range = function("sb_range_pop", c_int)
_checked_push = checked("sb_range_push", c_char_p)
_start_profile = checked("sb_prof_start", c_char_p, c_int)
_stop_profile = checked("sb_prof_stop")
_start_dump = checked("sb_dump_start", c_char_p, c_char_p)
_stop_dump = checked("sb_dump_stop")

# Called after a recording has started or stopped.
listeners: list[Callable[[], None]] = []


def _ask_command(*words: str | os.PathLike[str]) -> dict[str, Any]:
    done = subprocess.run([BINARY, *words], capture_output=True, text=True, check=False)
    if not done.stdout:
        raise ValueError(done.stderr.removeprefix("samebits: ").strip())
    answer: dict[str, Any] = json.loads(done.stdout)
    return answer


class Profile:
    def __init__(self, directory: Path) -> None:
        self.directory = directory

    def export(self) -> dict[str, Any]:
        """Writes profile.html and the other files there, and returns the summary."""
        return _ask_command("prof", "--json", "--export", self.directory)


@contextlib.contextmanager
def _recording(stop: Callable[[], None]) -> Iterator[None]:
    try:
        for listener in listeners:
            listener()
        yield
    finally:
        stop()
        for listener in listeners:
            listener()


@contextlib.contextmanager
def profile(directory: str | os.PathLike[str], level: str = "l1") -> Iterator[Profile]:
    """Records every thread's tasks in `directory`, within a `with` block."""
    if level not in _LEVELS:
        raise ValueError(f"level is {level!r}, but must be l0, l1 or l2")
    _start_profile(c_text(os.fsencode(directory)), _LEVELS.index(level))
    with _recording(_stop_profile):
        yield Profile(Path(directory).absolute())


@contextlib.contextmanager
def dump(directory: str | os.PathLike[str], tensors: str | None = None) -> Iterator[None]:
    """Records a digest of every operand, for `diff`, within a `with` block.

    `tensors` chooses the calls whose tensors are saved too, as in "softmax,17,40-45" or "all".
    """
    _start_dump(c_text(os.fsencode(directory)), None if tensors is None else c_text(tensors))
    with _recording(_stop_dump):
        yield


def diff(a: str | os.PathLike[str], b: str | os.PathLike[str]) -> dict[str, Any]:
    """What `samebits diff --json` says of two dumps, or two profiles."""
    return _ask_command("diff", "--json", "--", a, b)


@contextlib.contextmanager
def named(name: str) -> Iterator[None]:
    """A range: names the work that this thread launches within a `with` block."""
    text = c_text(name)
    try:
        _checked_push(text)
        yield
    finally:
        pop_range()
