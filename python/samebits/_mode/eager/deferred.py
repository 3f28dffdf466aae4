"""A tensor that is computed when it is first used."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree

from ..registry import Function


class Deferred(Tensor):  # type: ignore[misc]
    """Every function, method and property is that of the plain tensor that `compute` gives."""

    _compute: Callable[[], Tensor] | None
    _value: Tensor

    def __new__(cls, shape: Sequence[int], like: Tensor, compute: Callable[[], Tensor]) -> Any:
        made = Tensor._make_wrapper_subclass(cls, shape, dtype=like.dtype, device=like.device)
        made._compute = compute
        return made

    def _computed(self) -> Tensor:
        if self._compute is not None:
            self._value, self._compute = self._compute(), None
        return self._value

    @classmethod
    def __torch_function__(
        cls, function: Function, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        # A reentrant checkpoint asks this of all that a layer returns, and would then pass the
        # wrapper itself to autograd.
        if function == Tensor.requires_grad.__get__ and torch._C._current_autograd_node():
            return False
        args, kwargs = _pytree.tree_map_only(cls, cls._computed, (args, kwargs or {}))
        return function(*args, **kwargs)

    __torch_dispatch__ = __torch_function__
