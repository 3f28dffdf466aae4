"""How threads share a language model, and how a forked child inherits it."""

import contextlib
import os
import threading
import weakref
from typing import Any

from . import _llm_library as c

# A fork holds this while it waits for the steps in progress, so that no new step starts.
_gate = threading.RLock()
_all_turns: "weakref.WeakSet[Turns]" = weakref.WeakSet()
_paused: list["Turns"] = []


class Turns:
    """One call uses the model at a time. A fork waits only for that call's present step, so the
    child gets an engine that is whole, and drops the sequences of the thread that it lacks."""

    def __init__(self) -> None:
        self._call = threading.RLock()
        self._step = threading.RLock()
        self.sequences: dict[int, Any] = {}  # that the call has submitted and not yet released
        with _gate:
            _all_turns.add(self)

    def call(self) -> contextlib.AbstractContextManager[Any]:
        return self._call

    def step(self) -> contextlib.AbstractContextManager[Any]:
        """Goes around whatever changes the engine or `sequences`, within a call."""
        with _gate:
            return self._step

    def release_all(self) -> None:
        while self.sequences:
            c.release(self.sequences.popitem()[1])

    def _drop_other_threads_call(self) -> None:
        if self._call.acquire(blocking=False):
            self._call.release()
        else:
            self._call = threading.RLock()
            self.release_all()


def _pause() -> None:
    _gate.acquire()
    for turns in list(_all_turns):
        turns._step.acquire()
        _paused.append(turns)


def _resume() -> None:
    while _paused:
        _paused.pop()._step.release()
    _gate.release()


def _resume_in_child() -> None:
    for turns in _paused:
        turns._drop_other_threads_call()
    _resume()


os.register_at_fork(before=_pause, after_in_parent=_resume, after_in_child=_resume_in_child)
