"""The places in PyTorch's dispatcher at which operators are caught above their CPU kernels."""

import contextlib
import functools
from collections.abc import Iterator

import torch

from . import arithmetics, batching, forms, hot, norm_derivatives, spreads, visible, wholes
from .registry import REPLACEMENTS, WHOLES, Override, composition_of
from .replacements import einsum, products
from .replacements.linalg import distances, lu
from .stock import Stock

_BEFORE_TRANSFORMS = "FuncTorchDynamicLayerFrontMode"
_BATCHED, _WITHIN_VMAP = "FuncTorchBatched", "FuncTorchVmapMode"
_has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key


def at_autograd() -> Iterator[Override]:
    """These kernels are given the dispatch keys."""
    for short, whole in WHOLES.items():
        kernel = wholes.kernel_of(whole, short, Stock(name := f"aten::{short}"))
        yield name, "AutogradCPU", kernel
        yield name, "CPU", kernel
        yield f"samebits::{short}", "AutogradCPU", kernel
    yield "aten::einsum", "AutocastCPU", einsum.under_autocast


def at_products() -> Iterator[Override]:
    """Where the arithmetic could be lost. These kernels are given the dispatch keys too."""
    for short in arithmetics.MULTIPLY_IN_BACKWARD:
        name, replacement = f"aten::{short}", REPLACEMENTS.get(short)
        on_cpu = forms.functional(replacement.compute, Stock(name)) if replacement else None
        kernel = arithmetics.marking(Stock(name, "AutogradCPU"), on_cpu)
        yield name, "AutogradCPU", hot.above_autograd(short, kernel)
    for key in ("AutogradCPU", "CPU"):
        yield "aten::tensordot", key, products.tensordot


def at_moments() -> Iterator[Override]:
    """Where PyTorch's formulas fail on some rows. These kernels are given the dispatch keys too."""
    for short in ("var", "std", "var_mean", "std_mean"):
        stock = Stock(name := f"aten::{short}.correction", "AutogradCPU")
        yield name, "AutogradCPU", spreads.kernel_of_spread(short, stock)
    for short in ("cov", "corrcoef"):
        for key in ("AutogradCPU", "CPU"):
            yield f"aten::{short}", key, spreads.kernel_of_covariance(short)
    for short in norm_derivatives.NORMS:
        stock = Stock(name := f"aten::{short}", "AutogradCPU")
        yield name, "AutogradCPU", norm_derivatives.kernel_of(short, stock)


def at_matrices() -> Iterator[Override]:
    """Where PyTorch picks a formula by the layout or the size. These are given the keys too."""
    for short in lu.SAVE_THEIR_FACTORS:
        name = f"aten::{short}"
        yield name, "AutogradCPU", lu.given_columns(Stock(name, "AutogradCPU"))
    for key in ("AutogradCPU", "CPU", _BATCHED):
        yield "aten::cdist", key, distances.cdist_without_products


def at_transforms() -> Iterator[Override]:
    """Where torch.func would break an operator up before autograd's kernel is reached."""
    for short, whole in WHOLES.items():
        name = f"aten::{short}"
        yield name, "Functionalize", wholes.unbroken(whole, short)
        if _has_kernel(name, _BEFORE_TRANSFORMS):
            autocast = Stock(name, "AutocastCPU")
            yield name, _BEFORE_TRANSFORMS, wholes.unbroken(whole, short, autocast)


def at_vmap() -> Iterator[Override]:
    for short, whole in WHOLES.items():
        name, operator = f"aten::{short}", getattr(torch.ops.aten, short).default
        yield f"samebits::{short}", _BATCHED, operator
        if short not in batching.HAVE_EXACT_RULES:
            is_composed = functools.partial(visible.takes_composition, whole)
            yield (
                name,
                _BATCHED,
                (rule := batching.kernel_of(operator, whole.composed, is_composed)),
            )
            if _has_kernel(name, _WITHIN_VMAP):
                yield name, _WITHIN_VMAP, rule
        if whole.gradient and not whole.in_steps:
            name = f"samebits::{short}_backward"
            operator = getattr(torch.ops.samebits, f"{short}_backward").default
            yield (
                name,
                _BATCHED,
                batching.kernel_of(operator, Stock(name, _BATCHED), batching.never),
            )
    for short, keeps_its_rule in batching.SPLIT_BY_THEIR_RULES.items():
        name, operator = f"aten::{short}", getattr(torch.ops.aten, short).default
        yield name, _BATCHED, batching.kernel_of(operator, Stock(name, _BATCHED), keeps_its_rule)


def at_decompose(undo: contextlib.ExitStack) -> None:
    """Until `undo` closes. An operator's `decompose` prefers a kernel that Python holds."""
    key = torch.DispatchKey.CompositeImplicitAutograd
    for short, whole in WHOLES.items():
        operator = getattr(torch.ops.aten, short).default
        kernels, earlier = operator.py_kernels, operator.py_kernels.get(key)
        undo.callback(operator._dispatch_cache.clear)
        undo.callback(kernels.update, {key: earlier} if earlier else {})
        undo.callback(kernels.pop, key)
        kernels[key] = wholes.decomposition_of(whole, short, earlier or composition_of(short))
        operator._dispatch_cache.clear()
