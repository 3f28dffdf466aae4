"""How a function says which of ATen's operators it stands in for.

It takes the operator's arguments, with the schema's defaults. It declines a call by raising
TypeError or ValueError: PyTorch then rejects the call in its own words, or computes it if it is in
integers, and anything else is refused.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar

Function = Callable[..., Any]
F = TypeVar("F", bound=Function)


@dataclasses.dataclass(frozen=True)
class Replacement:
    compute: Function
    takes_into: bool


@dataclasses.dataclass(frozen=True)
class Whole:
    compute: Function
    composed: Function | None
    gradient: Function | None


REPLACEMENTS: dict[str, Replacement] = {}
WHOLES: dict[str, Whole] = {}
WRAPPERS: dict[str, Function] = {}


def _entering(table: dict[str, Any], names: tuple[str, ...], entry: Function) -> Callable[[F], F]:
    def enter(function: F) -> F:
        table.update(dict.fromkeys(names, entry(function)))
        return function

    return enter


def replaces(*names: str, takes_into: bool = False) -> Callable[[F], F]:
    """For these overloads, and their in-place and out= forms.

    With `takes_into`, the in-place form offers its tensor as `into`, to hold the result.
    """
    return _entering(REPLACEMENTS, names, lambda function: Replacement(function, takes_into))


def takes_whole(
    *names: str, composed: Function | None = None, gradient: Function | None = None
) -> Callable[[F], F]:
    """For operators that PyTorch would break up, in ways that depend on shapes and layouts.

    `composed` is the operator in terms of others, by default as PyTorch has it. It takes declined
    calls, and is differentiated unless `gradient(grad, needed, *arguments)` gives a list, which
    may end early.
    """
    return _entering(WHOLES, names, lambda function: Whole(function, composed, gradient))


def wraps_stock(*names: str) -> Callable[[F], F]:
    """For exactly these overloads. The function gets PyTorch's kernel as its first argument."""
    return _entering(WRAPPERS, names, lambda function: function)
