"""Turns the PyTorch mode on as soon as torch is imported, in a process under `samebits run`.

It also seeds the global generators, for a script that draws before it seeds them, or never does.

Python loads this as it starts, so it imports nothing of weight, and NumPy least of all: the program
may yet set the variables that such libraries read once. It also loads in a Python that is too old
for the package, which then fails only if it imports torch.
"""

from __future__ import annotations

import functools
import importlib.machinery
import importlib.util
import operator
import os
import sys
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

_LAUNCHERS = ("accelerate", "accelerate-launch", "accelerate.commands.launch", "conda", "hatch",
              "pdm", "pipenv", "poetry", "trl")  # fmt: skip
# torch.manual_seed is left to the program, so that samebits.transformers can tell if it was called.
_SEEDERS = {"random": "seed", "numpy.random": "seed", "torch": "default_generator.manual_seed"}


def _enable(policy: str) -> None:
    # A Python that lacks the package borrows the one that the command came from.
    package = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    if "samebits" not in sys.modules and not importlib.util.find_spec("samebits"):
        spec = importlib.util.spec_from_file_location("samebits", f"{package}/__init__.py")
        assert spec and spec.loader
        sys.modules["samebits"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules["samebits"])
    # Not through samebits.torch, whose own import may be what is importing torch.
    importlib.import_module("samebits._mode.switch").enable_for_run(policy)


class _Watcher:
    def __init__(self, name: str, action: Callable[[], None]) -> None:
        self._name, self._action = name, action

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name != self._name:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in later)), None)
        if spec and spec.loader:
            loader: Any = spec.loader
            execute = loader.exec_module

            def execute_and_act(module: ModuleType) -> None:
                execute(module)
                self._action()

            loader.exec_module = execute_and_act
        return spec


def after_import(name: str, action: Callable[[], None]) -> Callable[[], None]:
    """Acts once that module is there, which may be now. Returns what ends the wait."""
    if name in sys.modules:
        action()
        return lambda: None
    watcher = _Watcher(name, action)
    sys.meta_path.insert(0, watcher)
    return lambda: sys.meta_path.remove(watcher)


def _is_launcher() -> bool:
    """Whether this is a command that only starts the user's script, as another program."""
    words = getattr(sys, "orig_argv", [])[1:3]
    program = words[-1] if words[:1] == ["-m"] else os.path.basename("".join(words[:1]))
    return program in _LAUNCHERS


def _seed_generators() -> None:
    """Seeds each as it is imported, with the rank that torchrun gave the process, or with 0.

    Other processes that a script starts are left to chance. A pool of workers would otherwise all
    draw the same numbers.
    """
    rank, process = os.environ.get("RANK", ""), os.getpid()
    if os.environ.get("SAMEBITS_SEEDED") == f"rank {rank}" or _is_launcher():
        return
    os.environ["SAMEBITS_SEEDED"] = f"rank {rank}"

    def seed(module: str, function: str) -> None:
        if os.getpid() == process:
            operator.attrgetter(function)(sys.modules[module])(int(rank) if rank.isdecimal() else 0)

    for module, function in _SEEDERS.items():
        after_import(module, functools.partial(seed, module, function))


@functools.lru_cache(maxsize=1)
def start() -> None:
    if policy := os.environ.get("SAMEBITS_TORCH"):
        after_import("torch", lambda: _enable(policy))
        _seed_generators()
