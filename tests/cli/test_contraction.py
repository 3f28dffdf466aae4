"""einsum, contract, matmul and linear against NumPy."""

import numpy as np
import pytest
from tensors import INTEGERS, BFloat16, assert_same, assert_within, random

LENGTHS = {"b": 2, "i": 5, "j": 7, "k": 3, "l": 4, "m": 19, "n": 35, "o": 3, "z": 150, "B": 6}

SPECS = [
    "mz,zn->mn",
    "mz,nz->nm",
    "zm,zn->mn",
    "z,z->",
    "mz,z->m",
    "m,n->mn",
    "ij,ij->ij",
    "bmz,bzn->bmn",
    "mbz,nzb->nbm",
    "ijkl,lkmn->jnim",
    "ii->i",
    "ii",
    "iij,jkk->ik",
    "bii,bi->b",
    "obk,ijk->ioj",
    "ij,kl->",
    "ijk->kij",
    "ijk->j",
    "ji",
    "nj,jm",
    "iB,ik",
    " ij , jk -> ik ",
    ",ij->ji",
    "->",
    "",
    "ij,jk,kl->il",
    "bi,ijk,bk,j->b",
    "i,i,i->i",
    "ij,jk,kl,lm,mi",
]


def operands_of(shapes, dtype="float32"):
    return [random(shape, dtype, seed) for seed, shape in enumerate(shapes)]


def shapes_of(spec):
    terms = spec.replace(" ", "").split("->")[0].split(",")
    return [tuple(LENGTHS[label] for label in term) for term in terms]


def assert_einsum(actual, spec, operands, roundings=80):
    """A leaf of 64 and a few levels of the tree bound the roundings on any one product."""
    wide = [operand.astype(np.float64) for operand in operands]
    scale = np.einsum(spec, *map(np.abs, wide))
    assert_within(actual, np.einsum(spec, *wide), scale, roundings)


@pytest.mark.parametrize("spec", SPECS)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_einsum(cli, spec, dtype):
    operands = operands_of(shapes_of(spec), dtype)
    actual = cli.einsum(spec, *operands)
    assert actual.dtype == dtype
    assert_einsum(actual, spec, operands)


@pytest.mark.parametrize(
    ("spec", "shapes"),
    [
        ("...ij,...jk->...ik", [(2, 3, 4, 5), (2, 3, 5, 6)]),
        ("...ij,...jk->...ik", [(2, 1, 4, 5), (3, 5, 6)]),
        ("...ij,jk", [(2, 3, 4), (4, 5)]),
        ("i...j,j...->...i", [(3, 2, 4), (4, 2)]),
        ("...,...", [(3, 1), (4,)]),
        ("...ii->...i", [(2, 4, 4)]),
        ("...i,...i->...", [(4,), (4,)]),
        ("bij,bjk->bik", [(1, 3, 4), (5, 4, 2)]),
        ("ij,jk->ik", [(0, 3), (3, 4)]),
    ],
    ids=str,
)
def test_einsum_with_ellipsis_and_broadcasting(cli, spec, shapes):
    operands = operands_of(shapes)
    assert_einsum(cli.einsum(spec, *operands), spec, operands)


@pytest.mark.parametrize(
    "spec",
    ["ij,jk->iq", "ij,jk->ii", "ijk,jk->i", "ij->i", "i1,jk", "ij,jk->i->k", "..j,jk", "ii,jk"],
)
def test_a_spec_that_numpy_refuses_is_refused(cli, spec):
    cli.needs("einsum")
    operands = operands_of([(3, 4), (4, 5)])
    with pytest.raises(ValueError):
        np.einsum(spec, *operands)
    assert "input0.npy is f32[3,4]" in cli.fails(
        "einsum", spec, *cli.save(*operands), "-o", "y.npy"
    )


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_wrap_around(cli, dtype):
    operands = operands_of(shapes_of("mz,nz"), dtype)
    assert_same(cli.einsum("mz,nz", *operands), np.einsum("mz,nz", *operands))


def test_diagonal_then_sum(cli):
    counting = np.arange(16, dtype=np.float32).reshape(2, 2, 4)
    assert_same(cli.einsum("iij->i", counting), np.array([6, 54], np.float32))


def test_an_empty_contraction_is_zeros(cli):
    actual = cli.einsum("ik,kj->ij", *operands_of([(4, 0), (0, 4)]))
    assert_same(actual, np.zeros((4, 4), np.float32))


