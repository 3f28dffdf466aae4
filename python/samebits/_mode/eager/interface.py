"""The hook into transformers' attention interface."""

import contextlib
import functools
import importlib
import inspect
import sys
from collections.abc import Sequence
from typing import Any

import torch
from torch import DispatchKey, Tensor

from ..._startup._samebits_startup import after_import
from .. import derivatives, visible
from ..registry import Function
from . import fused, tracing
from .deferred import Deferred

_HOME = "transformers.modeling_utils"
_HOOKS_HOME = "transformers.utils.output_capturing"


@functools.cache
def _returns_weights_by_hand(module_name: str) -> bool:
    """Whether the layers above a model's attention decide if they pass its weights on.

    The attention function is then not told. The other models collect the weights with hooks.
    """
    classes = [x for x in vars(sys.modules[module_name]).values() if isinstance(x, type)]
    forwards = [vars(x).get("forward") for x in classes if x.__module__ == module_name]
    codes = [inspect.unwrap(x).__code__ for x in forwards if inspect.isfunction(x)]
    return any(
        "output_attentions" in code.co_varnames and "get_interface" not in code.co_names
        for code in codes
    )


def _are_weights_collected() -> bool:
    """By transformers' hooks. They are idle while a checkpoint computes a layer again, and the
    layer must then take the steps that it first took, so within a checkpoint they do not count."""
    collector = getattr(sys.modules.get(_HOOKS_HOME), "_active_collector", None)
    wanted = collector and collector.get()
    if not wanted or not any("attention" in name for name in wanted):
        return False
    return torch._C._autograd._top_saved_tensors_default_hooks(True) is None


def _are_weights_asked_for(eager: Function, module: object, kwargs: dict[str, Any]) -> bool:
    return bool(
        kwargs.get("output_attentions")
        or getattr(getattr(module, "config", None), "output_attentions", False)
        or _returns_weights_by_hand(eager.__module__)
        or _are_weights_collected()
    )


def _versions(attention: fused.Attention) -> list[int]:
    tensors = (attention.q, attention.k, attention.sinks, *attention.biases)
    return [x._version for x in tensors if x is not None and not x.is_inference()]


def _weights_for_later(attention: fused.Attention, output: Tensor) -> Tensor:
    """Eager attention always returns its weights, but they are seldom used."""
    with_gradients, versions = torch.is_grad_enabled(), _versions(attention)
    dtype = output.dtype

    def compute() -> Tensor:
        if _versions(attention) != versions:
            raise RuntimeError(
                "the operands of these attention weights have changed since the forward pass; "
                "pass output_attentions=True, so that they are computed at once"
            )
        switch = importlib.import_module("..switch", __package__)  # it imports this module
        with contextlib.ExitStack() as stack, torch.set_grad_enabled(with_gradients):
            if not switch.is_enabled():
                switch.add(request := switch.Request("strict"))
                stack.callback(switch.withdraw, request)
            return fused.weights_by_steps(attention).to(dtype)

    batch, queries, heads, _ = output.shape
    return Deferred((batch, heads, queries, attention.k.shape[-2]), output, compute)


def _can_take(found: tracing.Trace) -> bool:
    """A tracer's tensors have no values, and a subclass does not know our capped operator."""
    q, k, _, softcap, biases, sinks = found.attention
    tensors: Sequence[Tensor] = (q, k, found.v, *biases, *(() if sinks is None else (sinks,)))
    if not visible.has_values(tensors):
        return False
    is_capped = softcap or sinks is not None
    return not is_capped or not any(
        torch._C._dispatch_keys(x).has(DispatchKey.Python) for x in tensors
    )


def _attend(
    eager: Function,
    /,
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    *args: Any,
    **kwargs: Any,
) -> Any:
    """Stands in for a model's own function, `eager`."""
    own_steps = functools.partial(eager, module, query, key, value, *args, **kwargs)
    found = tracing.trace(eager, module, (query, key, value), args, kwargs)
    if found is None or not _can_take(found):
        return own_steps()
    if _are_weights_asked_for(eager, module, kwargs):
        # The gradient goes through the weights, since a caller may ask for theirs.
        own_output, weights = own_steps()
        output = fused.attend(*derivatives.detached((found.attention, found.v))).transpose(1, 2)
        return derivatives.with_value(own_output, output.contiguous()), weights
    output = fused.attend(found.attention, found.v).transpose(1, 2).contiguous()
    # A hook may keep the weights while `generate` goes on to overwrite a static cache.
    if not torch.is_grad_enabled() and getattr(module, "_forward_hooks", None):
        return output, own_steps()[1]
    return output, _weights_for_later(found.weights, output)


def _is_of_transformers(function: object) -> bool:
    """A function from elsewhere may keep what it is given, so it must not get stand-ins."""
    return inspect.isfunction(function) and str(function.__globals__.get("__name__")).startswith(
        "transformers.models."
    )


def _wrap_lookup(undo: contextlib.ExitStack, interface: Any) -> None:
    """A function that was registered as "eager" would not learn which model's it replaces. Only
    the lookup is given that, as its default."""
    stock = vars(interface).get("get_interface")
    if stock is None:  # before transformers 5, a model calls its own function directly
        return

    @functools.wraps(stock)
    def get_interface(self: Any, attn_implementation: str | None, default: Function) -> Any:
        found = stock(self, attn_implementation, default)
        if found is default and _is_of_transformers(found):
            return functools.partial(_attend, found)
        return found

    undo.callback(setattr, interface, "get_interface", stock)
    interface.get_interface = get_interface


def take_over(undo: contextlib.ExitStack) -> None:
    """Until `undo` closes. transformers may be imported at any time, or never."""

    def try_again(*_: Any) -> None:
        if not wrapped and hasattr(sys.modules.get(_HOME), "AttentionInterface"):
            wrapped.append(True)
            _wrap_lookup(undo, sys.modules[_HOME].AttentionInterface)

    def begin() -> None:
        try_again()
        # Under `samebits run`, the mode starts within `import torch`, which may be within the
        # import of that very module. No model exists then, so the first one is early enough.
        if not wrapped:
            undo.enter_context(
                torch.nn.modules.module.register_module_module_registration_hook(try_again)
            )

    wrapped: list[bool] = []
    undo.callback(after_import(_HOME, begin))
