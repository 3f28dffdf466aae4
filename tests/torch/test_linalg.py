"""torch.linalg under the mode: residuals on hard matrices, the definitions, and the batch."""

import math

import numpy as np
import pytest
import samebits.torch
import torch
from conftest import needs_full, same
from torch import linalg

DTYPES = [torch.float32, torch.float64, torch.complex64, torch.complex128]
SMALL, BLOCKED = 7, 139  # the latter has two whole blocks and a part of one
# The larger size takes every blocked path, which does not depend on the precision.
SIZES = [
    *((dtype, SMALL) for dtype in DTYPES),
    (torch.float32, BLOCKED),
    pytest.param(torch.complex128, BLOCKED, marks=needs_full),
]


@pytest.fixture(scope="module", autouse=True)
def one_mode_for_all():
    """Turning it on takes longer than most of these tests do."""
    threads = torch.get_num_threads()
    samebits.torch.enable()
    yield
    samebits.torch.disable()
    torch.set_num_threads(threads)


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def wide(x):
    """NumPy measures the residuals, in f64."""
    return x.detach().resolve_conj().numpy().astype(np.complex128 if x.is_complex() else np.float64)


def adjoint(x):
    return x.conj().swapaxes(-1, -2)


def assert_near(actual, expected, dtype, roundings=4):
    """Each matrix, to that many roundings of its largest entry for each of its rows or columns."""
    limits = torch.finfo(dtype)
    scale = abs(expected).max((-2, -1), keepdims=True, initial=limits.tiny)
    error = (abs(actual - expected) / scale).max(initial=0)
    assert error <= roundings * limits.eps * max(*expected.shape[-2:], 8)


def assert_orthonormal(q):
    assert_near(adjoint(wide(q)) @ wide(q), np.eye(q.shape[-1]), q.dtype)


def assert_peaks_are_positive(vectors):
    sizes = abs(wide(vectors))
    is_peak = sizes >= sizes.max(-2, keepdims=True) * (1 - 8 * torch.finfo(vectors.dtype).eps)
    assert (is_peak & (wide(vectors) == sizes)).any(-2).all()


def hard_matrices(rows, columns, dtype):
    """One batch, so that easy and hard neighbours meet."""
    count, limits = min(rows, columns), torch.finfo(dtype)
    plain = torch.randn(rows, columns, dtype=dtype)
    left, right = (linalg.qr(torch.randn(n, count, dtype=dtype)).Q for n in (rows, columns))
    falling = torch.logspace(0, math.log10(limits.eps) * 2, count).to(dtype)
    return torch.stack(
        [
            plain,
            plain * (limits.max / 1e4),
            plain * (limits.tiny * 1e4),
            (left * falling) @ right.mH,
            (left * (torch.arange(count) % 3)) @ right.mH,  # three repeated singular values
            plain[:, :2] @ plain[:2],
            plain * torch.logspace(-15, 0, rows)[:, None] * torch.logspace(-15, 0, columns),
            torch.ones_like(plain),
            torch.zeros_like(plain),
            torch.eye(rows, columns, dtype=dtype),
            torch.eye(rows, columns, dtype=dtype).roll(1, 0),
            plain.tril(),
            torch.ones_like(plain).triu(1).tril(1),
        ]
    )


def shapes(size):
    return [(size, size), (2 * size, size), (size, size + 3)]


def definite(*shape, dtype=torch.float32):
    x = torch.randn(*shape, 2 * shape[-1], dtype=dtype)
    return x @ x.mH


@pytest.mark.parametrize(("dtype", "size"), SIZES)
def test_lu_and_qr_multiply_back(dtype, size):
    for shape in shapes(size):
        a = hard_matrices(*shape, dtype)
        p, lower, upper = map(wide, linalg.lu(a))
        assert_near(p @ lower @ upper, wide(a), dtype)
        assert abs(lower).max() <= math.sqrt(2)
        for mode in ("reduced", "complete"):
            q, r = linalg.qr(a, mode)
            assert_near(wide(q) @ wide(r), wide(a), dtype)
            assert_orthonormal(q)
            assert torch.equal(r, r.triu()) and not wide(r.diagonal(0, -2, -1)).imag.any()


