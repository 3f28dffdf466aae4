"""Sums over the micro-batches, in the order of their global index."""

from collections.abc import Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor

from .._mode.kernels import call, new
from . import workers

Value = TypeVar("Value")


class Tree:
    """The tree over terms that arrive in order. It holds only the subtrees that are unfinished."""

    def __init__(self) -> None:
        self._subtrees: list[Tensor] = []
        self.count = 0

    def _join_last(self) -> None:
        right = self._subtrees.pop()
        call("add", (self._subtrees[-1], right), self._subtrees[-1])

    def push(self, term: Tensor) -> None:
        """It takes the tensor over."""
        self._subtrees.append(term.to(torch.promote_types(term.dtype, torch.float32)))
        self.count += 1
        for _ in range((self.count & -self.count).bit_length() - 1):
            self._join_last()

    def total(self) -> Tensor:
        while len(self._subtrees) > 1:
            self._join_last()
        return self._subtrees[0]


def gather(values: Sequence[Value]) -> list[Value]:
    """From one value for each of this worker's micro-batches, those of all, in the global order."""
    workers.refuse_in_a_loop("gather or tree_sum")
    everyones = workers.share(list(values))
    counts = [len(theirs) for theirs in everyones]
    if counts != [len(range(at, sum(counts), len(counts))) for at in range(len(counts))]:
        raise ValueError(
            f"the workers gave {counts} values, not one for each of their micro-batches"
        )
    return [everyones[at % len(counts)][at // len(counts)] for at in range(sum(counts))]


def tree_sum(values: Sequence[Any]) -> Tensor:
    """The sum of `gather(values)`: tensors of one shape, or numbers, with a float taken as f64."""
    own = [
        torch.tensor(x, dtype=torch.float64) if isinstance(x, float) else torch.as_tensor(x)
        for x in values
    ]
    terms = gather([x.detach().clone() for x in own])
    if not terms:
        raise ValueError("there are no values to sum")
    stack = torch.stack(terms)
    dtype = stack.dtype if stack.is_floating_point() else torch.int64
    return call("sum", (stack,), new(dtype), axis=0)
