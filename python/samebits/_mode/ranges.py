"""Names a recording's ranges after the modules that are running."""

import threading
from typing import Any

from torch import nn
from torch.nn.modules import module as hooks

from .._recording import pop_range, push_range


class _Running(threading.local):
    def __init__(self) -> None:
        self.modules: list[tuple[nn.Module, str]] = []  # each with its full name
        self.names: dict[int, str] = {}  # within the outermost


_running = _Running()
_handles: list[Any] = []


def _enter(module: nn.Module, inputs: Any) -> None:
    if not _running.modules:
        _running.names = {id(inner): name for name, inner in module.named_modules()}
    name = _running.names.get(id(module), "")
    outer = _running.modules[-1][1] if _running.modules else ""
    _running.modules.append((module, name))
    push_range((name.removeprefix(f"{outer}.") or type(module).__name__).encode())


def _leave(module: nn.Module, inputs: Any, output: Any) -> None:
    if _running.modules and _running.modules[-1][0] is module:
        _running.modules.pop()
        pop_range()


def switch(on: bool) -> None:
    """The hooks slow every module's call, so they are there only while something records."""
    if on and not _handles:
        _handles.append(hooks.register_module_forward_pre_hook(_enter))
        _handles.append(hooks.register_module_forward_hook(_leave, always_call=True))
    while _handles and not on:
        _handles.pop().remove()