@pytest.mark.parametrize(("dtype", "size"), SIZES)
def test_the_svd_is_as_defined(dtype, size):
    for shape, is_full in zip(shapes(size), (False, True, False), strict=True):
        a = hard_matrices(*shape, dtype)
        u, values, vh = linalg.svd(a, full_matrices=is_full)
        assert_near(wide(u)[..., :size] * wide(values)[:, None] @ wide(vh), wide(a), dtype)
        assert_orthonormal(u)
        assert_orthonormal(vh.mH)
        assert_peaks_are_positive(vh.mH)
        assert (values >= 0).all() and (values.diff() <= 0).all()
        assert same(linalg.svdvals(a), values)


@pytest.mark.parametrize(("dtype", "size"), SIZES)
def test_eigh_is_as_defined(dtype, size):
    a = hard_matrices(size, size, dtype)
    a = torch.cat((a + a.mH, a[3:6] @ a[3:6].mH))
    spoilt = a.tril() + torch.full_like(a, math.nan).triu(1)
    values, vectors = linalg.eigh(spoilt)
    assert_near(wide(vectors) * wide(values)[:, None] @ adjoint(wide(vectors)), wide(a), dtype)
    assert_orthonormal(vectors)
    assert_peaks_are_positive(vectors)
    assert (values.diff() >= 0).all() and same(linalg.eigvalsh(spoilt.mH, "U"), values)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("size", [2, 3, 24])
def test_eig_is_as_defined(dtype, size):
    a = hard_matrices(size, size, dtype)
    values, vectors = linalg.eig(a)
    residual = wide(a) @ wide(vectors) - wide(vectors) * wide(values)[:, None]
    assert_near(wide(a) + residual, wide(a), dtype)
    assert_near(np.linalg.norm(wide(vectors), axis=-2), np.ones((len(a), size)), dtype)
    assert_peaks_are_positive(vectors)
    assert (values.real.diff() <= 0).all() and same(linalg.eigvals(a), values)
    assert sorted(values[-2].real.tolist()) == sorted(a[-2].diagonal().real.tolist())
    if not dtype.is_complex:
        starts_pair, is_real = values.imag[:, :-1] > 0, values.imag == 0
        assert 2 * starts_pair.sum() + is_real.sum() == values.numel()
        assert torch.equal(values[:, :-1][starts_pair].conj(), values[:, 1:][starts_pair])
        assert not vectors.mT[is_real].imag.any()


def test_balancing_spoils_no_eigenvector():
    exponents = torch.rand(2000, 6, 6, dtype=torch.float64) * -40
    a = torch.randint(-1, 2, exponents.shape) * 10**exponents
    values, vectors = linalg.eig(a)
    residual = wide(a) @ wide(vectors) - wide(vectors) * wide(values)[:, None]
    assert_near(wide(a) + residual, wide(a), a.dtype, roundings=30)
    assert same(linalg.eigvals(a), values)


def test_a_graded_matrix_keeps_its_small_values():
    scales = torch.logspace(0, -12, 5, dtype=torch.float64)
    a = definite(5, dtype=torch.float64) * scales * scales[:, None]
    for values in (linalg.eigvalsh(a), linalg.svdvals(a)):
        assert values.log().sum() == pytest.approx(np.linalg.slogdet(wide(a))[1], abs=1e-6)


def test_values_that_are_a_few_roundings_apart_converge():
    for dtype in (torch.float32, torch.float64):
        eps = torch.finfo(dtype).eps
        noise = torch.randn(2000, 4, 4, dtype=dtype) * torch.rand(2000, 1, 1, dtype=dtype)
        a = torch.eye(4, dtype=dtype) + noise * (20 * eps)
        for values in (linalg.svdvals(a), linalg.eigvalsh(a), linalg.eigvals(a)):
            assert (values - 1).abs().max() < 200 * eps


