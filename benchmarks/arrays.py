"""The buffers that every contender shares: aligned to 64 bytes and filled at random."""

import ctypes
import math
from collections.abc import Sequence
from typing import Any

import numpy
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]

# NumPy has no bfloat16, so an array of this type holds the bits.
BF16 = numpy.uint16


def empty(shape: Sequence[int], dtype: DTypeLike = numpy.float32) -> Array:
    size = math.prod(shape) * numpy.dtype(dtype).itemsize
    memory = numpy.empty(size + 64, numpy.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + size].view(dtype).reshape(shape)


def raw(size: int) -> Array:
    return empty([size], numpy.uint8)


def random(shape: Sequence[int], seed: int) -> Array:
    array = empty(shape)
    numpy.random.default_rng(seed).random(dtype=numpy.float32, out=array)
    array -= 0.5
    return array


def truncate_to_bf16(array: Array) -> Array:
    """Returns the bf16 form of an f32 array, which is cut in place to the same values."""
    bits = array.view(numpy.uint32)
    bits &= 0xFFFF0000
    narrow = empty(array.shape, BF16)
    narrow[...] = bits >> 16
    return narrow


def pointer(array: Array) -> ctypes.c_void_p:
    """The address of the data, which keeps the array alive."""
    return array.ctypes.data_as(ctypes.c_void_p)


def agree(actual: Array, expected: Array, tolerance: float) -> bool:
    """Whether the error is within `tolerance` of the largest expected magnitude. NaN is not."""
    if tolerance == 0:
        return bool(numpy.array_equal(actual, expected))
    error = numpy.abs(actual - expected).max()
    return bool(error <= tolerance * max(expected.max(), -expected.min()))
