"""torch.distributed's floating-point reductions, as the tree over the ranks.

The backend only moves bytes. Each rank is sent one shard of every rank's tensor and reduces it, so
an element's bits do not depend on its place in a tensor or a bucket.
"""

import gc
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from . import guard
from .kernels import call, float_dtype, new, require
from .registry import Declined, Function, Override
from .stock import Stock, schema_of, tensors_in

# While any of these lives, the weights are promised not to depend on the number of workers.
for_any_workers: weakref.WeakSet[Any] = weakref.WeakSet()
_BY_WORKERS = "its order depends on the number of workers; use samebits.torch.tree_sum"
_OPERATORS = {
    "SUM": "sum",
    "PREMUL_SUM": "sum",
    "AVG": "mean",
    "PRODUCT": "prod",
    "MAX": "max",
    "MIN": "min",
}


def _bytes(x: Tensor) -> Tensor:
    return x.view(-1).view(torch.uint8)


def _joined(tensors: Sequence[Tensor]) -> Tensor:
    float_dtype(*tensors)
    flat = [x.reshape(-1) for x in tensors]
    return flat[0].contiguous() if len(flat) == 1 else torch.cat(flat)


def _fill(tensors: Sequence[Tensor], flat: Tensor) -> None:
    for x, part in zip(tensors, flat.split([x.numel() for x in tensors]), strict=True):
        x.copy_(part.view(x.shape))