@pytest.mark.parametrize(("dtype", "size"), SIZES)
def test_the_solvers_solve(dtype, size):
    a, b = definite(2, size, dtype=dtype), torch.randn(2, size, 3, dtype=dtype)
    general = (a + 2 * a.tril(-1) / math.sqrt(size)).roll(3, -2)
    factors = linalg.lu_factor(general)
    for matrix, x in [
        (general, linalg.solve(general, b)),
        (general.mH, linalg.solve(general, b.mH, left=False).mH),
        (general, linalg.inv(general) @ b),
        (general.mH, linalg.lu_solve(*factors, b, adjoint=True)),
        (a, torch.cholesky_solve(b, linalg.cholesky(a))),
        (a, torch.cholesky_inverse(linalg.cholesky(a, upper=True), upper=True) @ b),
        (general, linalg.lstsq(general, b).solution),
        (general, linalg.lstsq(general, b, driver="gels").solution),
        (general, linalg.pinv(general) @ b),
    ]:
        assert_near(wide(matrix) @ wide(x), wide(b), dtype, roundings=30)


@pytest.mark.parametrize(
    ("dtype", "hermitian"),
    [
        (torch.float64, False),
        (torch.complex128, True),
        pytest.param(torch.complex128, False, marks=needs_full),
    ],
)
def test_ldl_takes_the_pivots_that_pytorch_does(dtype, hermitian):
    a, b = torch.randn(20, 9, 9, dtype=dtype), torch.randn(20, 9, 2, dtype=dtype)
    a[:10].diagonal(0, -2, -1).zero_()
    a = a + (a.mH if hermitian else a.mT)
    factors, pivots = linalg.ldl_factor(a, hermitian=hermitian)
    x = linalg.ldl_solve(factors, pivots, b, hermitian=hermitian)
    assert_near(wide(a) @ wide(x), wide(b), dtype, roundings=300)
    samebits.torch.disable()
    expected = linalg.ldl_factor(a, hermitian=hermitian)
    samebits.torch.enable()
    assert torch.equal(pivots, expected.pivots) and (pivots < 0).any() and (pivots > 0).any()
    torch.testing.assert_close(factors, expected.LD)


def test_least_squares_finds_the_shortest_solution():
    a = torch.randn(9, 3, dtype=torch.float64) @ torch.randn(3, 5, dtype=torch.float64)
    b = torch.randn(9, 2, dtype=torch.float64)
    found = linalg.lstsq(a, b)
    assert found.rank == 3
    assert_near(wide(found.solution), np.linalg.lstsq(wide(a), wide(b), 1e-12)[0], a.dtype, 100)


def test_a_determinant_overflows_only_if_its_value_does():
    big, small = 2.0**1000, 2.0**-1000
    diagonals = [
        [big, big, small, -small],
        [big, big, 1, 1],
        [small, small, 1, 1],
        [big, big, 0, 1],
    ]
    a = torch.tensor(diagonals, dtype=torch.float64).diag_embed()
    assert linalg.det(a).tolist() == [-1, math.inf, 0, 0]
    assert linalg.slogdet(a).sign.tolist() == [-1, 1, 1, 0]
    assert linalg.slogdet(a).logabsdet[1] == pytest.approx(2000 * math.log(2))


def test_the_exponential_of_a_rotation_and_of_a_decay():
    angles = torch.tensor([0, 1e-9, 0.9, 50, 1e4], dtype=torch.float64)
    turned = linalg.matrix_exp(angles[:, None, None] * torch.tensor([[0, -1], [1, 0]]))
    torch.testing.assert_close(turned[:, :, 0], torch.stack((angles.cos(), angles.sin()), -1))
    assert linalg.matrix_exp(-80 * torch.eye(2))[0, 0] == pytest.approx(math.exp(-80), 1e-6, 0)
    assert not linalg.matrix_exp(-1e308 * torch.eye(2, dtype=torch.float64)).any()


