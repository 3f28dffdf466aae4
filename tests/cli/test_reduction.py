"""Reductions against NumPy."""

import numpy as np
import pytest
from tensors import FLOATS, INTEGERS, NUMPY_DTYPES, assert_same, assert_within, random

AXES = [None, (0,), (-1,), (1,), (0, 2), (2, 1)]
SHAPE = (5, 9, 37)


def axis_attribute(axes):
    return {} if axes is None else {"axis": ",".join(map(str, axes))}


def tree(values, combine):
    """The order that docs/numerics.md defines, along axis 0."""
    if len(values) == 1:
        return values[0]
    half = 1 << (len(values) - 1).bit_length() - 1
    return combine(tree(values[:half], combine), tree(values[half:], combine))


@pytest.mark.parametrize("axes", AXES, ids=str)
@pytest.mark.parametrize("name", ["sum", "mean", "prod"])
def test_arithmetic_is_near_numpy_and_follows_the_tree(cli, name, axes):
    x = 1 + random(SHAPE) / np.float32(16)
    actual = cli.op(name, np.asfortranarray(x), **axis_attribute(axes))

    reduced = sorted(axis % 3 for axis in axes or range(3))
    rows = np.moveaxis(x, reduced, range(len(reduced))).reshape(-1, *actual.shape)
    exact = getattr(np, name)(x.astype(np.float64), axis=axes)
    assert_within(actual, exact, exact, len(rows) if name == "prod" else 13)
    defined = tree(rows, np.multiply if name == "prod" else np.add)
    assert_same(actual, defined / np.float32(len(rows)) if name == "mean" else defined)


@pytest.mark.parametrize("axes", AXES, ids=str)
@pytest.mark.parametrize("name", ["max", "min"])
def test_extremes_over_any_axes(cli, name, axes):
    x = random(SHAPE)
    x[1, 2, 3] = np.nan
    assert_same(cli.op(name, x, **axis_attribute(axes)), getattr(np, name)(x, axis=axes))


@pytest.mark.parametrize("axis", [None, 0, 1, -1])
@pytest.mark.parametrize("name", ["argmax", "argmin"])
def test_the_first_of_equal_extremes_wins(cli, name, axis):
    x = np.round(random(SHAPE))
    actual = cli.op(name, x, **({} if axis is None else {"axis": axis}))
    assert_same(actual, getattr(np, name)(x, axis=axis))


@pytest.mark.parametrize("dtype", NUMPY_DTYPES)
@pytest.mark.parametrize("name", ["max", "min", "argmax", "argmin"])
def test_extremes_of_every_dtype(cli, name, dtype):
    x = random((4, 70), dtype)
    assert_same(cli.op(name, x, axis=1), getattr(np, name)(x, axis=1))


@pytest.mark.parametrize("dtype", [*INTEGERS, "bool"])
@pytest.mark.parametrize("name", ["sum", "prod"])
def test_integers_wrap_around_in_64_bits(cli, name, dtype):
    x = random((4, 9), dtype)
    assert_same(cli.op(name, x, axis=1), getattr(np, name)(x.astype(np.int64), axis=1))


def test_the_mean_of_integers_is_float64(cli):
    x = random((4, 70), "int32")
    assert_same(cli.op("mean", x, axis=1), x.mean(axis=1))


@pytest.mark.parametrize("dtype", FLOATS)
def test_keepdims_and_the_working_type(cli, dtype):
    x = random((300, 4), dtype)
    wide = x.astype(np.promote_types(dtype, np.float32))
    assert_same(cli.op("sum", x, axis=0, keepdims="true"), tree(wide, np.add)[None].astype(dtype))


def test_a_nan_wins(cli):
    x = np.array([3, np.nan, 1, 5], np.float32)
    assert cli.op("argmax", x) == 1 and cli.op("argmin", x) == 1
    assert np.isnan(cli.op("max", x))


@pytest.mark.parametrize("length", range(1, 66))
def test_negative_zero_is_below_positive_zero(cli, length):
    one_positive = np.where(np.eye(length), 0.0, -0.0).astype(np.float32)
    assert_same(cli.op("max", one_positive, axis=1), np.zeros(length, np.float32))
    assert_same(cli.op("min", -one_positive, axis=1), -np.zeros(length, np.float32))


def test_empty_reductions(cli):
    empty = random((3, 0))
    assert_same(cli.op("sum", empty, axis=1), np.zeros(3, np.float32))
    assert_same(cli.op("prod", empty, axis=1), np.ones(3, np.float32))
    assert_same(cli.op("max", empty, axis=0), np.zeros(0, np.float32))
    assert "f32[3,0]" in cli.fails("op", "max", *cli.save(empty), "axis=1", "-o", "y.npy")