class _Reduction:
    """One call's process group and operation."""

    def __init__(self, group: Any, operation: Any, timeout_ms: int) -> None:
        self._group, self._timeout_ms = group, timeout_ms
        members = dist.ProcessGroup.unbox(group)
        self.rank, self.ranks = members.rank(), members.size()
        kind = dist.ReduceOp.RedOpType(operation.op()).name
        require(kind in _OPERATORS, "an operation on numbers")
        self._operator = _OPERATORS[kind]
        self._factor = None
        if kind == "PREMUL_SUM":
            require(hasattr(dist.ReduceOp, "unbox"), "a PyTorch that shows the factor")
            self._factor = dist.ReduceOp.unbox(operation).__getstate__()[1]

    def _move(self, name: str, *operands: Any, **splits: list[int]) -> None:
        move = getattr(torch.ops.c10d, name)
        done = move(*operands, self._group, **splits, async_op=True, timeout=self._timeout_ms)
        dist.Work.unbox(done[1] if isinstance(done, tuple) else done).wait()

    def scatter(self, flat: Tensor, lengths: Sequence[int]) -> Tensor:
        """This rank's shard of the result, of consecutive shards with these lengths."""
        flat = flat if self._factor is None else flat * self._factor
        terms = flat.new_empty((self.ranks, lengths[self.rank]))
        self._move(
            "alltoall_base_",
            _bytes(terms),
            _bytes(flat),
            output_split_sizes=[lengths[self.rank] * flat.itemsize] * self.ranks,
            input_split_sizes=[length * flat.itemsize for length in lengths],
        )
        return call(self._operator, (terms,), new(flat.dtype), axis=0)

    def everywhere(self, tensors: Sequence[Tensor]) -> None:
        flat = _joined(tensors)
        count = flat.numel()
        longest = -(-count // self.ranks)
        lengths = [min(longest, max(0, count - rank * longest)) for rank in range(self.ranks)]
        shard = self.scatter(flat, lengths)
        if len(shard) < longest:
            shard = torch.cat((shard, shard.new_zeros(longest - len(shard))))
        whole = flat.new_empty(longest * self.ranks)
        if count:
            self._move("_allgather_base_", _bytes(whole), _bytes(shard))
        _fill(tensors, whole[:count])

    def into_shard(self, out: Tensor, flat: Tensor, lengths: Sequence[int]) -> None:
        float_dtype(out, flat)
        fits = len(lengths) == self.ranks and sum(lengths) == flat.numel()
        require(fits and lengths[self.rank] == out.numel(), "a shard of the input for each rank")
        _fill([out], self.scatter(flat, lengths))


def _finished(results: Sequence[Tensor]) -> Any:
    """The Work of a collective that has ended."""
    future: Any = torch.futures.Future()
    future.set_result(list(results))
    return torch._C._distributed_c10d._create_work_from_future(future).boxed()


# Each takes the reduction, and the operator's arguments but for those that the reduction holds.


def _all_reduce_coalesced(reduction: _Reduction, tensors: list[Tensor]) -> Any:
    reduction.everywhere(tensors)
    return _finished(tensors)


def _all_reduce(reduction: _Reduction, tensors: list[Tensor], sparse_indices: Any) -> Any:
    require(len(tensors) == 1, "one tensor from each rank")
    return tensors, _all_reduce_coalesced(reduction, tensors)


def _reduce(reduction: _Reduction, tensors: list[Tensor], root_rank: int, root_tensor: int) -> Any:
    require(len(tensors) == 1 and 0 <= root_rank < reduction.ranks, "one tensor, and a rank")
    lengths = [tensors[0].numel() * (rank == root_rank) for rank in range(reduction.ranks)]
    total = reduction.scatter(_joined(tensors), lengths)
    if reduction.rank == root_rank:
        _fill(tensors, total)
    return _finished(tensors)


def _reduce_scatter(reduction: _Reduction, outs: list[Tensor], shards: list[list[Tensor]]) -> Any:
    require(len(outs) == len(shards) == 1 and shards[0], "one output")
    reduction.into_shard(outs[0], _joined(shards[0]), [x.numel() for x in shards[0]])
    return outs, _finished(outs)


def _reduce_scatter_coalesced(
    reduction: _Reduction, outs: list[Tensor], wholes: list[Tensor]
) -> Any:
    require(len(outs) == len(wholes), "an output for each input")
    for out, whole in zip(outs, wholes, strict=True):
        reduction.into_shard(out, _joined([whole]), [out.numel()] * reduction.ranks)
    return _finished(outs)


def _reduce_scatter_tensor(reduction: _Reduction, out: Tensor, whole: Tensor) -> Any:
    return out, _reduce_scatter_coalesced(reduction, [out], [whole])


_COLLECTIVES: dict[str, Function] = {
    "c10d::allreduce_": _all_reduce,
    "c10d::allreduce_coalesced_": _all_reduce_coalesced,
    "c10d::reduce_": _reduce,
    "c10d::reduce_scatter_": _reduce_scatter,
    "c10d::reduce_scatter_tensor_coalesced_": _reduce_scatter_coalesced,
    "c10d::_reduce_scatter_base_": _reduce_scatter_tensor,
}


def _is_promised_for_any_workers() -> bool:
    if for_any_workers:
        gc.collect()  # one that the program has dropped may linger in a cycle
    return bool(for_any_workers)


def _kernel_of(collective: Function, stock: Stock) -> Function:
    names = [argument.name for argument in schema_of(stock.name).arguments]
    refusing = guard.trap(stock, _BY_WORKERS)

    def kernel(*args: Any, **kwargs: Any) -> Any:
        if not any(x.is_floating_point() or x.is_complex() for x in tensors_in(args)):
            return stock(*args, **kwargs)
        if _is_promised_for_any_workers():
            return refusing(*args, **kwargs)
        named = dict(zip(names, args, strict=False)) | kwargs
        for hint in ("async_op", "config"):
            named.pop(hint, None)
        group, operation = named.pop("process_group"), named.pop("reduce_op")
        try:
            reduction = _Reduction(group, operation, named.pop("timeout", -1))
            with torch.no_grad():
                return collective(reduction, *named.values())
        except Declined as error:
            reason = str(error)
        return guard.declined(stock, reason, args, kwargs)

    return kernel


def kernels() -> Iterator[Override]:
    """For every reduction that this PyTorch has. One that is new to us is refused."""
    for name in torch._C._dispatch_get_all_op_names():
        if not name.startswith(("c10d::allreduce", "c10d::reduce_", "c10d::_reduce_scatter")):
            continue
        stock = Stock(name)
        known = _COLLECTIVES.get(name)
        yield name, "CPU", _kernel_of(known, stock) if known else guard.trap(stock)
        yield name, "CUDA", guard.trap(Stock(name, "CUDA"))
