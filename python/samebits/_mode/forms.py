"""A replacement as the kernels of an operator's functional, in-place and out= forms."""

from typing import Any

import torch
from torch import Tensor

from . import guard
from .registry import Declined, Function
from .stock import Stock


def functional(compute: Function, stock: Stock) -> Function:
    def kernel(*args: Any, **kwargs: Any) -> Any:
        try:
            return compute(*args, **kwargs)
        except Declined as error:
            reason = str(error)
        if kwargs.pop("into", None) is not None:
            return kernel(*args, **kwargs)  # it may overlap another operand
        return guard.declined(stock, reason, args, kwargs)

    return kernel


def _is_integer(operand: Any) -> bool:
    return operand.dtype is torch.int64 if isinstance(operand, Tensor) else type(operand) is int


def integers_to_stock(general: Function, stock: Stock) -> Function:
    """For an operator of two operands that gives integers for integers. `general` would decline
    them in the end, but positions and masks are computed at every step of decoding."""

    def kernel(a: Any, b: Any, **kwargs: Any) -> Any:
        is_exact = not kwargs and _is_integer(a) and _is_integer(b)
        return stock(a, b) if is_exact else general(a, b, **kwargs)

    return kernel


def _check_cast(result: Tensor, out: Tensor) -> None:
    if not torch.can_cast(result.dtype, out.dtype):
        raise RuntimeError(
            f"result type {result.dtype} can't be cast to the desired output type {out.dtype}"
        )


def in_place(compute: Function, takes_into: bool, stock: Stock) -> Function:
    """`compute` is the functional kernel, and `stock` the in-place one."""

    def kernel(x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        if takes_into:
            if x.is_floating_point():
                kwargs["into"] = x
            elif not x.is_complex():  # integers are exact, and need no copy of x either
                return stock(x, *args, **kwargs)
        result = compute(x, *args, **kwargs)
        if result is x:
            return x
        _check_cast(result, x)
        if result.shape != x.shape:
            raise RuntimeError(
                f"output with shape {list(x.shape)} doesn't match the broadcast shape "
                f"{list(result.shape)}"
            )
        return x.copy_(result)

    return kernel


def with_out(
    compute: Function,
    names: list[str],
    in_outs_dtype: bool,
    in_place: Function | None,
    functional_name: str = "",
    stock: Stock | None = None,
) -> Function:
    """`compute` is the functional kernel, and `names` are those of the outputs.

    The kernel `in_place` takes a call whose output is its first operand, and so spares two copies.
    Some of PyTorch's functional kernels call their out= form. A declined call that comes back that
    way goes to `stock`, the out= kernel, since `compute` would decline it again without end.
    """

    def kernel(*args: Any, **kwargs: Any) -> Any:
        if stock and guard.thread.declined == functional_name:
            return stock(*args, **kwargs)
        outs = tuple(map(kwargs.pop, names))
        if in_place and outs[0] is args[0]:
            return in_place(*args, **kwargs)
        if in_outs_dtype and kwargs.get("dtype") is None:
            kwargs["dtype"] = outs[0].dtype
        results = compute(*args, **kwargs)
        for result, out in zip(results if len(outs) > 1 else [results], outs, strict=True):
            _check_cast(result, out)
            if out.shape != result.shape:
                out.resize_(result.shape)
            out.copy_(result)
        return outs if len(outs) > 1 else outs[0]

    return kernel
