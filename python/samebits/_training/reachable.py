"""Finds the generators, modules and trainable tensors that the body of a loop could use.

Neither PyTorch nor NumPy says when one of these is used, and watching every operator would slow
them all. So this follows references from the running functions, and the loop then sees which of the
objects have changed. The search is bounded, so that a large data set does not slow a step.
"""

import collections
import functools
import gc
import inspect
import itertools
import os
import site
import sys
import sysconfig
import types
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from torch import Tensor, nn

_MOST_OBJECTS = 20_000  # beyond the attributes of modules
_MOST_ITEMS = 16  # of a list, tuple or set
_MOST_VALUES = 500  # of a dict
_ATOMS = {int, float, bool, str, bytes, type(None), np.ndarray}
_LIBRARIES = tuple(
    folder + os.sep
    for folder in (
        sysconfig.get_path("stdlib"),
        *site.getsitepackages(),
        site.getusersitepackages(),
    )
)
_PACKAGE = __name__.partition(".")[0]
_OF_EVERY_MODULE = {*vars(nn.Module())} - {"_forward_hooks", "_forward_pre_hooks"}


def _is_the_programs(namespace: dict[str, Any]) -> bool:
    """Libraries have generators that no result depends on, such as the one that names files."""
    name, file = str(namespace.get("__name__")), namespace.get("__file__")
    if name == "__main__" or name.partition(".")[0] == _PACKAGE:
        return name == "__main__"
    return isinstance(file, str) and not file.startswith(_LIBRARIES)


def _forget(variables: dict[str, Any], is_kept: bool) -> None:
    """Takes out what reading `f_locals` put in.

    It is also the dict that locals() returns, which a program may keep as its settings. After
    `settings = locals()`, the names that it had then are those before `settings`.
    """
    names = list(variables)
    own_names = (at for at, name in enumerate(names) if variables[name] is variables)
    for name in names[next(own_names, len(names) if is_kept else 0) :]:
        del variables[name]


def _variables() -> Iterator[Any]:
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if _is_the_programs(frame.f_globals):
            variables = frame.f_locals
            yield from [*variables.values(), frame.f_globals]
            # Before Python 3.13 a function's are a copy, which would keep its tensors alive.
            if type(variables) is dict and frame.f_code.co_flags & inspect.CO_OPTIMIZED:
                is_kept = sys.getrefcount(variables) > 3  # the frame's, ours and the argument
                _forget(variables, is_kept)


@functools.cache
def _is_a_class_of_the_program(kind: type) -> bool:
    module = inspect.getmodule(kind)
    return module is not None and _is_the_programs(vars(module))


def _referents(value: Any) -> Iterable[Any]:
    """It runs none of the value's own code, such as a property or a lazy import."""
    kind = type(value)
    if issubclass(kind, dict):
        return list(itertools.islice(dict.values(value), _MOST_VALUES))
    if kind in (list, tuple, set, collections.deque):
        return list(itertools.islice(value, _MOST_ITEMS))
    if kind is types.ModuleType:
        return [vars(value)] if _is_the_programs(vars(value)) else []
    if kind is types.FunctionType:
        namespace = value.__globals__ if _is_the_programs(value.__globals__) else None
        return [value.__closure__, value.__defaults__, value.__kwdefaults__, namespace]
    if issubclass(kind, type):
        return list(vars(value).values()) if _is_a_class_of_the_program(value) else []
    if issubclass(kind, Tensor | types.ModuleType | types.FrameType):
        return []
    return gc.get_referents(value)[:_MOST_VALUES]


def _contents(model: nn.Module, seen: dict[int, Any]) -> Iterator[Any]:
    for module in model.modules():
        seen[id(module)] = module
        yield type(module)
        yield from module._parameters.values()
        yield from (vars(module)[name] for name in vars(module).keys() - _OF_EVERY_MODULE)


def find(kinds: tuple[type, ...], *roots: Any) -> list[Any]:
    """The modules, and the objects of those kinds, near the roots and the program's variables."""
    return near(kinds, *roots, *_variables())


def near(kinds: tuple[type, ...], *roots: Any) -> list[Any]:
    """As `find`, but from the roots alone."""
    seen: dict[int, Any] = {}
    queue, found, budget = collections.deque(roots), [], _MOST_OBJECTS
    while queue:
        value = queue.popleft()
        kind = type(value)
        if kind in _ATOMS or id(value) in seen:
            continue
        seen[id(value)] = value
        if issubclass(kind, kinds):
            found.append(value)
        elif issubclass(kind, nn.Module) and "_modules" in vars(value):
            found.append(value)
            queue.extend(_contents(value, seen))
        elif budget > 0 and not str(kind.__module__).startswith(f"{_PACKAGE}."):
            referents = list(_referents(value))
            budget -= len(referents)
            queue.extend(referents)
    return found
