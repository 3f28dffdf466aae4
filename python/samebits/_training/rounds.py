"""One round of micro-batches, at most one on each worker, and its all-gathers and reduce-scatters.

Micro-batches may take different paths through the model, so before any collective the workers tell
each other which one they request, and all serve every request. A worker that has no micro-batch, or
has finished it, keeps serving until all have.
"""

import collections
import contextlib
import itertools
import weakref
from collections.abc import Iterator, Sequence

import torch
import torch.distributed as dist
from torch import Tensor, nn

from . import workers
from .parameters import all_gather_rows, slots
from .rows import plain

FINISHED, LEAVING, ALL_GATHER, REDUCE_SCATTER = range(4)
_numbers = itertools.count()
_groups: "weakref.WeakValueDictionary[int, Group]" = weakref.WeakValueDictionary()
_is_broken = False  # whether this round's workers can no longer count on each other


class Group:
    """Parameters that are exchanged together. Every worker makes them in one order."""

    def __init__(self, parameters: Sequence[nn.Parameter]) -> None:
        self.parameters = list(parameters)
        self.slots = [slots[parameter] for parameter in parameters]
        self.number = next(_numbers)
        self.is_training = False  # whether it belongs to the Training whose round is running
        self.has_reduced = False
        self._waiting: dict[int, list[Tensor | None]] = {}  # each worker's gradients of our rows
        self._summed = 0  # how many workers of this round have their gradients in the trees
        _groups[self.number] = self

    def _leaves(self) -> list[nn.Parameter]:
        """The tensors that autograd gives gradients to."""
        pairs = zip(self.parameters, self.slots, strict=True)
        return [parameter if slot.whole is None else slot.whole for parameter, slot in pairs]

    def has_gradients(self) -> list[bool]:
        return [leaf.grad is not None for leaf in self._leaves()]

    def all_gather(self, receivers: Sequence[int]) -> None:
        me, pairs = (
            workers.number(),
            list(zip(self.slots, map(plain, self.parameters), strict=True)),
        )
        if len(receivers) == workers.count():
            all_gather_rows((slot, rows, slot.allocate(rows.dtype)) for slot, rows in pairs)
            return
        wholes = [
            (slot, slot.allocate(rows.dtype), rows) for slot, rows in pairs if me in receivers
        ]
        for slot, whole, rows in wholes:
            slot.rows(whole, me).copy_(rows)
        workers.exchange(
            [(worker, rows) for worker in receivers if worker != me for _, rows in pairs],
            [(w, slot.rows(whole, w)) for w in workers.others() for slot, whole, _ in wholes],
        )

    def reduce_scatter(self, senders: dict[int, list[bool]]) -> None:
        """Each of those workers sends the gradients that it has, and lets go of them."""
        me, sent, received = workers.number(), [], []
        for worker in senders:
            self._waiting[worker] = [None] * len(self.slots)
        for at, (slot, leaf) in enumerate(zip(self.slots, self._leaves(), strict=True)):
            for worker in (worker for worker, has in senders.items() if has[at]):
                if worker != me:
                    shape = (slot.own.stop - slot.own.start, *slot.shape[1:])
                    rows = plain(self.parameters[at]).new_empty(shape)
                    received.append((worker, rows))
                else:
                    grad, leaf.grad = leaf.grad.detach().to_dense().contiguous(), None
                    sent += [(other, slot.rows(grad, other)) for other in workers.others()]
                    rows = slot.rows(grad, me).clone() if sent else slot.rows(grad, me)
                self._waiting[worker][at] = rows
        workers.exchange(sent, received)
        while self._summed in self._waiting:
            for slot, rows in zip(self.slots, self._waiting.pop(self._summed), strict=True):
                slot.add_gradient(rows)
            self._summed += 1

    def reset(self) -> None:
        """Forgets a round, but for the sums that it added to."""
        self.is_training = self.has_reduced = False
        self._summed = 0
        self._waiting.clear()


def _serve(kind: int, group: Group | None) -> bool:
    """Serves the requests of all workers, and returns whether there were any."""
    global _is_broken
    if _is_broken:
        raise RuntimeError("this loop over micro_batches has failed, and cannot go on")
    _is_broken = workers.is_in_a_loop  # until every transfer has ended
    has_gradients = group.has_gradients() if group and kind == REDUCE_SCATTER else None
    requests: dict[tuple[int, int], dict[int, list[bool]]] = collections.defaultdict(dict)
    everyones = workers.share((kind, group and group.number, has_gradients))
    for worker, (kind, number, has_gradients) in enumerate(everyones):
        if kind == LEAVING:
            raise RuntimeError(f"worker {worker} left micro_batches early, by an error or a break")
        if kind != FINISHED:
            requests[kind, number][worker] = has_gradients
    with torch.no_grad():
        for (kind, number), requesters in requests.items():
            if kind == ALL_GATHER:
                _groups[number].all_gather([*requesters])
            else:
                _groups[number].reduce_scatter(requesters)
    _is_broken = False
    return bool(requests)


def request(kind: int, group: Group) -> None:
    group.has_reduced |= kind == REDUCE_SCATTER
    _serve(kind, group)


def _reset() -> None:
    global _is_broken
    _is_broken = False
    for group in list(_groups.values()):
        group.reset()


@contextlib.contextmanager
def running(groups: Sequence[Group], has_micro_batch: bool) -> Iterator[None]:
    """A round, in which these groups get gradients. If one worker leaves it early, all do."""
    _reset()
    for group in groups:
        group.is_training = True
    try:
        yield
        for group in groups:
            if has_micro_batch and not group.has_reduced:
                request(REDUCE_SCATTER, group)
        while _serve(FINISHED, None):
            pass
    except (Exception, GeneratorExit):
        # The others may be gone already, and this worker's own error matters more.
        with contextlib.suppress(RuntimeError):
            if not _is_broken and dist.is_initialized():
                workers.share((LEAVING, None, None))
        raise
    finally:
        _reset()
