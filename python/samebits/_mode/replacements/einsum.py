"""einsum, and the dtype that it has under autocast."""

import string
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..kernels import FLOATS, call, float_dtype, require, usual
from ..registry import composition_of, takes_whole

_MAX_OPERANDS = 16
_stock_steps = composition_of("einsum")


def _by_steps(equation: str, operands: Sequence[Tensor], *, path: Any = None) -> Tensor:
    return _stock_steps(equation, operands)


def _is_composed(equation: str, operands: Sequence[Tensor], *, path: Any = None) -> bool:
    """Of one operand, PyTorch's is a view or a sum. Of mixed dtypes, it only multiplies."""
    has_one_dtype = all(x.dtype is operands[0].dtype for x in operands)
    terms, output = _terms(equation)
    sums_ellipsis = "..." not in output and any(
        x.dim() > len(term.replace("...", "")) for term, x in zip(terms, operands, strict=False)
    )
    return not 2 <= len(operands) <= _MAX_OPERANDS or not has_one_dtype or sums_ellipsis


@takes_whole("einsum", composed=_by_steps, is_composed=_is_composed)
def einsum(equation: str, operands: Sequence[Tensor], *, path: Any = None) -> Tensor:
    """From left to right: the path that opt_einsum finds depends on the batch size."""
    require(len(operands) > 1, "two operands")
    float_dtype(*operands)
    return call("einsum", tuple(operands), usual, spec=equation)


def _terms(equation: str) -> tuple[list[str], str]:
    """The labels of each operand, and those of the result, which the equation may leave out."""
    inputs, arrow, output = equation.replace(" ", "").partition("->")
    if not arrow:
        once = sorted(label for label in inputs if label.isalpha() and inputs.count(label) == 1)
        output = "..." * ("..." in inputs) + "".join(once)
    return inputs.split(","), output


def batched_equation(equation: str, is_batched: Sequence[bool]) -> str | None:
    """With a new first axis on those operands and on the result, if a label is left for it."""
    terms, output = _terms(equation)
    label = next((label for label in string.ascii_letters if label not in equation), None)
    if label is None or len(terms) != len(is_batched):
        return None
    inputs = (label * has_batch + term for term, has_batch in zip(terms, is_batched, strict=True))
    return f"{','.join(inputs)}->{label}{output}"


def _summed_labels(term: str, x: Tensor, output: str) -> set[str | int]:
    """Those of axes longer than 1. An axis of the ellipsis is known by its place from the end."""
    before, _, after = term.partition("...")
    labels = (*before, *range(len(before) + len(after) - x.dim(), 0), *after)
    return {
        label
        for label, length in zip(labels, x.shape, strict=False)
        if length != 1 and (label if isinstance(label, str) else "...") not in output
    }


def _autocast_operands(equation: str, operands: Sequence[Tensor]) -> Sequence[Tensor]:
    """In autocast's dtype, if PyTorch's result has it.

    PyTorch takes the operands from left to right. A step that sums is a bmm, which autocast
    narrows, and any other step is a mul, which promotes.
    """
    narrow, (terms, output) = torch.get_autocast_dtype("cpu"), _terms(equation)
    if len(terms) != len(operands) or any(
        x.dtype not in FLOATS - {torch.float64} for x in operands
    ):
        return operands
    summed = [_summed_labels(term, x, output) for term, x in zip(terms, operands, strict=True)]
    dtype = operands[0].dtype
    for at in range(1, len(operands)):
        ending = (summed[at] & set().union(*summed[:at])) - set().union(*summed[at + 1 :])
        dtype = narrow if ending else torch.promote_types(dtype, operands[at].dtype)
    return [x.to(narrow) for x in operands] if dtype is narrow else operands


def under_autocast(
    keys: torch.DispatchKeySet, equation: str, operands: Sequence[Tensor], *, path: Any = None
) -> Tensor:
    below = keys.remove(torch.DispatchKey.AutocastCPU)
    return torch.ops.aten.einsum.default.redispatch(
        below, equation, _autocast_operands(equation, operands)
    )
