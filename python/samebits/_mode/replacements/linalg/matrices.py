"""What the factorisations share: checks, layouts, and arithmetic on real or complex matrices."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ...._tensor import LONG_DTYPES
from ...kernels import call_with_complex, require, usual

# The columns that are factored at a time. It is part of the definition of the results.
BLOCK = 64
_SUPPORTED = (torch.float32, torch.float64, torch.complex64, torch.complex128)


def check_matrices(first: Tensor, *others: Tensor, is_square: bool = False) -> None:
    """Declines what PyTorch rejects. Only the first has to be square."""
    require(first.dtype in _SUPPORTED, "f32, f64 or their complex dtypes")
    require(all(x.dtype is first.dtype for x in others), "operands of one dtype")
    require(all(x.dim() >= 2 for x in (first, *others)), "matrices")
    require(not is_square or first.shape[-1] == first.shape[-2], "a square matrix")


def is_vector_side(a: Tensor, b: Tensor) -> bool:
    """Whether PyTorch takes the right-hand side b for a vector, or a batch of them."""
    return bool(b.dim() == 1 or b.shape == a.shape[:-1])


def with_one_batch(*matrices: Tensor) -> Sequence[Tensor]:
    batches = {x.shape[:-2] for x in matrices}
    if len(batches) == 1:
        return matrices
    batch = torch.broadcast_shapes(*batches)
    return [x.expand(*batch, -1, -1) for x in matrices]


def raise_for(info: Tensor, name: str) -> None:
    """Raises PyTorch's error for the function `name`, if any matrix's `info` is not 0."""
    torch.ops.aten._linalg_check_errors(info.contiguous(), name, is_matrix=not info.dim())


def first_failure(earlier: Tensor, later: Tensor, offset: int) -> Tensor:
    """Joins the `info` of two blocks, of which the later one starts at column `offset`."""
    return torch.where((earlier == 0) & (later != 0), later + offset, earlier)


def first_zero_on_diagonal(a: Tensor) -> Tensor:
    """As an `info`: its place from 1, or 0 if there is none."""
    is_zero = a.diagonal(dim1=-2, dim2=-1) == 0
    return torch.nn.functional.pad(is_zero.int(), (1, 0)).argmax(-1).int()


def empty_columns(like: Tensor, shape: Sequence[int], dtype: torch.dtype | None = None) -> Tensor:
    """Column-major matrices, as PyTorch's factorisations give."""
    return like.new_empty((*shape[:-2], shape[-1], shape[-2]), dtype=dtype).mT


def in_columns(a: Tensor) -> Tensor:
    return a.mT.resolve_conj().contiguous().mT


def copy_in_columns(a: Tensor) -> Tensor:
    return empty_columns(a, a.shape).copy_(a)


def identity(like: Tensor, rows: int, columns: int) -> Tensor:
    """Column-major, with the batch axes of the matrices `like`."""
    made = empty_columns(like, (*like.shape[:-2], rows, columns)).zero_()
    made.diagonal(dim1=-2, dim2=-1).fill_(1)
    return made


def operate(name: str, *inputs: Tensor, batch_rank: int | None = None, **attrs: Any) -> Any:
    """Calls a matrix operator. Those of its outputs that are matrices are column-major."""
    first = inputs[0]
    matrix_rank = first.dim() if batch_rank is None else batch_rank + 2

    def allocate(shape: Sequence[int], number: int) -> Tensor:
        dtype = getattr(torch, LONG_DTYPES[number])
        if len(shape) == matrix_rank:
            return empty_columns(first, shape, dtype)
        return first.new_empty(shape, dtype=dtype)

    return call_with_complex(name, inputs, allocate, **attrs)


def product(a: Tensor, b: Tensor) -> Tensor:
    """As `a @ b`, which autocast would round to 16 bits."""
    return call_with_complex("contract", (a, b), usual, spec="...mk,...kn->...mn")


def less_product(c: Tensor, a: Tensor, b: Tensor, *, in_place: bool = False) -> Tensor:
    """`c - a @ b`, laid out as c is."""
    out = c if in_place else torch.empty_like(c)
    spec = "...mk,...kn->...mn"
    return call_with_complex("contract", (a, b, c), out, spec=spec, alpha=-1.0, beta=1.0)


def times(a: Tensor, b: Tensor) -> Tensor:
    return call_with_complex("mul", (a, b), usual)


def over(a: Tensor, b: Tensor) -> Tensor:
    return call_with_complex("div", (a, b), usual)


def pairwise_product(terms: Tensor) -> Tensor:
    """The tree of `prod` along the last axis, for real or complex numbers."""
    if not terms.is_complex():
        return terms.prod(-1)
    count = terms.shape[-1]
    padding = (1 << max(count - 1, 0).bit_length()) - count
    terms = torch.cat((terms, terms.new_ones((*terms.shape[:-1], padding))), -1)
    while terms.shape[-1] > 1:
        terms = times(terms[..., ::2], terms[..., 1::2])
    return terms[..., 0]


def take_rows(a: Tensor, rows: Tensor) -> Tensor:
    """Row i of the result is row `rows[..., i]` of a."""
    return a.mT.gather(-1, rows.long()[..., None, :].expand(a.mT.shape)).mT


def put_rows(a: Tensor, rows: Tensor) -> Tensor:
    """Undoes `take_rows`."""
    places = rows.long()[..., None, :].expand(a.mT.shape)
    return empty_columns(a, a.shape).mT.scatter_(-1, places, a.mT).mT


def largest_parts(x: Tensor) -> Tensor:
    """The magnitude of each element, or of its larger part."""
    return torch.maximum(x.real.abs(), x.imag.abs()) if x.is_complex() else x.abs()


def power_of_two_near(size: Tensor) -> Tensor:
    """The largest power of two that is at most `size`, held among the normal numbers."""
    is_f32 = size.dtype is torch.float32
    integer, fraction_bits, largest = (torch.int32, 23, 254) if is_f32 else (torch.int64, 52, 2046)
    field = (size.abs().view(integer) >> fraction_bits).clamp(1, largest)
    return (field << fraction_bits).view(size.dtype)


def scaled_to_one(a: Tensor) -> tuple[Tensor, Tensor]:
    """Each matrix divided by a power of two near its largest part, and those as 1x1 matrices."""
    if not a.numel():
        return a, a.real.new_ones((*a.shape[:-2], 1, 1))
    unit = power_of_two_near(largest_parts(a).amax((-2, -1), keepdim=True))
    return a / unit, unit
