"""Operators that plug-ins add."""

import os
from collections.abc import Callable
from ctypes import c_char_p
from typing import Any

from ._library import c_text, checked, find_operator
from ._native import apply
from ._tensor import Operand

_load = checked("sb_load_ops", c_char_p)


def load_operators(path: str | os.PathLike[str]) -> None:
    """Loads a plug-in, or each one in a folder, as if it were on SAMEBITS_OP_PATH."""
    _load(c_text(os.fsencode(path)))


def function_of(name: str) -> Callable[..., Any]:
    info = find_operator(name)

    def function(*inputs: Operand, dtype: Any = None, out: Any = None, **attrs: Any) -> Any:
        return apply(name, inputs, out, dtype, **attrs)

    function.__name__ = function.__qualname__ = name
    function.__module__ = "samebits"
    function.__doc__ = f"{info.summary.decode()}\n\ninputs: {info.inputs.decode()}"
    return function
