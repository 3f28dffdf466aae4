"""One parameter among the workers. Each owns a run of its rows, and sums their gradients."""

import itertools
from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.utils.weak import WeakIdKeyDictionary

from . import workers
from .sums import Tree

# By the parameter that an optimiser sees.
slots: "WeakIdKeyDictionary[nn.Parameter, Slot]" = WeakIdKeyDictionary()


class Slot:
    """If it is sharded, the module and the optimiser have only this worker's rows, and `whole` has
    memory only while it is in use. It holds no reference to the parameter that it is listed under.
    """

    def __init__(self, parameter: nn.Parameter) -> None:
        if parameter.device.type != "cpu" or parameter.layout is not torch.strided:
            raise ValueError(f"training needs dense parameters on the CPU, not {parameter.device}")
        self.shape = parameter.shape
        rows, count = self.shape[0] if self.shape else 1, workers.count()
        bounds = [rows * worker // count for worker in range(count + 1)]
        self.runs = [slice(*pair) for pair in itertools.pairwise(bounds)]
        self.own = self.runs[workers.number()]
        self.whole: nn.Parameter | None = None
        self._tree, self._skipped = Tree(), 0
        slots[parameter] = self

    def shard(self, parameter: nn.Parameter) -> None:
        """The parameter stays the same object, so an optimiser that has it already goes on."""
        self.whole = nn.Parameter(parameter.new_empty(self.shape), parameter.requires_grad)
        self.release()
        parameter.data = parameter.data[self.own].clone(memory_format=torch.contiguous_format)
        parameter.grad = None

    def release(self) -> None:
        """Autograd's saved views of the whole share its storage, and so shrink with it."""
        assert self.whole is not None
        self.whole.untyped_storage().resize_(0)

    def revive(self) -> Tensor:
        """The whole, to be filled in without autograd's notice."""
        assert self.whole is not None
        self.whole.untyped_storage().resize_(self.whole.nbytes)
        return self.whole.data

    def rows(self, whole: Tensor, worker: int) -> Tensor:
        return torch.atleast_1d(whole)[self.runs[worker]]

    def add_gradient(self, rows: Tensor | None) -> None:
        """Of the next micro-batch. None, for one that did not reach the parameter, is zeros."""
        if rows is None:
            self._skipped += 1
            return
        self._add_skipped(rows)
        self._tree.push(rows)

    def _add_skipped(self, like: Tensor) -> None:
        for _ in range(self._skipped):
            self._tree.push(torch.zeros_like(like))
        self._skipped = 0

    def total_gradient(self, parameter: Tensor) -> Tensor | None:
        """None if no micro-batch reached it. Every worker must ask."""
        if not self._tree.count:
            return None
        self._add_skipped(
            self.rows(parameter, workers.number()) if self.whole is None else parameter
        )
        rows = self._tree.total().to(parameter.dtype)
        self.forget_gradients()
        return self.joined(rows) if self.whole is None else rows

    def forget_gradients(self) -> None:
        self._tree, self._skipped = Tree(), 0
        if self.whole is not None:
            self.whole.grad = None

    def joined(self, own_rows: Tensor) -> Tensor:
        """The whole of a parameter, gradient or optimiser state, from each worker's rows."""
        if workers.count() == 1:
            return own_rows.view(self.shape)
        whole = own_rows.new_empty(self.shape)
        gather_rows([(self, own_rows, whole)])
        return whole


def gather_rows(parts: Iterable[tuple[Slot, Tensor, Tensor]]) -> None:
    """For each slot, this worker's rows and the whole that is to get everyone's."""
    listed, others = list(parts), workers.others()
    own = [slot.rows(whole, workers.number()).copy_(rows.detach()) for slot, rows, whole in listed]
    workers.exchange(
        [(worker, rows) for worker in others for rows in own],
        [(worker, slot.rows(whole, worker)) for worker in others for slot, _, whole in listed],
    )


def is_sharded(parameter: Tensor) -> bool:
    return parameter in slots and slots[parameter].whole is not None


def whole_of(parameter: Tensor) -> Tensor:
    """Every worker must ask, if it is sharded."""
    return slots[parameter].joined(parameter) if is_sharded(parameter) else parameter.detach()
