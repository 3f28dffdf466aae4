"""Reading and writing .npy files, with NumPy on the other side."""

import io
import os
import struct

import numpy as np
import pytest
from tensors import NUMPY_DTYPES, BFloat16, assert_same, random

SHAPES = [(), (1,), (5,), (0,), (3, 0, 2), (2, 3, 4), (1, 2) * 8]
SOUND_HEADER = "{'descr': '<i2', 'fortran_order': False, 'shape': (2, 3), }\n"


@pytest.fixture
def cli(cli):
    cli.needs("cast")
    return cli


def npy_bytes(array, version=None):
    stream = io.BytesIO()
    np.lib.format.write_array(stream, array, version)
    return stream.getvalue()


def with_header(header):
    data = np.arange(6, dtype="<i2").tobytes()
    return b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header)) + header.encode() + data


def refusal(cli, contents):
    (cli.directory / "bad.npy").write_bytes(contents)
    message = cli.fails("op", "cast", "bad.npy", "-o", "out.npy")
    assert "bad.npy" in message
    return message


@pytest.mark.parametrize("dtype", NUMPY_DTYPES)
@pytest.mark.parametrize("byte_order", "<>")
@pytest.mark.parametrize("layout", "CF")
def test_every_dtype_and_order_round_trips(cli, dtype, byte_order, layout):
    array = random((3, 4, 5), dtype)
    stored = array.astype(array.dtype.newbyteorder(byte_order), order=layout)
    cli.succeeds("op", "cast", *cli.save(stored), "-o", "out.npy")
    assert_same(np.load(cli.directory / "out.npy"), array)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)], ids=str)
def test_every_version_and_shape_round_trips(cli, version, shape):
    array = random(shape)
    (cli.directory / "x.npy").write_bytes(npy_bytes(array.astype(">f4", order="F"), version))
    cli.succeeds("op", "cast", "x.npy", "-o", "out.npy")
    assert_same(np.load(cli.directory / "out.npy"), array)
    assert ((cli.directory / "out.npy").stat().st_size - array.nbytes) % 64 == 0


@pytest.mark.parametrize(
    "header",
    [
        '{"shape":(2,3),"fortran_order":False,"descr":"<i2"}',
        "{'descr': '=i2', 'fortran_order': False, 'shape': (2L, 3L), }\n",
        " { 'descr' : 'i2' ,\n'fortran_order' : False , 'shape' : ( 2 , 3 , ) } \n",
        SOUND_HEADER + " ",
        SOUND_HEADER + " " * 60000,
    ],
    ids=["reordered", "python2", "spaced", "unaligned", "long"],
)
def test_headers_of_other_writers_load(cli, header):
    (cli.directory / "x.npy").write_bytes(with_header(header))
    assert_same(cli.load("x.npy"), np.arange(6, dtype=np.int16).reshape(2, 3))


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("{", "[", "expected '{'"),
        ("}", "", "expected a string"),
        ("}", "} x", "padding"),
        ("'descr': '<i2', ", "", "'descr' is missing"),
        ("'descr'", "'dtype'", "unknown key 'dtype'"),
        ("'<i2'", "''", "unsupported dtype ''"),
        ("'<i2'", "'" + "i" * 100 + "'", "closing quote"),
        ("False", "0", "True or False"),
        ("(2, 3)", "(2 3)", "',' or ')'"),
        ("(2, 3)", "(-2, 3)", "0 or more"),
        ("(2, 3)", f"({2**64},)", "64 bits"),
        ("(2, 3)", f"({2**32}, {2**32})", "elements"),
        ("(2, 3)", f"({2**50},)", "truncated"),
        ("(2, 3)", str((1,) * 17), "limit of 16"),
    ],
)
def test_malformed_header_says_why(cli, old, new, reason):
    assert reason in refusal(cli, with_header(SOUND_HEADER.replace(old, new)))


@pytest.mark.parametrize("length", [0, 3, 6, 9, 10, 60, 127, 128, 175])
def test_truncated_file_is_refused(cli, length):
    assert "truncated" in refusal(cli, npy_bytes(random((3, 4)))[:length])


@pytest.mark.parametrize(
    ("dtype", "reason"),
    [
        ("uint64", "'<u8'"),
        ("clongdouble", "'<c32'"),
        ("U3", "'<U3'"),
        ("object", "'|O'"),
        ("V2", "bfloat16"),
        ("i4,f4", "structured"),
    ],
)
def test_unsupported_dtype_is_named(cli, dtype, reason):
    assert reason in refusal(cli, npy_bytes(np.zeros(2, dtype)))


def test_bad_magic_version_and_header_size(cli):
    assert "not a .npy file" in refusal(cli, b"1.0,2.0,3.0\n")
    assert "format 4.0" in refusal(cli, b"\x93NUMPY\x04\x00" + bytes(100))
    assert "limit is 1048576" in refusal(cli, b"\x93NUMPY\x02\x00\xff\xff\xff\xff{")


def test_bf16_is_refused_with_a_way_out(cli):
    names = cli.save(BFloat16.rounded(random(3)))
    message = cli.fails("op", "cast", *names, "-o", "out.npy")
    assert "bf16" in message and ".safetensors" in message and "--dtype" in message


def test_what_is_not_a_tensor_file(cli):
    np.savez(cli.directory / "x.npz", x=random(3))
    np.save(cli.directory / "x.npy", random(3))
    os.mkfifo(cli.directory / "pipe.npy")
    assert "zip archive" in cli.fails("op", "cast", "x.npz")
    assert "missing.npy: No such file" in cli.fails("op", "cast", "missing.npy")
    assert "directory" in cli.fails("op", "cast", ".")
    assert "not a regular file" in cli.fails("op", "cast", "pipe.npy")
    assert "leave out ':x'" in cli.fails("op", "cast", "x.npy:x")


def test_contents_decide_the_format(cli):
    array = random(3)
    (cli.directory / "x.bin").write_bytes(npy_bytes(array))
    assert_same(cli.load("x.bin"), array)
