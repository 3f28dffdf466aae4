"""Warns of a model that was built while the mode was off, when it is called under the mode."""

import functools
import gc
import itertools
import warnings
import weakref
from typing import Any

from torch import nn
from torch.nn.modules import module as hooks


class BuiltWithoutModeWarning(UserWarning):
    """Stock PyTorch computed a model's initial weights and tables, so they may vary by machine."""


_stale: weakref.WeakValueDictionary[int, nn.Module] = weakref.WeakValueDictionary()
_handles: list[Any] = []
_is_on = False


def _note(module: nn.Module, name: str, value: Any) -> None:
    if not _is_on:
        _stale[id(module)] = module


@functools.cache
def _start_noting() -> None:
    _stale.update(
        (id(found), found) for found in gc.get_objects() if issubclass(type(found), nn.Module)
    )
    hooks.register_module_parameter_registration_hook(_note)
    hooks.register_module_buffer_registration_hook(_note)
    hooks.register_module_module_registration_hook(_note)


def _has_tensors(module: nn.Module) -> bool:
    is_made = "_modules" in vars(module)  # its __init__ may have failed
    return is_made and any(True for _ in itertools.chain(module.parameters(), module.buffers()))


def _check(module: nn.Module, inputs: Any) -> None:
    if id(module) not in _stale:
        return
    for inner in module.modules():
        _stale.pop(id(inner), None)
    _hook()
    if _has_tensors(module):
        warnings.warn(
            f"this {type(module).__name__} was built before the samebits mode was on, so its "
            "random weights and computed tables may differ from machine to machine; turn the "
            "mode on first",
            BuiltWithoutModeWarning,
            stacklevel=5,
        )


def _hook() -> None:
    """A global hook slows every module's call, so it stays only while a warning may be due."""
    is_due = _is_on and any(map(_has_tensors, _stale.values()))
    if is_due and not _handles:
        _handles.append(hooks.register_module_forward_pre_hook(_check))
    while _handles and not is_due:
        _handles.pop().remove()


def switch(on: bool) -> None:
    global _is_on
    _is_on = on
    if on:
        _start_noting()
    _hook()
