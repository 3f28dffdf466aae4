"""Layer and RMS norms."""

import functools
from collections.abc import Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor

from ..kernels import FLOATS, call, float_dtype, require, usual, working_dtype
from ..registry import replaces, takes_whole
from . import gradients
from .moments import moments

Maybe: TypeAlias = Tensor | None


def _normalize(name: str, x: Tensor, shape: Sequence[int], eps: float, *affine: Maybe) -> Tensor:
    float_dtype(x)
    shape, given = tuple(shape), [part for part in affine if part is not None]
    require(shape and x.shape[-len(shape) :] == shape, "the normalized shape to end the input's")
    for part in given:
        require(part.shape == shape and part.dtype in FLOATS, "weights of the normalized shape")
    if given and affine[0] is None:
        given.insert(0, x.new_ones(()))
    return call(name, (x, *given), usual, axis=tuple(range(-len(shape), 0)), eps=eps)


def _layer_norm_gradient(
    grad: Tensor,
    needed: Sequence[bool],
    x: Tensor,
    shape: Sequence[int],
    weight: Maybe = None,
    bias: Maybe = None,
    eps: float = 1e-5,
    *_: bool,
) -> Any:
    return gradients.of_norm("layer_norm", grad, needed, x, len(shape), eps, weight, bias)


def _has_negative_eps(position: int, *args: Any, **_: Any) -> bool:
    """The library's operators take none, but PyTorch's steps do."""
    return len(args) > position and (args[position] or 0) < 0


@takes_whole(
    "layer_norm", is_composed=functools.partial(_has_negative_eps, 4), gradient=_layer_norm_gradient
)
def layer_norm(
    x: Tensor,
    shape: Sequence[int],
    weight: Maybe = None,
    bias: Maybe = None,
    eps: float = 1e-5,
    cudnn_enable: bool = True,
) -> Tensor:
    return _normalize("layer_norm", x, shape, eps, weight, bias)


def statistics_dtype(x: Tensor, *parameters: Maybe) -> torch.dtype:
    return next((given for given in parameters if given is not None), x).dtype


@replaces("native_layer_norm")
def layer_norm_with_statistics(
    x: Tensor, shape: Sequence[int], weight: Maybe, bias: Maybe, eps: float
) -> tuple[Tensor, ...]:
    y = layer_norm(x, shape, weight, bias, max(eps, 0))
    found, dtype = moments(x, list(range(-len(shape), 0)), eps), statistics_dtype(x, weight, bias)
    if eps < 0:
        normal = (found.rows - found.centre) * found.factors(eps)[0]
        normal = normal if weight is None else normal * weight
        y.copy_(normal if bias is None else normal + bias)
    return y, found.mean().to(dtype), found.factors(eps)[1].to(dtype)


def _rms_eps(x: Tensor, eps: float | None) -> Any:
    return torch.finfo(working_dtype(float_dtype(x))).eps if eps is None else eps


def _rms_norm_gradient(
    grad: Tensor,
    needed: Sequence[bool],
    x: Tensor,
    shape: Sequence[int],
    weight: Maybe = None,
    eps: float | None = None,
) -> Any:
    return gradients.of_norm("rms_norm", grad, needed, x, len(shape), _rms_eps(x, eps), weight)


@takes_whole(
    "rms_norm", is_composed=functools.partial(_has_negative_eps, 3), gradient=_rms_norm_gradient
)
def rms_norm(
    x: Tensor, shape: Sequence[int], weight: Maybe = None, eps: float | None = None
) -> Tensor:
    return _normalize("rms_norm", x, shape, _rms_eps(x, eps), weight)
