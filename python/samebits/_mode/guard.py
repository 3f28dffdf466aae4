"""What becomes of an operator that is neither replaced nor exact."""

import collections
import threading
from typing import Any

from .registry import FOR_COMPLEX, Declined, Function
from .stock import Stock, tensors_in


class NotReproducibleError(RuntimeError):
    """An operator's bits could vary, and samebits has no kernel for it."""


class _Thread(threading.local):
    # The overload whose stock kernel is running, because its replacement declined the call.
    declined: str | None = None


thread = _Thread()
is_strict = True
ran_stock: collections.Counter[str] = collections.Counter()


def _has_floats(value: Any) -> bool:
    return any(t.is_floating_point() or t.is_complex() or t.is_quantized for t in tensors_in(value))


def refuse(name: str, reason: str) -> None:
    """Or counts it, if the mode is not strict."""
    if is_strict:
        raise NotReproducibleError(
            f"{name} is not reproducible under the samebits mode: {reason}. With strict=False, or "
            "'samebits run --no-strict', PyTorch's kernel runs and is listed in the report."
        ) from None
    ran_stock[name] += 1


def _refuse(stock: Stock, reason: str) -> None:
    refuse(stock.name if stock.key == "CPU" else f"{stock.name} on {stock.key}", reason)


def _is_complex(value: Any) -> bool:
    return isinstance(value, complex) or any(t.is_complex() for t in tensors_in(value))


def declined(stock: Stock, reason: str, args: Any, kwargs: Any) -> Any:
    """PyTorch runs first, so that a mistake in the call gets the error that programs expect."""
    if stock.name in FOR_COMPLEX and any(map(_is_complex, args)):
        try:
            return FOR_COMPLEX[stock.name](*args, **kwargs)
        except Declined as error:
            reason = str(error)
    outer, thread.declined = thread.declined, stock.name
    try:
        result = stock(*args, **kwargs)
    finally:
        thread.declined = outer
    if _has_floats((args, result)):
        _refuse(stock, reason)
    return result


def trap(stock: Stock, reason: str = "samebits has no kernel for it") -> Function:
    """A kernel that lets only integer arithmetic through."""
    if stock.key != "CPU":
        reason = "the mode computes on dense CPU tensors only"

    def kernel(*args: Any, **kwargs: Any) -> Any:
        if takes_floats := _has_floats((args, kwargs)):
            _refuse(stock, reason)
        result = stock(*args, **kwargs)
        if not takes_floats and _has_floats(result):
            _refuse(stock, reason)
        return result

    return kernel
