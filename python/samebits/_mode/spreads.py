"""cov, corrcoef, and the derivatives of var and std, on rows where PyTorch's formulas fail.

Those formulas subtract a rounded mean. So a row that is far from 0 for its spread is first moved
there, and one whose spread is near the end of the range is scaled. Other rows keep their bits.
"""

import math
from typing import Any, NamedTuple

import torch
from torch import DispatchKeySet, Tensor

from . import derivatives, visible
from .kernels import FLOATS, working_dtype
from .registry import Function, composition_of
from .replacements.moments import RESOLUTION
from .replacements.reductions import Axes
from .stock import Stock


class _Scaling(NamedTuple):
    """Exponents of two, for f32. A row is scaled by `step` if its deviation is below `tiny`, and by
    the inverse if it lies between `huge` and `hopeless`, where the result itself overflows."""

    step: float = 0
    tiny: float = -math.inf
    huge: float = math.inf
    hopeless: float = math.inf


# A step that is undone must be small, since the gradient is divided by it on its way back.
_SCALINGS = {
    "var": _Scaling(),
    "std": _Scaling(step=16, tiny=-112, huge=112),
    "cov": _Scaling(step=16, huge=48, hopeless=64),
    "corrcoef": _Scaling(step=80, tiny=-48, huge=48),
}
_EXPONENT_RANGE = {torch.float64: 8, torch.float32: 1, torch.bfloat16: 1, torch.float16: 1 / 8}


def _has_rows(x: Tensor) -> bool:
    return x.dtype in FLOATS and visible.has_values((x,)) and x.numel() > 1


def _moved(x: Tensor, dim: Axes, deviation: Tensor, scaling: _Scaling) -> tuple[Tensor, Any]:
    """The rows and their scales, or x and None if it is known that no row needs moving."""
    values, dtype = x.detach(), working_dtype(x.dtype)
    step, tiny, huge, hopeless = (
        2.0 ** (exponent * _EXPONENT_RANGE[x.dtype]) for exponent in scaling
    )
    mean = values.mean(dim, keepdim=True, dtype=dtype)
    deviation = deviation.to(dtype).reshape(mean.shape)
    is_far = deviation * RESOLUTION[x.dtype] < mean.abs()
    is_huge = (deviation > huge) & (deviation < hopeless)
    is_tiny = (deviation < tiny) & (deviation > 0)
    if visible.may_branch_on(x) and not (is_far | is_huge | is_tiny).any():
        return x, None
    origin = values.amax([] if dim is None else dim, keepdim=True).masked_fill(~is_far, 0)
    scale = torch.ones_like(origin).masked_fill(is_huge, 1 / step).masked_fill(is_tiny, step)
    return x * scale - origin * scale, scale


def kernel_of_spread(name: str, stock: Stock) -> Function:
    """For autograd's key. The results stay those of the replacement, which is right on any row."""
    is_root, has_mean = name.startswith("std"), "mean" in name
    scaling = _SCALINGS[name.removesuffix("_mean")]

    def kernel(keys: DispatchKeySet, x: Tensor, dim: Axes = None, **options: Any) -> Any:
        found = stock.with_keys(keys, x, dim, **options)
        values = found if has_mean else (found,)
        if not (values[0].requires_grad or derivatives.has_tangent((x,))) or not _has_rows(x):
            return found
        spread = values[0].detach()
        rows, scale = _moved(x, dim, spread if is_root else spread.sqrt(), scaling)
        if scale is None:
            return found
        again, scale = stock.with_keys(keys, rows, dim, **options), scale.reshape(spread.shape)
        # A variance is never scaled.
        undone = [part / scale for part in (again if has_mean else (again,))]
        results = tuple(map(derivatives.with_value, undone, derivatives.detached(values)))
        return results if has_mean else results[0]

    return kernel


def kernel_of_covariance(name: str) -> Function:
    """For cov or corrcoef, which PyTorch composes from other operators."""
    steps, scaling = composition_of(name), _SCALINGS[name]

    def kernel(keys: DispatchKeySet, x: Tensor, **options: Any) -> Tensor:
        if x.dim() > 2 or not _has_rows(x):
            return steps(x, **options)
        rows, scale = _moved(x, -1, x.detach().std(-1, correction=0), scaling)
        result = steps(rows, **options)
        if scale is None or name == "corrcoef":
            return result
        return (result / scale.reshape(-1, 1) / scale.reshape(1, -1)).reshape(result.shape)

    return kernel
