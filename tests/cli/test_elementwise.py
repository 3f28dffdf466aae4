"""Elementwise operators, casts and permutation against NumPy, bit for bit."""

import numpy as np
import pytest
from tensors import FLOATS, INTEGERS, NUMPY_DTYPES, BFloat16, assert_same, random

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

UNARY = {
    "neg": np.negative,
    "abs": np.abs,
    "sqrt": np.sqrt,
    "rcp": np.reciprocal,
    "relu": lambda x: np.where(x <= 0, x.dtype.type(0), x),
    "floor": np.floor,
    "ceil": np.ceil,
}
BINARY = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "equal": np.equal,
    "not_equal": np.not_equal,
    "less": np.less,
    "less_equal": np.less_equal,
    "greater": np.greater,
    "greater_equal": np.greater_equal,
}


def awkward(dtype, seed=0):
    """Random values, then the dtype's extremes."""
    if dtype in FLOATS:
        limits = np.finfo(dtype)
        extremes = [0, np.inf, -np.inf, np.nan, limits.max, limits.min, limits.tiny / 4]
    else:
        extremes = [0, 1, np.iinfo(dtype).max, np.iinfo(dtype).min]
    return np.concatenate([random(30, dtype, seed), np.array(extremes, dtype)])


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", UNARY)
def test_unary(cli, name, dtype):
    x = awkward(dtype)
    assert_same(cli.op(name, x), UNARY[name](x))


@pytest.mark.parametrize("dtype", ["int8", "int64", "uint16"])
@pytest.mark.parametrize("name", ["neg", "abs", "relu"])
def test_unary_on_integers(cli, name, dtype):
    x = awkward(dtype)
    assert_same(cli.op(name, x), UNARY[name](x))


@pytest.mark.parametrize("dtype", [*FLOATS, "int8", "int64", "uint32"])
@pytest.mark.parametrize("name", BINARY)
def test_binary_on_every_pair_of_values(cli, name, dtype):
    a, b = awkward(dtype)[:, None], awkward(dtype, seed=1)
    assert_same(cli.op(name, a, b), BINARY[name](a, b))


@pytest.mark.parametrize(
    "dtypes",
    ["float16 float32", "float32 float64", "int8 uint8", "int32 uint32", "bool int16"],
)
def test_mixed_dtypes_promote(cli, dtypes):
    a, b = (random(40, dtype) for dtype in dtypes.split())
    assert_same(cli.op("add", a, b), a + b)


@pytest.mark.parametrize(
    "shapes", [[(), ()], [(), (3,)], [(2, 1, 4), (3, 1)], [(0, 3), (3,)]], ids=str
)
def test_broadcasting(cli, shapes):
    a, b = random(shapes[0]), random(shapes[1], seed=1)
    assert_same(cli.op("sub", a, b), a - b)


def test_scales_functions_and_modes(cli):
    a, b = random((20, 33)), random((33, 20), seed=1)
    actual = cli.op("mul", a, b, alpha=0.3, beta=-1.7, f="abs", g="floor", modes="ij,ji->ij")
    assert_same(actual, (np.float32(0.3) * np.abs(a)) * (np.float32(-1.7) * np.floor(b.T)))


def test_ternary(cli):
    a, b, c = random((17, 3, 18)), random((18, 17), seed=1), random((3, 3), seed=2)
    attributes = {"alpha": 0.3, "gamma": 1.7, "h": "abs", "inner": "maximum", "outer": "div"}
    actual = cli.op("ternary", a, b, c, modes="ijk,ki,jj->kji", **attributes)
    inner = np.maximum(np.float32(0.3) * a.T, b[:, None, :])
    assert_same(actual, inner / (np.float32(1.7) * np.abs(np.diag(c))[:, None]))


def test_axpy(cli):
    x, y = random(100), random(100, seed=1)
    assert_same(cli.op("axpy", x, y, alpha=0.3), np.float32(0.3) * x + y)


@pytest.mark.parametrize("dtype", ["float32", "float16", "int64"])
def test_where(cli, dtype):
    condition, a, b = random((5, 1), "bool"), random((5, 40), dtype), random(40, dtype, seed=1)
    assert_same(cli.op("where", condition, a, b), np.where(condition, a, b))


@pytest.mark.parametrize("source", NUMPY_DTYPES)
def test_cast(cli, source):
    x = random(70, source)
    if source in FLOATS:
        x = np.clip(np.abs(x) * 40, 0, 127).astype(source)
    for target in NUMPY_DTYPES:
        assert_same(cli.op("cast", x, dtype=target), x.astype(target))


@pytest.mark.parametrize("target", INTEGERS)
def test_cast_to_integers_truncates_and_saturates(cli, target):
    x = np.array([np.nan, np.inf, -np.inf, 1e30, -1e30, 2.9, -2.9], np.float32)
    low, high = np.iinfo(target).min, np.iinfo(target).max
    expected = np.array([0, high, low, high, low, 2, max(low, -2)], target)
    assert_same(cli.op("cast", x, dtype=target), expected)


def test_cast_to_bf16_rounds_to_even_on_every_instruction_set(cli):
    x = np.concatenate([np.array([0x3F80C000, 0x3F818000], np.uint32).view(np.float32), random(70)])
    expected = BFloat16.rounded(x)
    assert list(expected.bits[:2]) == [0x3F81, 0x3F82]
    for isa in cli.instruction_sets():
        cli.succeeds(
            "op", "cast", *cli.save(x), "--dtype=bf16", "--isa", isa, "-o", "y.safetensors"
        )
        assert_same(cli.load("y.safetensors").bits, expected.bits)
    assert_same(cli.op("cast", expected, dtype="f32"), expected.widened())


@pytest.mark.parametrize("dtype", ["bool", "float16", "float32", "int64"])
def test_permute(cli, dtype):
    x = random((19, 3, 35), dtype)
    assert_same(cli.op("permute", x), x.T)
    assert_same(cli.op("permute", x, axes="1,-1,0"), x.transpose(1, 2, 0))


def test_permute_scales_and_converts(cli):
    x = random((19, 35))
    actual = cli.op("permute", x, alpha=0.3, dtype="f16")
    assert_same(actual, (np.float32(0.3) * x.T).astype(np.float16))
