"""How a function says which of ATen's operators it stands in for.

It takes the operator's arguments, with the schema's defaults. It declines a call by raising
Declined: PyTorch then rejects the call in its own words, or computes it if it is in integers, and
anything else is refused. Any other exception reaches the program.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, TypeVar

import torch

Function = Callable[..., Any]
Override = tuple[str, str, Function]  # an overload, a dispatch key and its kernel
F = TypeVar("F", bound=Function)


class Declined(ValueError):
    """A replacement does not take these arguments. The message gives the reason."""


@dataclasses.dataclass(frozen=True)
class Replacement:
    compute: Function
    takes_into: bool


@dataclasses.dataclass(frozen=True)
class Whole:
    """Each function takes the operator's arguments, after any that are named here."""

    compute: Function
    # The operator in terms of others, by default as PyTorch has it. Its bits may be other ones.
    composed: Function
    # Whether the operator is defined as `composed` for these arguments. `compute` declines them.
    is_composed: Function | None = None
    # The bits of `compute` from PyTorch's own operators. A gradient must then use only those too.
    in_steps: Function | None = None
    # From `grad` and `needed`, a list with the gradient of each argument, which may end early.
    gradient: Function | None = None
    # From `needed`, the same for the gradients that `gradient` gives. `composed` gives the rest.
    gradient_covers: Function | None = None


REPLACEMENTS: dict[str, Replacement] = {}
WHOLES: dict[str, Whole] = {}
WRAPPERS: dict[str, Function] = {}
FOR_COMPLEX: dict[str, Function] = {}


def composition_of(name: str) -> Function:
    """PyTorch's own steps for an operator that it composes from others."""
    operator = getattr(torch.ops.aten, name).default
    return functools.partial(operator._op_dk, torch.DispatchKey.CompositeImplicitAutograd)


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


def replaces_for_complex(*names: str) -> Callable[[F], F]:
    """For the calls with a complex operand that these overloads' replacements decline."""
    return _entering(FOR_COMPLEX, tuple(f"aten::{name}" for name in names), lambda f: f)


def takes_whole(*names: str, **parts: Function) -> Callable[[F], F]:
    """For operators that PyTorch would break up, in ways that depend on shapes and layouts.

    The parts are the optional fields of Whole.
    """

    def enter(function: F) -> F:
        for name in names:
            WHOLES[name] = Whole(function, **{"composed": composition_of(name), **parts})
        return function

    return enter


def wraps_stock(*names: str) -> Callable[[F], F]:
    """For exactly these overloads. The function gets PyTorch's kernel as its first argument."""
    return _entering(WRAPPERS, names, lambda function: function)
