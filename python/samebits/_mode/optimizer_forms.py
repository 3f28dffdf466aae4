"""Gives the foreach and fused forms of torch.optim's optimisers the bits of the plain ones.

PyTorch writes each form in steps of its own, which round differently. On the CPU a foreach operator
is a loop over its tensors, so nothing is lost by taking the plain steps instead.
"""

import contextlib
import importlib
from typing import Any

import torch
from torch import Tensor, nn

from .kernels import FLOATS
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


def _has_tensor_settings(settings: dict[str, Any]) -> bool:
    """Adam's fused operator takes these as numbers. The plain step computes with their tensors."""
    names = ("beta1", "beta2", "weight_decay", "eps")
    return any(isinstance(settings[name], Tensor) for name in names)


def _fused_adam(fused: Function) -> Function:
    plain = _with_grad_scaler(plain_step("adam"))

    def step(*lists: Tensors, **settings: Any) -> None:
        if _has_tensor_settings(settings):
            plain(*lists, **settings | {"capturable": False})
        else:
            fused(*lists, **settings)

    return step


def _are_ordinary(param: Tensor, *others: Tensor) -> bool:
    return param.dtype in FLOATS and all(
        type(x) in (Tensor, nn.Parameter)
        and (x.is_cpu, x.layout, x.dtype, x.shape)
        == (True, torch.strided, param.dtype, param.shape)
        for x in (param, *others)
    )


def _unfused_adam(fused: Function) -> Function:
    """The fused operator has the same bits and makes one pass, so it takes whatever it can."""
    plain = plain_step("adam")

    def step(*lists: Tensors, **settings: Any) -> None:
        needs_plain = (
            settings["capturable"]
            or settings["differentiable"]
            or torch.is_grad_enabled()
            or _has_tensor_settings(settings)
            or len({*map(id, lists[0])}) < len(lists[0])  # a parameter that is stepped twice
            or not all(map(_are_ordinary, *lists[:4]))
        )
        (plain if needs_plain else fused)(*lists, **settings)

    vars(step)["__prepare_scriptable__"] = lambda: plain  # what TorchScript compiles instead
    return step


def follow_plain_steps(undo: contextlib.ExitStack) -> None:
    """Until `undo` closes."""

    def replace(module_name: str, name: str, step: Function) -> None:
        module = importlib.import_module(f"torch.optim.{module_name}")
        undo.callback(setattr, module, name, getattr(module, name))
        setattr(module, name, step)

    for name in _WITH_FOREACH:
        replace(name, f"_multi_tensor_{name.removeprefix('_')}", plain_step(name))
    fused_adam = importlib.import_module("torch.optim.adam")._fused_adam
    replace("adam", "_fused_adam", _fused_adam(fused_adam))
    for name in ("_single_tensor_adam", "_multi_tensor_adam"):
        replace("adam", name, _unfused_adam(fused_adam))
    # PyTorch's own leaves the momentum uninitialised if GradScaler skips the first step.
    replace("sgd", "_fused_sgd", _with_grad_scaler(plain_step("sgd")))
