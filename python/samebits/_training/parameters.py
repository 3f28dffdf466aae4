"""One parameter among the workers. Each owns a run of its rows, and sums their gradients."""

import itertools
from collections.abc import Iterable
from typing import NoReturn

import torch
from torch import Tensor, nn
from torch.utils.weak import WeakIdKeyDictionary

from . import workers
from .rows import as_rows, plain
from .sums import Tree

# By the parameter that an optimiser sees.
slots: "WeakIdKeyDictionary[nn.Parameter, Slot]" = WeakIdKeyDictionary()


def refuse_change() -> NoReturn:
    raise ValueError(
        "a sharded parameter was changed in forward, as Embedding(max_norm=) does, and the change "
        "would be lost. Make it between loops, on every worker"
    )


class Whole(nn.Parameter):  # type: ignore[misc]
    """The all-gathered form of a sharded parameter."""

    has_had_gradient = False  # in this round

    @property
    def data(self) -> Tensor:
        """Unlike a plain parameter's, it shares the version counter, so that a change shows."""
        return self.detach()

    @data.setter
    def data(self, value: Tensor) -> None:
        refuse_change()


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
        self.whole: Whole | None = None
        self._tree, self._skipped = Tree(), 0
        slots[parameter] = self

    def shard(self, parameter: nn.Parameter) -> None:
        """The parameter stays the same object, so an optimiser that has it already goes on."""
        self.whole = Whole(parameter.new_empty(self.shape), parameter.requires_grad)
        self.release()
        parameter.data = parameter.data[self.own].clone(memory_format=torch.contiguous_format)
        parameter.grad = None
        as_rows(parameter)._samebits_whole = self.whole

    def release(self) -> None:
        """Autograd's saved views of the whole share its storage, and so shrink with it."""
        assert self.whole is not None
        self.whole.untyped_storage().resize_(0)

    def allocate(self, dtype: torch.dtype) -> Tensor:
        """The whole, to be filled in without autograd's notice."""
        assert self.whole is not None
        if dtype != self.whole.dtype:  # the model has been converted since it was sharded
            Tensor.data.__set__(self.whole, torch.empty(self.shape, dtype=dtype))
        self.whole.untyped_storage().resize_(self.whole.nbytes)
        return Tensor.data.__get__(self.whole)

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
        like = plain(parameter)
        self._add_skipped(self.rows(like, workers.number()) if self.whole is None else like)
        rows = self._tree.total().to(like.dtype)
        self._tree = Tree()
        return self.joined(rows) if self.whole is None else rows

    def forget_gradients(self) -> None:
        self._tree, self._skipped = Tree(), 0

    def joined(self, own_rows: Tensor) -> Tensor:
        """The whole of a parameter, gradient or optimiser state, from each worker's rows."""
        if workers.count() == 1:
            return own_rows.view(self.shape)
        whole = own_rows.new_empty(self.shape)
        all_gather_rows([(self, own_rows, whole)])
        return whole


def all_gather_rows(parts: Iterable[tuple[Slot, Tensor, Tensor]]) -> None:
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
    if not is_sharded(parameter):
        return parameter.detach()
    workers.refuse_in_a_loop("an all-gather of the whole model")
    return slots[parameter].joined(plain(parameter))
