"""Elementwise operators of several operands."""

import functools
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..kernels import (
    CPU,
    FLOATS,
    as_float,
    call,
    call_with_complex,
    constant,
    float_dtype,
    new,
    require,
    widened,
    working_dtype,
)
from ..registry import Declined, replaces

Operand = Any  # a tensor or a number
_COMPLEX = (torch.complex64, torch.complex128)


def _device_of(*operands: Operand) -> torch.device:
    """PyTorch keeps a number on the CPU, and lets a tensor with no axis be there too."""
    devices = (x.device for x in operands if isinstance(x, Tensor) and not x.is_cpu)
    return next(devices, CPU)


def _common_dtype(operands: tuple[Operand, ...]) -> torch.dtype:
    def promote(a: Operand, b: Operand) -> Tensor:
        has_axes = any(isinstance(x, Tensor) and x.dim() for x in (a, b))
        return torch.empty((0,) * has_axes, dtype=torch.result_type(a, b), device=CPU)

    *firsts, last = operands
    return torch.result_type(functools.reduce(promote, firsts), last)


def _converted(x: Operand, dtype: torch.dtype) -> Any:
    """A number, or a tensor with no axis, is not rounded to 16 bits on its way in."""
    if not isinstance(x, Tensor):
        return constant(x, dtype)
    return x if x.dtype is dtype else x.to(dtype if x.dim() else working_dtype(dtype))


def _promoted(
    name: str, operands: tuple[Operand, ...], into: Tensor | None, **attrs: Any
) -> Tensor:
    dtype = _common_dtype(operands)
    if name == "div" and not dtype.is_floating_point and not dtype.is_complex:
        dtype = torch.get_default_dtype()
    if dtype not in FLOATS:
        raise Declined(f"{dtype} is not supported")
    tensors = [x for x in operands if isinstance(x, Tensor)]
    shape = torch.broadcast_tensors(*tensors)[0].shape if tensors else torch.Size()
    if into is None or into.dtype is not dtype or into.shape != shape:
        # Like PyTorch's, the result is laid out as the first operand that is not broadcast.
        model = next((x for x in tensors if x.shape == shape), None)
        if model is None:
            into = torch.empty(shape, dtype=dtype, device=_device_of(*operands))
        else:
            into = torch.empty_like(model, dtype=dtype)
    return call(name, tuple([_converted(x, dtype) for x in operands]), into, **attrs)


@functools.lru_cache(maxsize=1024)
def _spreads(small: torch.Size, large: torch.Size) -> bool:
    pairs = zip(reversed(small), reversed(large), strict=False)
    return len(small) <= len(large) and all(own in (1, other) for own, other in pairs)


def binary(name: str, a: Operand, b: Operand, into: Tensor | None = None, **attrs: Any) -> Tensor:
    if isinstance(a, Tensor) and (dtype := a.dtype) in FLOATS:
        if type(b) is float:
            b = constant(b, dtype)
        elif not isinstance(b, Tensor) or b.dtype is not dtype:
            return _promoted(name, (a, b), into, **attrs)
        elif (other := b.shape) != (shape := a.shape) and not _spreads(other, shape):
            if into is not None or not _spreads(shape, other):
                return _promoted(name, (a, b), into, **attrs)
            into = torch.empty_like(b)
        return call(name, (a, b), torch.empty_like(a) if into is None else into, **attrs)
    return _promoted(name, (a, b), into, **attrs)


def ternary(
    inner: str, outer: str, *operands: Operand, into: Tensor | None = None, **attrs: Any
) -> Tensor:
    return _promoted("ternary", operands, into, inner=inner, outer=outer, **attrs)


def _is_complex(x: Operand) -> bool:
    return bool(x.is_complex()) if isinstance(x, Tensor) else isinstance(x, complex)


def _parts(a: Operand, b: Operand) -> list[Tensor]:
    """The real and imaginary parts of each, in their common dtype."""
    dtype = torch.result_type(a, b)
    both = (torch.as_tensor(x, dtype=dtype, device=_device_of(a, b)) for x in (a, b))
    return [part for x in both for part in (x.real, x.imag)]


def _sum_or_difference(name: str) -> None:
    @replaces(f"{name}.Tensor", takes_into=True)
    def compute(a: Operand, b: Operand, *, alpha: Any = 1, into: Tensor | None = None) -> Tensor:
        try:
            return binary(name, a, b, into, beta=None if alpha == 1 else alpha)
        except Declined:
            if not _is_complex(a) and not _is_complex(b):
                raise
        p, q, r, s = _parts(a, b if alpha == 1 else b * alpha)
        return torch.complex(binary(name, p, r), binary(name, q, s))


_sum_or_difference("add")
_sum_or_difference("sub")


@replaces("mul.Tensor", takes_into=True)
def mul(a: Operand, b: Operand, *, into: Tensor | None = None) -> Tensor:
    """PyTorch's skips the rounding of an integer to 16 bits if it is the only one in the batch."""
    try:
        return binary("mul", a, b, into)
    except Declined:
        if not _is_complex(a) and not _is_complex(b):
            raise
    if isinstance(a, Tensor) and isinstance(b, Tensor) and a.dtype is b.dtype in _COMPLEX:
        return call_with_complex("mul", (a, b), torch.empty_like(torch.broadcast_tensors(a, b)[0]))
    p, q, r, s = _parts(a, b)
    return torch.complex(p * r - q * s, p * s + q * r)