@pytest.mark.parametrize("size", [SMALL, BLOCKED])
def test_info_names_the_column_that_failed(size):
    a = definite(3, size)
    a[1, -2], a[1, :, -2], a[2, 2, 2] = 0, 0, math.nan
    found = linalg.cholesky_ex(a)
    assert found.info.tolist() == [0, size - 1, 3]
    assert same(found.L[0], linalg.cholesky(a[0])) and found.L[1].isfinite().all()
    for info in (linalg.lu_factor_ex(a).info, linalg.inv_ex(a).info, linalg.solve_ex(a, a).info):
        assert info.tolist() == [0, size - 1, 0]
    for function in (linalg.cholesky, linalg.inv):
        with pytest.raises(linalg.LinAlgError, match=rf"Batch element 1.* {size - 1} is"):
            function(a)


@pytest.mark.parametrize("bad", [math.nan, math.inf])
def test_what_is_not_finite_is_an_error_or_nan(bad):
    a = definite(2, 5)
    a[1, 3, 1] = bad
    with pytest.raises(linalg.LinAlgError, match=r"Batch element 1.*failed to converge"):
        linalg.eigh(a)
    with pytest.raises(RuntimeError, match="infs or NaNs"):
        linalg.eigvals(a)
    if math.isnan(bad):
        with pytest.raises(linalg.LinAlgError, match="non-finite"):
            linalg.svd(a)
    else:
        assert all(x[1].isnan().all() and x[0].isfinite().all() for x in linalg.svd(a))
    for x in (linalg.qr(a).Q, linalg.matrix_exp(a), linalg.det(a), linalg.ldl_factor_ex(a).LD):
        assert x[0].isfinite().all() and not x[1].isfinite().all()


def test_bad_arguments_get_pytorchs_errors():
    a = torch.ones(3, 3)
    for message, mistake in {
        "square": lambda: linalg.eigh(a[:2]),
        "same dtype": lambda: linalg.solve(a, a.double()),
        "Incompatible shapes": lambda: linalg.solve(a, a[:2]),
        "floating point or complex": lambda: linalg.inv(a.long()),
        "without pivoting": lambda: linalg.lu(a, pivot=False),
        "full rank": lambda: linalg.lstsq(a.tril(-1), a, driver="gels"),
        "[Pp]ivots": lambda: linalg.ldl_solve(a, torch.tensor([1, 2, -3]).int(), a),
        "at least 2 dimensions": lambda: linalg.lstsq(a[0], a[0]),
        "Half": lambda: linalg.eig(a.half()),
        "must be batches of square": lambda: torch.cholesky_inverse(a[:2]),
        "Incompatible shapes of A and B": lambda: linalg.solve_triangular(a, a[:2], upper=True),
        "number of columns": lambda: torch.cdist(a, a[:, :2]),
    }.items():
        with pytest.raises(RuntimeError, match=message):
            mistake()


FUNCTIONS = {
    "cholesky": linalg.cholesky,
    "det": lambda a: linalg.det(a / a.shape[-1]),
    "eig": lambda a: linalg.eig(a)[1].abs(),
    "eigh": lambda a: linalg.eigh(a)[1].abs(),
    "inv": linalg.inv,
    "lstsq": lambda a: linalg.lstsq(a[..., 2:], a[..., :2]).solution,
    "matrix_exp": lambda a: linalg.matrix_exp(a / -20),
    "qr": lambda a: linalg.qr(a).Q,
    "slogdet": lambda a: linalg.slogdet(a).logabsdet,
    "solve": lambda a: linalg.solve(a, a.flip(-1).sin()),
    "svd": lambda a: linalg.svd(a).U.abs(),
}


