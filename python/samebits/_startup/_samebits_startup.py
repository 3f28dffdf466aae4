"""Turns the PyTorch mode on as soon as torch is imported, in a process under `samebits run`.

Python loads this as it starts, so it imports nothing of weight, and NumPy least of all: the program
may yet set the variables that such libraries read once.
"""

import importlib.machinery
import importlib.util
import os
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import Any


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


class _TorchFinder:
    def __init__(self, policy: str) -> None:
        self._policy = policy

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name != "torch":
            return None
        others = (finder for finder in sys.meta_path if not isinstance(finder, _TorchFinder))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec and spec.loader:
            loader: Any = spec.loader
            execute = loader.exec_module

            def execute_and_enable(module: ModuleType) -> None:
                execute(module)
                _enable(self._policy)

            loader.exec_module = execute_and_enable
        return spec


if _wanted := os.environ.get("SAMEBITS_TORCH"):
    if "torch" in sys.modules:
        _enable(_wanted)
    else:
        sys.meta_path.insert(0, _TorchFinder(_wanted))
