"""Turns the mode on and off. It belongs to the process, and the latest request decides its form."""

import atexit
import contextlib
import dataclasses
import sys
import threading
from typing import Literal

import torch

from .. import _recording, _settings
from . import arithmetics, children, compiler, guard, optimizer_forms, ranges, stale, subnormals
from .eager import interface
from .overrides import Overrides

Policy = Literal["strict", "lenient", "record"]


@dataclasses.dataclass(eq=False)
class Request:
    policy: Policy
    level: int | None = None


_requests: list[Request] = []
_lock = threading.RLock()
_overrides = contextlib.ExitStack()
_installed: Literal["replacements", "recorder"] | None = None
_earlier_level: dict[int, int] = {}


def is_enabled() -> bool:
    return _installed == "replacements"


def _close_fused_paths(undo: contextlib.ExitStack) -> None:
    """They would compute outside the dispatcher, or in operators that the mode refuses."""
    switches = (
        (torch.backends.mha.get_fastpath_enabled, torch.backends.mha.set_fastpath_enabled),
        (torch._C._get_mkldnn_enabled, torch._C._set_mkldnn_enabled),
        (torch._C._jit_can_fuse_on_cpu, torch._C._jit_override_can_fuse_on_cpu),
    )
    for get, change in switches:
        undo.callback(change, get())
        change(False)


def _follow_recordings() -> None:
    ranges.switch(bool(_installed and _recording.recordings()))


def _follow_requests() -> None:
    global _installed, _earlier_level
    policy = _requests[-1].policy if _requests else None
    levels = [request.level for request in _requests if request.level is not None]
    _settings.restore(_settings.PROCESS, _earlier_level)
    _earlier_level = _settings.change(_settings.PROCESS, level=levels[-1] if levels else None)
    guard.is_strict = policy != "lenient"
    if (wanted := policy and ("recorder" if policy == "record" else "replacements")) != _installed:
        _overrides.close()
        _installed = None
        if wanted:
            _overrides.callback(Overrides(record_only=wanted == "recorder").remove)
        if wanted == "replacements":
            _close_fused_paths(_overrides)
            arithmetics.follow_in_backward(_overrides)
            compiler.force_eager(_overrides)
            interface.take_over(_overrides)
            optimizer_forms.follow_plain_steps(_overrides)
            subnormals.refuse_flushing(_overrides)
        _installed = wanted
    stale.switch(is_enabled())
    _follow_recordings()


def add(request: Request) -> None:
    if request.level is not None:
        _settings.parse("level", request.level)
    with _lock:
        _requests.append(request)
        _follow_requests()
        _inheritance.pass_on()
        _settings.pass_arithmetic_to_pools()
        try:
            if is_enabled():
                subnormals.refuse_if_flushing()
        except guard.NotReproducibleError:
            withdraw(request)
            raise


def withdraw(request: Request | None = None) -> None:
    """That one, or all."""
    with _lock:
        _requests[:] = [other for other in _requests if request not in (other, None)]
        _follow_requests()


def _describe() -> tuple[object, ...]:
    """The arithmetic, unless the environment gives it, and then the requests."""
    return (_settings.chosen_arithmetic(), *_requests)


def _resume(arithmetic: str | None, *requests: Request) -> children.Inheritance:
    _settings.configure(arithmetic=arithmetic)
    for request in requests:
        add(request)
    return _inheritance


_inheritance = children.Inheritance(_describe, _resume)


def _print_report() -> None:
    if guard.ran_stock:
        print("samebits: these ran on PyTorch's kernels, so their bits may vary:", file=sys.stderr)
    for name, count in guard.ran_stock.most_common():
        print(f"{count:>10}  {name}", file=sys.stderr)


def enable_for_run(policy: Policy) -> None:
    if policy not in ("strict", "lenient", "record"):
        raise ValueError(f"SAMEBITS_TORCH is {policy!r}, but must be strict, lenient or record")
    atexit.register(_print_report)
    add(Request(policy))


_inheritance.pass_on()
_recording.listeners.append(_follow_recordings)
