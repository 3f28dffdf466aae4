"""Refuses a model whose state changes in forward.

On one worker, a micro-batch would see the changes of all earlier ones, and on several, only those
of its own worker. No exchange could repair that, short of running the micro-batches in turn.
"""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NoReturn

import torch
from torch import Tensor, nn

from . import agreement
from .rows import unguarded

_ARITHMETIC = [
    f"__{side}{name}__" for name in ("add", "sub", "mul", "truediv", "pow") for side in ("", "r")
]


def _refuse(what: str) -> NoReturn:
    raise ValueError(
        f"{what} changed within micro_batches, so the result would depend on the number of "
        "workers. Embedding(max_norm=), spectral_norm and running statistics do that. Put such a "
        "module in eval() mode, or make the change between loops, on every worker"
    )


def refuse_running_statistics(model: nn.Module) -> None:
    """Before the loop, while the model is still as it was."""
    for name, module in model.named_modules():
        if module.training and getattr(module, "track_running_stats", False):
            raise ValueError(f"the running statistics of {name} would depend on the worker")


def values_in(model: nn.Module) -> dict[str, str]:
    """Version counters would be cheaper, but they miss a change through `data` or NumPy."""
    return agreement.values_of((*model.named_parameters(), *model.named_buffers()))


def _compare(before: dict[str, str], after: dict[str, str]) -> None:
    for name in before | after:
        if before.get(name) != after.get(name):
            _refuse(name)


def check_values(model: nn.Module, before: dict[str, str]) -> None:
    _compare(before, values_in(model))


class OtherBuffers:
    """Those of the modules outside the model, such as a teacher or a loss with a running centre."""

    def __init__(self, found: Iterable[Any], model: nn.Module) -> None:
        modules = (x for x in found if isinstance(x, nn.Module) and x is not model)
        self._before = [(module, self._values_in(module)) for module in modules]

    @staticmethod
    def _values_in(module: nn.Module) -> dict[str, str]:
        """A module that the loop never runs may hold any kind of tensor."""
        return agreement.values_of(
            (name, x)
            for name, x in module.named_buffers(type(module).__name__)
            if type(x) is Tensor and x.is_cpu and x.layout is torch.strided and not x.is_quantized
        )

    def check(self) -> None:
        for module, before in self._before:
            _compare(before, self._values_in(module))


class _WatchedTensor(Tensor):  # type: ignore[misc]
    was_used = False

    @classmethod
    def __torch_function__(
        cls, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        for x in args if function.__name__ != "__get__" else ():
            if isinstance(x, cls):
                x.was_used = True
        with unguarded():
            return function(*args, **kwargs or {})


@functools.cache
def _watched_number(kind: type) -> type:
    """A subclass of int or float that notes its use in arithmetic. A comparison is no use."""

    def noting(name: str) -> Callable[..., Any]:
        def method(self: Any, *others: Any) -> Any:
            self.was_used = True
            return getattr(kind, name)(self, *others)

        return method

    return type(kind.__name__, (kind,), {name: noting(name) for name in _ARITHMETIC})


def _watched(value: Any) -> Any:
    kind: type = type(value)
    return value.as_subclass(_WatchedTensor) if kind is Tensor else _watched_number(kind)(value)


class Attributes:
    """The numbers and tensors that modules keep as plain attributes, such as a count of calls.

    To set one in forward is harmless if it is only a result or a cache. So once a micro-batch has
    set one, the later ones are watched, and refused if they compute with it and set it again.
    """

    def __init__(
        self,
        named_owners: Callable[[], Iterable[tuple[str, Any]]],
        refuse: Callable[[str], NoReturn] = _refuse,
    ) -> None:
        self._named_owners, self._refuse = named_owners, refuse
        self._changed: set[tuple[str, str]] = set()  # the names of a module and of its attribute

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """Around one micro-batch."""
        found = [
            ((path, name), vars(module), value, getattr(value, "_version", 0))
            for path, module in self._named_owners()
            for name, value in vars(module).items()
            if type(value) in (int, float) or (type(value) is Tensor and not value.is_inference())
        ]
        watched = {}
        for key, keeper, value, _ in found:
            if key in self._changed:
                watched[key] = keeper[key[1]] = _watched(value)
        try:
            yield
        finally:
            for key, keeper, value, _ in found:
                if key in watched and keeper.get(key[1]) is watched[key]:
                    keeper[key[1]] = value
        for key, keeper, value, version in found:
            now = keeper.get(key[1])
            if now is value and getattr(value, "_version", 0) == version:
                continue
            self._changed.add(key)
            is_a_new_cache = getattr(now, "shape", ()) != getattr(value, "shape", ())
            if getattr(watched.get(key), "was_used", False) and not is_a_new_cache:
                self._refuse(f"the attribute {'.'.join(key).lstrip('.')}")
