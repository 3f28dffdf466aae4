"""One round of micro-batches, at most one on each worker.

Before any exchange the workers tell each other what they want, and all serve every wish. So one
that has no micro-batch, or has finished it, keeps serving until all have.
"""

import collections
import itertools
import weakref
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from . import workers
from .parameters import gather_rows, slots

FINISHED, GATHER, REDUCE = range(3)
_numbers = itertools.count()
_groups: "weakref.WeakValueDictionary[int, Group]" = weakref.WeakValueDictionary()


class Group:
    """Parameters that are exchanged together. Every worker makes them in one order."""

    def __init__(self, parameters: Sequence[nn.Parameter]) -> None:
        self.parameters = list(parameters)
        self.slots = [slots[parameter] for parameter in parameters]
        self.number = next(_numbers)
        self.is_whole = False
        self.waiting: dict[int, list[Tensor | None]] = {}  # each worker's gradients of our rows
        self.folded = 0  # the workers of this round whose gradients are in the trees
        _groups[self.number] = self

    def _leaves(self) -> list[nn.Parameter]:
        """The tensors that autograd gives gradients to."""
        pairs = zip(self.parameters, self.slots, strict=True)
        return [parameter if slot.whole is None else slot.whole for parameter, slot in pairs]

    def present(self) -> list[bool]:
        return [leaf.grad is not None for leaf in self._leaves()]

    def gather(self, wanting: Sequence[int]) -> None:
        me, pairs = workers.number(), list(zip(self.slots, self.parameters, strict=True))
        if len(wanting) == workers.count():
            gather_rows((slot, rows, slot.revive()) for slot, rows in pairs)
            return
        wholes = [(slot, slot.revive(), rows) for slot, rows in pairs if me in wanting]
        for slot, whole, rows in wholes:
            slot.rows(whole, me).copy_(rows.detach())
        workers.exchange(
            [(worker, rows) for worker in wanting if worker != me for _, rows in pairs],
            [(w, slot.rows(whole, w)) for w in workers.others() for slot, whole, _ in wholes],
        )

    def reduce(self, giving: dict[int, list[bool]]) -> None:
        """Each of those workers gives the gradients that it has, and lets go of them."""
        me, sent, received = workers.number(), [], []
        for worker in giving:
            self.waiting[worker] = [None] * len(self.slots)
        for at, (slot, leaf) in enumerate(zip(self.slots, self._leaves(), strict=True)):
            for worker in (worker for worker, has in giving.items() if has[at]):
                if worker != me:
                    rows = leaf.new_empty(slot.own.stop - slot.own.start, *slot.shape[1:])
                    received.append((worker, rows))
                else:
                    grad, leaf.grad = leaf.grad.detach().to_dense().contiguous(), None
                    sent += [(other, slot.rows(grad, other)) for other in workers.others()]
                    rows = slot.rows(grad, me).clone() if sent else slot.rows(grad, me)
                self.waiting[worker][at] = rows
        workers.exchange(sent, received)
        while self.folded in self.waiting:
            for slot, rows in zip(self.slots, self.waiting.pop(self.folded), strict=True):
                slot.add_gradient(rows)
            self.folded += 1


def _serve(wish: int, group: Group | None) -> bool:
    """Whether any worker wished for anything."""
    own = (wish, group and group.number, group.present() if group and wish == REDUCE else None)
    wishes: dict[tuple[int, int], dict[int, list[bool]]] = collections.defaultdict(dict)
    for worker, (kind, number, present) in enumerate(workers.share(own)):
        if kind != FINISHED:
            wishes[kind, number][worker] = present
    for (kind, number), wishing in wishes.items():
        if kind == GATHER:
            _groups[number].gather([*wishing])
        else:
            _groups[number].reduce(wishing)
    return bool(wishes)


def ask(wish: int, group: Group) -> None:
    with torch.no_grad():
        _serve(wish, group)


def finish() -> None:
    with torch.no_grad():
        while _serve(FINISHED, None):
            pass
