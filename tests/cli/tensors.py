"""Seeded arrays, exact comparison, and a safetensors reader and writer apart from the command's."""

import json
import struct
from dataclasses import dataclass

import numpy as np

FLOATS = ["float32", "float64", "float16"]
INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32"]
NUMPY_DTYPES = [*FLOATS, *INTEGERS, "bool"]
SAFETENSORS_NAMES = {
    name: "BOOL" if name == "bool" else f"{name[0].upper()}{np.dtype(name).itemsize * 8}"
    for name in NUMPY_DTYPES
}


@dataclass
class BFloat16:
    """An array of the one dtype that NumPy lacks."""

    bits: np.ndarray

    @classmethod
    def rounded(cls, values):
        """Rounds finite float32 values to nearest, ties to even."""
        wide = np.asarray(values, np.float32).view(np.uint32)
        return cls(((wide + 0x7FFF + (wide >> 16 & 1)) >> 16).astype(np.uint16))

    def widened(self):
        return (self.bits.astype(np.uint32) << 16).view(np.float32)


def random(shape, dtype="float32", seed=0):
    """Normal floats, or integers over the dtype's whole range."""
    generator = np.random.default_rng(seed)
    if dtype in FLOATS:
        return np.asarray(generator.standard_normal(shape), dtype)
    if dtype == "bool":
        return np.asarray(generator.random(shape) < 0.5)
    limits = np.iinfo(dtype)
    return np.asarray(generator.integers(limits.min, limits.max, shape, dtype, endpoint=True))


def assert_same(actual, expected):
    """The same dtype, shape and bits, except that any NaN stands for any other."""
    expected = np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    np.testing.assert_array_equal(actual, expected)
    if actual.dtype.kind == "f":
        numbers = ~np.isnan(expected)
        np.testing.assert_array_equal(np.signbit(actual[numbers]), np.signbit(expected[numbers]))


def assert_within(actual, exact, scale, roundings):
    """Within so many roundings of `exact`, each relative to `scale`, the sum of magnitudes."""
    assert actual.shape == np.shape(exact)
    allowed = roundings * float(np.finfo(actual.dtype).eps) / 2 * scale
    assert np.all(np.abs(actual.astype(np.float64) - exact) <= allowed)


def safetensors_bytes(header, data, misalignment=0):
    """A file whose data starts `misalignment` bytes past a multiple of 8."""
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    text += b" " * ((misalignment - len(text)) % 8)
    return struct.pack("<Q", len(text)) + text + data


def write_safetensors(path, tensors, misalignment=0):
    header, data = {"__metadata__": {"format": "np"}}, b""
    for name, tensor in tensors.items():
        array = tensor.bits if isinstance(tensor, BFloat16) else tensor
        header[name] = {
            "dtype": SAFETENSORS_NAMES[array.dtype.name] if array is tensor else "BF16",
            "shape": array.shape,
            "data_offsets": [len(data), len(data) + array.nbytes],
        }
        data += array.tobytes()
    path.write_bytes(safetensors_bytes(header, data, misalignment))


def read_safetensors(path):
    contents = path.read_bytes()
    start = 8 + struct.unpack_from("<Q", contents)[0]
    dtypes = {name: dtype for dtype, name in SAFETENSORS_NAMES.items()} | {"BF16": "uint16"}
    tensors = {}
    for name, entry in json.loads(contents[8:start]).items():
        if name == "__metadata__":
            continue
        begin, end = entry["data_offsets"]
        array = np.frombuffer(contents[start + begin : start + end], dtypes[entry["dtype"]])
        array = array.reshape(entry["shape"])
        tensors[name] = BFloat16(array) if entry["dtype"] == "BF16" else array
    return tensors