@replaces("div.Tensor", takes_into=True)
def div(a: Operand, b: Operand, *, into: Tensor | None = None) -> Tensor:
    if _is_complex(a) and not _is_complex(b):
        p, q, r, _ = _parts(a, b)
        return torch.complex(p / r, q / r)
    return binary("div", a, b, into)


@replaces("div.Tensor_mode")
def div_and_round(a: Operand, b: Operand, *, rounding_mode: str | None) -> Tensor:
    if rounding_mode is None:
        return div(a, b)
    if rounding_mode == "floor":
        return floor_divide(a, b)
    require(rounding_mode == "trunc" and torch.result_type(a, b) in FLOATS, "real floats")
    return div(a, b).trunc_()


def _modulo(name: str, has_divisors_sign: bool) -> None:
    @replaces(f"{name}.Tensor")
    def compute(a: Operand, b: Operand) -> Tensor:
        """C's fmod is exact. PyTorch's vector kernels give NaN where the quotient overflows."""
        dtype = torch.result_type(a, b)
        require(dtype in FLOATS, "real floats")
        a, b = (widened(torch.as_tensor(x, dtype=dtype, device=CPU).detach()) for x in (a, b))
        with np.errstate(all="ignore"):
            rest = torch.as_tensor(np.fmod(a.numpy(), b.numpy()), device=CPU)
        if has_divisors_sign:
            rest = torch.where((rest != 0) & ((b < 0) != (rest < 0)), rest + b, rest)
        return call("cast", (rest,), new(dtype))


_modulo("fmod", has_divisors_sign=False)
_modulo("remainder", has_divisors_sign=True)


@replaces("floor_divide")
def floor_divide(a: Operand, b: Operand) -> Tensor:
    """Python's algorithm, whose steps are exact or single operations in the working type."""
    dtype = torch.result_type(a, b)
    require(dtype in FLOATS, "real floats")
    a, b = (torch.as_tensor(_converted(x, dtype)).to(working_dtype(dtype)) for x in (a, b))
    rest, plain = torch.fmod(a, b), a / b
    quotient = (a - rest) / b - ((rest != 0) & ((b < 0) != (rest < 0))).to(a.dtype)
    whole = torch.where(quotient == 0, torch.zeros_like(plain).copysign(plain), quotient.round())
    return torch.where(b == 0, plain, whole).to(dtype)


replaces("maximum")(functools.partial(binary, "maximum"))
replaces("minimum")(functools.partial(binary, "minimum"))


def _skipping_nan(theirs: str, ours: str) -> None:
    @replaces(theirs)
    def compute(a: Tensor, b: Tensor) -> Tensor:
        found = binary(ours, a, b)
        return torch.where(a.isnan(), b, torch.where(b.isnan(), a, found)).to(found.dtype)


_skipping_nan("fmax", "maximum")
_skipping_nan("fmin", "minimum")


@replaces("clamp", "clamp.Tensor", "clamp_min", "clamp_min.Tensor", takes_into=True)
def clamp(
    x: Tensor, low: Operand = None, high: Operand = None, into: Tensor | None = None
) -> Tensor:
    require(low is not None or high is not None, "a bound")
    if high is None:
        return binary("maximum", x, low, into)
    if low is None:
        return binary("minimum", x, high, into)
    return ternary("maximum", "minimum", x, low, high, into=into)


@replaces("clamp_max", "clamp_max.Tensor", takes_into=True)
def clamp_max(x: Tensor, high: Operand, into: Tensor | None = None) -> Tensor:
    return binary("minimum", x, high, into)


replaces("pow.Tensor_Tensor", "pow.Scalar")(functools.partial(binary, "pow"))
_POWERS = {0.5: "sqrt", -0.5: "rsqrt", -1: "rcp"}


@replaces("pow.Tensor_Scalar")
def power(x: Tensor, exponent: Any) -> Tensor:
    if isinstance(exponent, float):
        x = as_float(x)
    float_dtype(x)
    if exponent == 1:  # in the gradient of a square
        return binary("mul", x, 1.0)
    if exponent == 2:
        return call("mul", (x, x), torch.empty_like(x))
    if exponent == 3:
        return call("ternary", (x, x, x), torch.empty_like(x), inner="mul", outer="mul")
    if exponent in _POWERS:
        return call(_POWERS[exponent], (x,), torch.empty_like(x))
    return binary("pow", x, exponent)


@replaces("addcmul", takes_into=True)
def addcmul(
    x: Tensor, a: Tensor, b: Tensor, *, value: Any = 1, into: Tensor | None = None
) -> Tensor:
    return ternary("mul", "add", a, b, x, alpha=value, into=into)


@replaces("addcdiv", takes_into=True)
def addcdiv(
    x: Tensor, a: Tensor, b: Tensor, *, value: Any = 1, into: Tensor | None = None
) -> Tensor:
    return ternary("div", "add", a, b, x, alpha=value, into=into)


@replaces("lerp.Scalar", "lerp.Tensor")
def lerp(start: Tensor, end: Tensor, weight: Operand) -> Tensor:
    """From the nearer end, so that weights of 0 and 1 are exact."""
    dtype = float_dtype(start, end)
    start, end = start.to(working_dtype(dtype)), end.to(working_dtype(dtype))
    if isinstance(weight, Tensor):
        weight = weight.to(start.dtype)
        is_near = weight.abs() < 0.5
        base, weight = torch.where(is_near, start, end), torch.where(is_near, weight, weight - 1)
    else:
        base, weight = (start, weight) if abs(weight) < 0.5 else (end, weight - 1)
    return ternary("mul", "add", end - start, weight, base).to(dtype)
