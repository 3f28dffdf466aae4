"""Eigenvalues and singular values, and their vectors."""

from torch import Tensor

from ...forms import with_out
from ...kernels import require
from ...registry import replaces
from . import qr
from .matrices import (
    BLOCK,
    check_matrices,
    identity,
    in_columns,
    operate,
    raise_for,
    scaled_to_one,
    times,
)

_INPUT_HAS_NAN = -4  # the `info` for which PyTorch's svd says so


def _reflect(reflectors: Tensor, c: Tensor) -> Tensor:
    """For the reflectors of a reduction, each of which has its tau on the diagonal."""
    return qr.reflect(reflectors, reflectors.diagonal(dim1=-2, dim2=-1), c)


def _of_unit_length(vectors: Tensor) -> Tensor:
    """Thousands of rotations, whose cosines often round up to 1, lengthen a column slightly."""
    if vectors.shape[-2] <= BLOCK:
        return vectors
    return vectors.div_((vectors * vectors).sum(-2, keepdim=True).sqrt())


def _embedded(vectors: Tensor, like: Tensor, rows: int, columns: int) -> Tensor:
    """A square matrix as the top left corner of an identity."""
    whole, count = identity(like, rows, columns), vectors.shape[-1]
    whole[..., :count, :count] = vectors
    return whole


def _turn_to_positive(vectors: Tensor, *partners: Tensor) -> None:
    """Makes the first largest entry of each column real and positive, in place. The leading columns
    of each partner get the same factors."""
    if not vectors.numel():
        return
    places = vectors.abs().argmax(-2, keepdim=True)
    peaks = vectors.gather(-2, places)
    phases = peaks.sgn().conj()
    for each in (vectors, *partners):
        columns = each[..., : vectors.shape[-1]]
        if each.is_complex():
            columns.copy_(times(columns, phases))
        else:
            columns.mul_(phases)
    if vectors.is_complex():
        vectors.scatter_(-2, places, peaks.abs().to(vectors.dtype))


@replaces("_linalg_eigh")
def eigh(a: Tensor, uplo: str = "L", has_vectors: bool = True) -> tuple[Tensor, Tensor]:
    check_matrices(a, is_square=True)
    require(uplo in ("L", "U", "l", "u"), "UPLO to be L or U")
    lower = (a if uplo in "Ll" else a.mH).tril()
    if a.is_complex():
        lower.diagonal(dim1=-2, dim2=-1).imag.zero_()
    lower, unit = scaled_to_one(lower)
    reflectors, *diagonals = operate("tridiagonalize", lower)
    values, vectors, info = operate(
        "tridiagonal_eigh", *diagonals, batch_rank=a.dim() - 2, vectors=has_vectors
    )
    if a.shape[-1] > 2:  # PyTorch does not iterate on a smaller matrix, and gives NaN for it
        raise_for(info, "linalg.eigh")
    if not has_vectors:
        return values * unit[..., 0], a.new_empty(0)
    vectors = _of_unit_length(vectors).to(a.dtype)
    vectors[..., 1:, :] = _reflect(reflectors[..., 1:, :-1], vectors[..., 1:, :])
    _turn_to_positive(vectors)
    return values * unit[..., 0], vectors


def _svd_of_tall(a: Tensor, left_count: int | None) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """U with that many columns, the values, V and `info`. With None, U and V are empty."""
    rows, columns = a.shape[-2:]
    if columns > BLOCK and 2 * rows >= 3 * columns:  # QR is blocked, and so is quicker
        factors, tau = qr.factor(a)
        triangle = factors[..., :columns, :].triu()
        u, values, v, info = _svd_of_tall(triangle, left_count and columns)
        if left_count is not None:
            u = qr.reflect(factors, tau, _embedded(u, a, rows, left_count))
        return u, values, v, info
    left, right, *diagonals = operate("bidiagonalize", a)
    values, u, v, info = operate(
        "bidiagonal_svd", *diagonals, batch_rank=a.dim() - 2, vectors=left_count is not None
    )
    if left_count is not None:
        u = _reflect(left, _embedded(_of_unit_length(u), a, rows, left_count))
        v = _of_unit_length(v).to(a.dtype)
        v[..., 1:, :] = _reflect(right, v[..., 1:, :])
    return u, values, v, info


def _raise_unless_infinite(a: Tensor, info: Tensor) -> None:
    """As in PyTorch, a NaN is an error, and an infinity gives NaN."""
    if info.any():
        info = info.masked_fill(a.isinf().flatten(-2).any(-1), 0)
        raise_for(info.masked_fill(a.isnan().flatten(-2).any(-1), _INPUT_HAS_NAN), "linalg.svd")


@replaces("_linalg_svd")
def svd(
    a: Tensor, full_matrices: bool = False, has_vectors: bool = True, *, driver: str | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    check_matrices(a)
    require(driver is None, "no driver, since those are cuSOLVER's")
    is_wide = a.shape[-2] < a.shape[-1]
    tall, unit = scaled_to_one(a.mH.resolve_conj() if is_wide else a)
    left_count = tall.shape[-2 if full_matrices else -1] if has_vectors else None
    u, values, v, info = _svd_of_tall(tall, left_count)
    _raise_unless_infinite(a, info)
    if not has_vectors:
        return a.new_empty(0), values * unit[..., 0], a.new_empty(0)
    u, v = (v, u) if is_wide else (u, v)
    _turn_to_positive(v[..., : values.shape[-1]], u)
    return u, values * unit[..., 0], in_columns(v.mH)


def _eig(a: Tensor, has_vectors: bool, name: str) -> tuple[Tensor, Tensor]:
    check_matrices(a, is_square=True)
    values, vectors, info = operate("eig", a, vectors=has_vectors)
    if info.any():
        if not a.isfinite().all():
            raise RuntimeError(f"{name}: input tensor should not contain infs or NaNs.")
        raise_for(info, name)
    return values, vectors


@replaces("linalg_eig")
def eig(a: Tensor) -> tuple[Tensor, Tensor]:
    return _eig(a, True, "torch.linalg.eig")


@replaces("_linalg_eigvals")
def eigvals(a: Tensor) -> Tensor:
    return _eig(a, False, "torch.linalg.eigvals")[0]


# PyTorch composes the functional form from the two above, but this one has a kernel of its own.
replaces("linalg_eigvals.out")(with_out(eigvals, ["out"], False, None))
