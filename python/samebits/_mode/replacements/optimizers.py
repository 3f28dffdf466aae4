"""The fused optimisers' operators, which take the steps of the plain ones, and GradScaler's."""

import functools
import importlib
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..kernels import call, float_dtype, require
from ..registry import Declined, Function, replaces

Tensors = list[Tensor]
_without_autograd: Callable[[Function], Function] = torch.no_grad()


@functools.cache
def plain_step(name: str) -> Function:
    """PyTorch's single-tensor step, from the module of torch.optim that has this name.

    The first call for a name comes before the mode puts anything in that step's place.
    """
    module = importlib.import_module(f"torch.optim.{name}")
    step: Function = getattr(module, f"_single_tensor_{name.removeprefix('_')}")
    return step


def unscale_for_step(grads: Tensors, grad_scale: Tensor | None, found_inf: Tensor | None) -> bool:
    """Does what GradScaler does before a plain optimiser's step, and says whether to take it."""
    if found_inf is not None and found_inf.item():
        return False
    if grad_scale is not None:
        inverse = grad_scale.double().reciprocal().float().item()
        for grad in grads:
            grad.mul_(inverse)
    return True


@replaces("_amp_foreach_non_finite_check_and_unscale_")
def check_and_unscale(grads: Tensors, found_inf: Tensor, inv_scale: Tensor) -> None:
    for number in (found_inf, inv_scale):
        require(number.numel() == 1 and number.dtype is torch.float32, "single f32 numbers")
    for grad in grads:
        float_dtype(grad)
    inverse = inv_scale.item()
    for grad in grads:
        if grad.numel() and not grad.abs().amax().isfinite():
            found_inf.fill_(1)
        if inverse != 1:
            grad.mul_(inverse)


def _check(params: Tensors, *others: Tensors) -> None:
    """Raises, since PyTorch's kernels would read past the end of a smaller tensor."""
    for tensors in others:
        if [(x.shape, x.dtype) for x in tensors] != [(x.shape, x.dtype) for x in params]:
            raise RuntimeError(
                "a fused optimiser needs a gradient and a state of each parameter's shape and dtype"
            )
    for param in params:
        float_dtype(param)


def _before_counting(steps: Tensors) -> Tensors:
    """A fused operator is given steps that count this one. A plain step does its own counting."""
    return [step - 1 for step in steps]


def _adam_coefficients(step: float, is_decoupled: bool, settings: dict[str, Any]) -> Any:
    """Those of the operator adam_step, by the formulas of PyTorch's plain step."""
    lr, decay, beta1, beta2 = (settings[name] for name in ("lr", "weight_decay", "beta1", "beta2"))
    lr = lr.reshape(()) if isinstance(lr, Tensor) else lr
    shrink, decay = (1 - lr * decay, 0) if is_decoupled and decay else (1, decay)
    correction, step_size = (1 - beta2**step) ** 0.5, lr / (1 - beta1**step)
    numbers = (shrink, decay, 1 - beta1, beta2, 1 - beta2, correction, settings["eps"], -step_size)
    return np.array([float(number) for number in numbers])


def _step_in_one_pass(tensors: tuple[Tensor, ...], coefficients: Any, maximize: bool) -> bool:
    """False, with nothing written, if the operator rejects the tensors, as when they overlap."""
    param, _, mean, square = tensors
    outs = itertools.cycle((param, mean, square))
    try:
        call("adam_step", (*tensors, coefficients), lambda *_: next(outs), maximize=maximize)
    except Declined:
        return False
    torch.autograd.graph.increment_version((param, mean, square))
    return True


def _adam(name: str, is_decoupled: bool) -> None:
    @replaces(name, f"{name}.tensor_lr")
    @_without_autograd
    def compute(
        params: Tensors,
        grads: Tensors,
        means: Tensors,
        squares: Tensors,
        largest_squares: Tensors,
        steps: Tensors,
        *,
        grad_scale: Tensor | None = None,
        found_inf: Tensor | None = None,
        **settings: Any,
    ) -> None:
        _check(params, grads, means, squares, *[largest_squares] * settings["amsgrad"])
        if not unscale_for_step(grads, grad_scale, found_inf):
            return
        coefficients = functools.cache(lambda n: _adam_coefficients(n, is_decoupled, settings))
        for at, tensors in enumerate(zip(params, grads, means, squares, strict=True)):
            # Beside a parameter that has no axis, a learning rate in f64 promotes the plain steps.
            may_promote = isinstance(settings["lr"], Tensor) and not params[at].dim()
            if (
                settings["amsgrad"]
                or may_promote
                or not _step_in_one_pass(
                    tensors, coefficients(steps[at].item()), settings["maximize"]
                )
            ):
                plain_step("adam")(
                    *([x] for x in tensors), largest_squares[at : at + 1],
                    _before_counting([steps[at]]), None, None,
                    has_complex=False, capturable=False, differentiable=False,
                    decoupled_weight_decay=is_decoupled, **settings,
                )  # fmt: skip


_adam("_fused_adam_", is_decoupled=False)
_adam("_fused_adamw_", is_decoupled=True)


@replaces("_fused_sgd_", "_fused_sgd_.tensor_lr")
@_without_autograd
def sgd(
    params: Tensors,
    grads: Tensors,
    momenta: Tensors,
    *,
    is_first_step: bool,
    grad_scale: Tensor | None = None,
    found_inf: Tensor | None = None,
    **settings: Any,
) -> None:
    _check(params, grads, *[momenta] * bool(settings["momentum"]))
    if unscale_for_step(grads, grad_scale, found_inf):
        found: list[Any] = [None] * len(momenta) if is_first_step else momenta
        plain_step("sgd")(params, grads, found, None, None, has_sparse_grad=False, **settings)
        if is_first_step and settings["momentum"]:
            torch._foreach_copy_(momenta, found)


@replaces("_fused_adagrad_", "_fused_adagrad_.tensor_lr")
@_without_autograd
def adagrad(
    params: Tensors,
    grads: Tensors,
    sums: Tensors,
    steps: Tensors,
    *,
    grad_scale: Tensor | None = None,
    found_inf: Tensor | None = None,
    **settings: Any,
) -> None:
    _check(params, grads, sums)
    if unscale_for_step(grads, grad_scale, found_inf):
        plain_step("adagrad")(
            params, grads, sums, _before_counting(steps), None, None,
            has_sparse_grad=False, differentiable=False, has_complex=False, **settings,
        )  # fmt: skip