def test_elements_more_than_2_to_the_31_apart(cli):
    cli.needs("einsum")
    # A sparse file of 8 GiB, of which the diagonal touches 16 pages.
    path = cli.directory / "sparse.npy"
    sparse = np.lib.format.open_memmap(path, "w+", np.float16, (16,) * 8)
    expected = np.arange(1, 17, dtype=np.float16)
    sparse[(np.arange(16),) * 8] = expected
    del sparse
    cli.succeeds("einsum", "iiiiiiii->i", path, "-o", "y.npy")
    path.unlink()
    assert_same(np.load(cli.directory / "y.npy"), expected)


def test_alpha_scales_the_result(cli):
    operands = operands_of([(5, 70), (70, 6)])
    assert_same(
        cli.einsum("ij,jk", *operands, alpha=0.3), np.float32(0.3) * cli.einsum("ij,jk", *operands)
    )


def test_a_chain_goes_left_to_right_or_along_its_path(cli):
    a, b, c = operands_of([(5, 70), (70, 80), (80, 6)])

    def product(left, right):
        return cli.einsum("ij,jk->ik", left, right)

    assert_same(cli.einsum("ij,jk,kl->il", a, b, c), product(product(a, b), c))
    assert_same(cli.einsum("ij,jk,kl->il", a, b, c, path="1,2,0,1"), product(a, product(b, c)))


def test_16_bit_inputs_widen_and_round_once(cli):
    spec = "mz,nz->mn"
    a, b = operands_of(shapes_of(spec), "float16")
    wide = cli.einsum(spec, a.astype(np.float32), b.astype(np.float32))
    assert_einsum(wide, spec, [a, b])
    assert_same(cli.einsum(spec, a, b), wide.astype(np.float16))
    assert_same(cli.einsum(spec, a, b, dtype="f32"), wide)

    a, b = map(BFloat16.rounded, operands_of(shapes_of(spec)))
    wide = cli.einsum(spec, a.widened(), b.widened())
    assert_same(cli.einsum(spec, a, b).bits, BFloat16.rounded(wide).bits)
    assert_same(cli.einsum(spec, a.widened(), b), wide)


def test_one_digest_under_every_setting_and_layout(cli):
    cli.needs("einsum")
    a, b = operands_of([(2, 45, 700), (2, 70, 700)])
    settings = [["--isa", isa] for isa in cli.instruction_sets()]
    settings += [["--threads", threads] for threads in (1, 2, 3, 7)]
    digests = set()
    for operands in ([a, b], [np.asfortranarray(a), b], [a, np.asfortranarray(b)]):
        names = cli.save(*operands)
        digests |= {cli.json("einsum", "bmk,bnk->bmn", *names, *s)["digest"] for s in settings}
    assert len(digests) == 1


def test_a_row_or_a_broadcast_batch_has_the_bits_of_the_whole(cli):
    a, b = operands_of([(3, 20, 200), (1, 200, 33)])
    whole = cli.einsum("bmk,bkn->bmn", a, b.repeat(3, axis=0))
    assert_same(cli.einsum("...mk,...kn->...mn", a, b), whole)
    assert_same(cli.einsum("k,kn->n", a[2, 11], b[0]), whole[2, 11])


@pytest.mark.parametrize(
    "shapes",
    [
        [(19, 150), (150, 35)],
        [(9,), (9,)],
        [(9,), (2, 9, 4)],
        [(2, 4, 9), (9,)],
        [(2, 1, 4, 9), (3, 9, 5)],
    ],
    ids=str,
)
def test_matmul(cli, shapes):
    a, b = operands_of(shapes)
    exact = a.astype(np.float64) @ b.astype(np.float64)
    assert_within(cli.op("matmul", a, b), exact, np.abs(a) @ np.abs(b), 80)


@pytest.mark.parametrize("batch", [(), (6,), (2, 3)], ids=str)
def test_linear(cli, batch):
    x, weight, bias = operands_of([(*batch, 150), (35, 150), (35,)])
    product = cli.op("linear", x, weight)
    assert_einsum(product, "...k,nk->...n", [x, weight])
    assert_same(cli.op("linear", x, weight, bias), product + bias)


def test_contract(cli):
    spec = "mk,nk->mn"
    a, b, c = operands_of([(17, 70), (17, 70), (17, 17)])
    product = cli.op("contract", a, b, np.full_like(c, np.nan), spec=spec, beta=0)
    assert_einsum(product, spec, [a, b])
    for addend in (c, c[0]):
        actual = cli.op("contract", a, b, addend, spec=spec, alpha=0.3, beta=-1.7)
        assert_same(actual, np.float32(0.3) * product + np.float32(-1.7) * addend)
