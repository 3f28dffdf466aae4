"""Gives the foreach and fused forms of torch.optim's optimisers the bits of the plain ones.

PyTorch writes each form in steps of its own, which round differently. On the CPU a foreach operator
is a loop over its tensors, so nothing is lost by taking the plain steps instead.
"""

import contextlib
import importlib
from typing import Any

from torch import Tensor

from .registry import Function
from .replacements.optimizers import Tensors, plain_step, unscale_for_step

_WITH_FOREACH = ("_adafactor", "adadelta", "adagrad", "adam", "adamax", "asgd", "nadam", "radam",
                 "rmsprop", "rprop", "sgd")  # fmt: skip


def _with_grad_scaler(plain: Function) -> Function:
    def step(
        params: Tensors,
        grads: Tensors,
        *state: Any,
        grad_scale: Tensor | None,
        found_inf: Tensor | None,
        **settings: Any,
    ) -> None:
        if unscale_for_step(grads, grad_scale, found_inf):
            plain(params, grads, *state, grad_scale=None, found_inf=None, **settings)

    return step


def _fused_adam(fused: Function) -> Function:
    """The operator takes these settings as numbers. The plain step computes with their tensors."""
    plain = _with_grad_scaler(plain_step("adam"))

    def step(*tensors: Tensors, **settings: Any) -> None:
        names = ("beta1", "beta2", "weight_decay", "eps")
        if any(isinstance(settings[name], Tensor) for name in names):
            plain(*tensors, **settings | {"capturable": False})
        else:
            fused(*tensors, **settings)

    return step


def follow_plain_steps(undo: contextlib.ExitStack) -> None:
    """Until `undo` closes."""

    def replace(module_name: str, name: str, make: Function) -> None:
        module = importlib.import_module(f"torch.optim.{module_name}")
        undo.callback(setattr, module, name, stock := getattr(module, name))
        setattr(module, name, make(stock))

    for name in _WITH_FOREACH:
        replace(name, f"_multi_tensor_{name.removeprefix('_')}", lambda _, n=name: plain_step(n))
    replace("adam", "_fused_adam", _fused_adam)
    # PyTorch's own leaves the momentum uninitialised if GradScaler skips the first step.
    replace("sgd", "_fused_sgd", lambda _: _with_grad_scaler(plain_step("sgd")))