def with_gradient(function, a):
    a = a.detach().requires_grad_()
    result = function(a)
    return result, *torch.autograd.grad(result, a, result.detach().cos())


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("size", [5, pytest.param(BLOCKED, marks=needs_full)])
def test_neighbours_layout_threads_and_autocast_change_no_bit(name, size):
    a = definite(3, size) + torch.rand(3, size, size) / 10
    a[0] *= 30
    torch.set_num_threads(3)
    together = with_gradient(FUNCTIONS[name], a)
    for alone in (a[1], a[1].mT.contiguous().mT):
        assert all(map(same, with_gradient(FUNCTIONS[name], alone), (x[1] for x in together)))
    torch.set_num_threads(1)
    with torch.autocast("cpu"), torch.inference_mode():
        assert same(FUNCTIONS[name](a[1]), together[0][1])


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("dtype", [torch.float64, pytest.param(torch.complex128, marks=needs_full)])
def test_derivatives_agree_with_differences(name, dtype):
    def function(x):
        return FUNCTIONS[name](x + x.mH if name in ("cholesky", "eigh") else x)

    a = (definite(3, dtype=dtype) + torch.randn(3, 3, dtype=dtype) / 4).requires_grad_()
    assert torch.autograd.gradcheck(function, a, check_forward_ad=True)


def test_transforms_read_the_saved_factors_rightly():
    a = torch.randn(3, 4, 4, dtype=torch.float64)
    for batch in (a, a.permute(1, 2, 0).contiguous().permute(2, 0, 1)):
        for transform in (torch.func.grad, torch.func.jacfwd):
            slopes = torch.func.vmap(transform(lambda x: linalg.slogdet(x).logabsdet))(batch)
            torch.testing.assert_close(slopes, linalg.inv(a).mT)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
@pytest.mark.parametrize("upper", [False, True])
def test_substitution_takes_each_solved_row_from_the_others(dtype, upper):
    a, b = (torch.randn(70, 70) / 8 + torch.eye(70)).to(dtype), torch.randn(2, 70, 35).to(dtype)
    working = torch.promote_types(dtype, torch.float32)
    x, triangle = b.to(working, copy=True).numpy(), a.to(working).numpy()
    for at in reversed(range(70)) if upper else range(70):
        rest = slice(at) if upper else slice(at + 1, None)
        x[:, at] /= triangle[at, at]
        x[:, rest] -= triangle[rest, at, None] * x[:, at, None]
    assert same(linalg.solve_triangular(a, b, upper=upper), torch.from_numpy(x).to(dtype))


@pytest.mark.parametrize("p", [0, 0.5, 1, 2, 3, math.inf])
def test_a_distance_does_not_depend_on_the_other_points(p):
    x, y = torch.randn(30, 70) + 1000, torch.randn(40, 70) + 1000
    many = with_gradient(lambda x: torch.cdist(x, y, p), x)
    assert all(
        map(same, with_gradient(lambda x: torch.cdist(x, y, p), x[:2]), (z[:2] for z in many))
    )
    assert same(torch.cdist(y[:3], x, p), many[0].T[:3])
    expected = np.linalg.norm(wide(x)[:, None] - wide(y), p, axis=-1)
    np.testing.assert_allclose(wide(many[0]), expected, rtol=2e-6)
    points = torch.randn(260, 2)
    rows, columns = torch.triu_indices(260, 260, 1)
    assert same(torch.pdist(points, p), torch.cdist(points, points, p)[rows, columns])


def test_what_training_builds_on_them():
    weight = torch.nn.init.orthogonal_(torch.empty(20, 70))
    assert_orthonormal(weight.T)
    low_rank = torch.randn(60, 3) @ torch.randn(3, 40)
    for u, values, v in (torch.svd_lowrank(low_rank, 5), torch.pca_lowrank(low_rank, 5, False)):
        assert_near(wide(u * values @ v.T), wide(low_rank), torch.float32)
    a = definite(30, dtype=torch.float64)
    torch.testing.assert_close(torch.lobpcg(a, 2)[0], linalg.eigvalsh(a)[-2:].flip(0))
    layer = torch.nn.utils.parametrizations.orthogonal(torch.nn.Linear(5, 5))
    layer(torch.randn(2, 5))[:, 0].sum().backward()
    assert layer.parametrizations.weight.original.grad.any()
