"""embedding_bag and its gradients."""

import torch
from torch import Tensor

from ..kernels import call, float_dtype, new, require, usual, widened, working_dtype
from ..registry import replaces

_SUM, _MEAN, _MAX = range(3)


def _bag_of_each(starts: Tensor, count: int) -> Tensor:
    """For each of `count` indices. `starts` may leave out where the last bag ends."""
    places = torch.arange(count, dtype=starts.dtype, device=starts.device)
    return torch.searchsorted(starts, places, right=True).to(starts.dtype) - 1


def _largest(table: Tensor, indices: Tensor, starts: Tensor) -> tuple[Tensor, Tensor]:
    """The first largest of each column of each bag, and its index. An empty bag has 0 for both."""
    count, shape = int(starts[-1]), (len(starts) - 1, table.shape[1])
    rows, bags = table.index_select(0, indices[:count]), _bag_of_each(starts, count).long()
    targets = bags[:, None].expand_as(rows)
    largest = rows.new_zeros(shape).scatter_reduce_(0, targets, rows, "amax", include_self=False)
    places = torch.arange(count, device=rows.device)[:, None]
    places = places.where((rows == largest[bags]) | rows.isnan(), count)
    first = places.new_full(shape, count).scatter_reduce_(0, targets, places, "amin")
    values = torch.cat((rows, rows.new_zeros(1, shape[1]))).gather(0, first)
    return values, torch.cat((indices[:count], indices.new_zeros(1)))[first]


@replaces("_embedding_bag", "_embedding_bag_forward_only")
def embedding_bag(
    table: Tensor,
    indices: Tensor,
    offsets: Tensor,
    by_frequency: bool = False,
    mode: int = _SUM,
    sparse: bool = False,
    weights: Tensor | None = None,
    has_last_offset: bool = False,
    padding_row: int = -1,
) -> tuple[Tensor, ...]:
    """The other results are for the gradient: each index's bag, the bags' sizes, the winners."""
    dtype, integer = float_dtype(table, weights), torch.promote_types(indices.dtype, offsets.dtype)
    require(integer in (torch.int32, torch.int64) and mode in range(3), "integers, and a mode")
    require(table.dim() == 2 and indices.dim() == offsets.dim() == 1, "a table and two lists")
    require(weights is None or (mode == _SUM and weights.shape == indices.shape), "a weight each")
    indices, starts, count = indices.to(integer), offsets.to(integer).contiguous(), len(indices)
    if not has_last_offset:
        starts = torch.cat((starts, starts.new_full((1,), count if len(starts) else 0)))
    require(len(starts) and starts[0] == 0 and starts[-1] <= count, "offsets within the indices")
    if (starts.diff() < 0).any():  # PyTorch's kernel does not always notice
        raise RuntimeError("embedding_bag: the offsets must not decrease")
    bags = _bag_of_each(starts, count)
    if padding_row >= 0:
        is_kept = indices != padding_row
        starts = torch.cat((starts[:1], is_kept.cumsum(0, dtype=integer)))[starts]
        indices, weights = indices[is_kept], None if weights is None else weights[is_kept]
    require(((indices >= 0) & (indices < len(table))).all(), "indices within the table")
    sizes = starts.diff()
    if mode == _MAX:
        values, winners = _largest(table, indices, starts)
        return values, bags, sizes, winners
    operands = (table, starts, indices, *(() if weights is None else (weights,)))
    if mode == _SUM:
        return call("resample", operands, usual, axis=0), bags, sizes, sizes.clone()
    sums = call("resample", operands, new(working_dtype(dtype)), axis=0)
    return sums.div_(sizes.clamp(min=1)[:, None]).to(dtype), bags, sizes, sizes.clone()


def _row_for_each(grad: Tensor, bags: Tensor) -> Tensor:
    """Indices after the last offset are in no bag, and get zeros."""
    return torch.cat((grad, grad.new_zeros(1, grad.shape[1]))).index_select(0, bags)


@replaces("_embedding_bag_dense_backward")
def of_table(
    grad: Tensor,
    indices: Tensor,
    bags: Tensor,
    sizes: Tensor,
    winners: Tensor,
    rows: int,
    by_frequency: bool,
    mode: int,
    weights: Tensor | None,
    padding_row: int = -1,
) -> Tensor:
    dtype = float_dtype(grad, weights)
    if mode == _MAX:
        total, is_filled = grad.new_zeros(rows, grad.shape[1]), sizes > 0
        return call("scatter_add", (total, winners[is_filled], grad[is_filled]), total, axis=0)
    shares = widened(grad) / sizes.clamp(min=1)[:, None] if mode == _MEAN else widened(grad)
    terms = _row_for_each(shares, bags)
    if weights is not None:
        terms *= weights[:, None]
    if by_frequency:
        terms /= torch.bincount(indices)[indices, None]
    return call(
        "embedding_backward", (terms, indices), new(dtype), rows=rows, padding_row=padding_row
    )


@replaces("_embedding_bag_per_sample_weights_backward")
def of_weights(
    grad: Tensor,
    table: Tensor,
    indices: Tensor,
    offsets: Tensor,
    bags: Tensor,
    mode: int,
    padding_row: int = -1,
) -> Tensor:
    dtype = float_dtype(grad, table)
    require(mode == _SUM and grad.shape[1:] == table.shape[1:], "the gradient of sums")
    bags = bags if len(bags) == len(indices) else _bag_of_each(offsets, len(indices))
    products = _row_for_each(widened(grad), bags).mul_(table.index_select(0, indices))
    return products.sum(1).masked_fill_(indices == padding_row, 0).to(dtype)
