"""Convolution and pooling from the command line, beside NumPy's sliding windows."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from tensors import assert_same, assert_within, random


def listed(**attributes):
    return {name: ",".join(map(str, values)) for name, values in attributes.items()}


def windows(x, kernel, stride, padding, dilation, filler=0):
    """[N, C, output axes, taps]"""
    padded = np.pad(
        x, [(0, 0), (0, 0), *((each, each) for each in padding)], constant_values=filler
    )
    spans = [(taps - 1) * step + 1 for taps, step in zip(kernel, dilation, strict=True)]
    view = sliding_window_view(padded, spans, tuple(range(2, x.ndim)))
    view = view[(..., *(slice(None, None, step) for step in (*stride, *dilation)))]
    return view.reshape(*view.shape[: x.ndim], -1)


def convolve(x, weight, groups, **window):
    taps = windows(x.astype(np.float64), weight.shape[2:], **window)
    taps = taps.reshape(len(x), groups, -1, *taps.shape[2:])
    kernels = weight.reshape(groups, len(weight) // groups, weight.shape[1], -1)
    result = np.einsum("ngc...t,goct->ngo...", taps, kernels)
    return result.reshape(len(x), -1, *result.shape[3:])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("shape", "weight_shape", "stride", "padding", "dilation"),
    [
        ((2, 3, 40, 37), (20, 3, 7, 7), (2, 2), (3, 3), (1, 1)),
        ((2, 70, 7, 7), (33, 70, 3, 3), (1, 1), (1, 1), (1, 1)),
        ((1, 90, 14, 14), (50, 90, 1, 1), (2, 2), (0, 0), (1, 1)),
        ((2, 3, 48, 32), (24, 3, 16, 16), (16, 16), (0, 0), (1, 1)),
        ((1, 40, 301), (18, 40, 3), (2,), (1,), (1,)),
        ((2, 20, 15, 16), (40, 1, 5, 3), (1, 2), (2, 0), (1, 2)),
        ((1, 6, 5, 9, 8), (15, 2, 2, 3, 2), (1, 2, 3), (1, 0, 2), (2, 1, 3)),
    ],
)
def test_conv(cli, dtype, shape, weight_shape, stride, padding, dilation):
    x, weight = random(shape, dtype), random(weight_shape, dtype, 1)
    bias = random(weight_shape[:1] + (1,) * len(stride), dtype, 2)
    window = {"stride": stride, "padding": padding, "dilation": dilation}
    groups = shape[1] // weight_shape[1]
    result = cli.op("conv", x, weight, bias.ravel(), groups=groups, **listed(**window))
    exact = convolve(x, weight, groups, **window) + bias
    assert_within(result, exact, convolve(abs(x), abs(weight), groups, **window) + abs(bias), 70)
    columns_first = [np.asfortranarray(each) for each in (x, weight, bias.ravel())]
    assert_same(cli.op("conv", *columns_first, groups=groups, **listed(**window)), result)


POOLS = [
    ((2, 19, 50), (4,), (3,), (2,)),
    ((2, 5, 57, 60), (3, 3), (2, 2), (1, 1)),
    ((1, 3, 6, 7, 8), (2, 3, 4), (1, 3, 2), (1, 0, 2)),
]


@pytest.mark.parametrize("dtype", ["float32", "float16", "int8"])
@pytest.mark.parametrize("step", [1, 2])
@pytest.mark.parametrize(("shape", "kernel", "stride", "padding"), POOLS)
def test_max_pool_takes_the_first_largest(cli, dtype, step, shape, kernel, stride, padding):
    x = (random(shape, "int8") // 32).astype(dtype)  # with many ties
    window = {"kernel": kernel, "stride": stride, "padding": padding}
    window["dilation"] = (step,) * len(kernel)
    taps = windows(x, **window, filler=-100)
    numbers = np.broadcast_to(np.arange(x[0, 0].size).reshape(shape[2:]), shape)
    winners = np.take_along_axis(windows(numbers, **window), taps.argmax(-1)[..., None], -1)
    assert_same(cli.op("max_pool", x, **listed(**window)), taps.max(-1))
    assert_same(cli.op("max_pool_indices", x, **listed(**window)), winners[..., 0])


@pytest.mark.parametrize(("shape", "kernel", "stride", "padding"), POOLS)
def test_avg_pool_divides_by_each_kind_of_count(cli, shape, kernel, stride, padding):
    x = random(shape, "int8").astype(np.float32)  # so that the sums are exact
    window = {"kernel": kernel, "stride": stride, "padding": padding}
    sums, real = (
        windows(each, **window, dilation=(1,) * len(kernel)).sum(-1)
        for each in (x, np.ones_like(x))
    )
    assert_same(cli.op("avg_pool", x, **listed(**window)), sums / np.float32(np.prod(kernel)))
    assert_same(cli.op("avg_pool", x, **listed(**window), count_padding=0), sums / real)
    assert_same(cli.op("avg_pool", x, **listed(**window), divisor=7), sums / np.float32(7))


def test_adaptive_avg_pool(cli):
    x = random((2, 19, 23, 4), "int8").astype(np.float32)
    expected = np.empty((2, 19, 5, 7), np.float32)
    for i, j in np.ndindex(5, 7):
        box = x[..., i * 23 // 5 : -((i + 1) * -23 // 5), j * 4 // 7 : -((j + 1) * -4 // 7)]
        expected[..., i, j] = box.sum((2, 3)) / np.float32(box[0, 0].size)
    assert_same(cli.op("adaptive_avg_pool", x, size="5,7"), expected)


def test_a_kernel_that_does_not_fit_leaves_no_file(cli):
    cli.needs("conv")
    files = cli.save(random((1, 2, 4)), random((3, 2, 5)))
    message = cli.fails("op", "conv", *files, "-o", "out.npy")
    assert "a kernel of 5 with dilation 1 does not fit in axis 2 of shape [1,2,4]" in message
