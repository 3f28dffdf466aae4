"""Reading and writing safetensors files."""

import json
import struct

import numpy as np
import pytest
from tensors import (
    NUMPY_DTYPES,
    BFloat16,
    assert_same,
    random,
    safetensors_bytes,
    write_safetensors,
)

SOUND_ENTRY = {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]}
ONE = struct.pack("<f", 1)


@pytest.fixture
def cli(cli):
    cli.needs("cast")
    return cli


def refusal(cli, contents, name=":w"):
    (cli.directory / "bad.safetensors").write_bytes(contents)
    message = cli.fails("op", "cast", "bad.safetensors" + name, "-o", "out.npy")
    assert "bad.safetensors" in message
    return message


@pytest.mark.parametrize("misalignment", [0, 1, 2, 4])
def test_every_dtype_loads_at_any_alignment(cli, misalignment):
    tensors = {dtype: random((3, 8), dtype) for dtype in NUMPY_DTYPES}
    half = BFloat16.rounded(random((3, 8)))
    write_safetensors(cli.directory / "m.safetensors", {**tensors, "half": half}, misalignment)
    for name, array in tensors.items():
        assert_same(cli.load(f"m.safetensors:{name}"), array)
    assert_same(cli.load("m.safetensors:half").bits, half.bits)


@pytest.mark.parametrize("shape", [(), (0,), (2, 0, 3), (2, 1) * 8], ids=str)
def test_a_lone_tensor_of_any_shape_needs_no_name(cli, shape):
    write_safetensors(cli.directory / "m.safetensors", {"w": random(shape)}, misalignment=1)
    assert_same(cli.load("m.safetensors"), random(shape))


def test_output_is_one_aligned_tensor_named_output(cli):
    array = random((2, 3))
    cli.succeeds("op", "cast", *cli.save(array), "-o", "out.safetensors")
    contents = (cli.directory / "out.safetensors").read_bytes()
    start = 8 + struct.unpack_from("<Q", contents)[0]
    assert start % 64 == 0 and contents[start:] == array.tobytes()
    assert json.loads(contents[8:start]) == {
        "output": {"dtype": "F32", "shape": [2, 3], "data_offsets": [0, 24]}
    }


@pytest.mark.parametrize("path", ["m.safetensors", "a:b.safetensors:c.safetensors", "12:30/m"])
@pytest.mark.parametrize("name", ["dense/kernel:0", "a.safetensors:b", "k=v", 'é"\\ 重', ""])
def test_paths_and_names_may_hold_anything(cli, path, name):
    (cli.directory / "12:30").mkdir()
    write_safetensors(cli.directory / path, {"other": random(2), name: random(3)})
    assert_same(cli.load(f"{path}:{name}"), random(3))


def test_unknown_name_suggests_near_ones(cli):
    names = [f"model.h.{layer}.{part}.weight" for layer in range(12) for part in ("attn", "mlp")]
    write_safetensors(cli.directory / "m.safetensors", {name: random(1) for name in names})
    for wanted in ("model.h.7.mlp.wieght", "h.7.mlp.weight"):
        message = cli.fails("op", "cast", f"m.safetensors:{wanted}", "-o", "out.npy")
        assert f"m.safetensors has no tensor named '{wanted}'" in message
        assert "nearest of its 24: 'model.h.7.mlp.weight'" in message
    assert "holds 24 tensors, so add :NAME" in cli.fails("op", "cast", "m.safetensors")
    assert "no tensor named" in cli.fails("op", "cast", "m.safetensors:__metadata__")
    assert "other.safetensors: No such file" in cli.fails("op", "cast", "other.safetensors:w")


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"shape": [1000, 1000]}, "f32[1000,1000] needs 4000000 bytes"),
        ({"shape": [0]}, "needs 0 bytes"),
        ({"shape": [2**32, 2**32]}, "elements"),
        ({"shape": [-1]}, "0 or more"),
        ({"shape": [1.0]}, "0 or more"),
        ({"shape": None}, "no shape"),
        ({"shape": [1] * 17}, "limit of 16"),
        ({"dtype": "F8_E4M3", "shape": [4]}, "F8_E4M3 is unsupported"),
        ({"dtype": 4}, "no dtype"),
        ({"data_offsets": [4, 0]}, "data_offsets"),
        ({"data_offsets": [-4, 0]}, "data_offsets"),
        ({"data_offsets": [0]}, "data_offsets"),
    ],
    ids=str,
)
def test_a_bad_entry_is_named_and_spares_the_others(cli, change, reason):
    header = {"w": SOUND_ENTRY | change, "sound": SOUND_ENTRY | {"data_offsets": [4, 8]}}
    message = refusal(cli, safetensors_bytes(header, ONE * 2))
    assert "tensor 'w'" in message and reason in message
    assert_same(cli.load("bad.safetensors:sound"), np.ones(1, np.float32))


def test_offsets_past_the_end_name_the_tensor(cli):
    entry = {"dtype": "F32", "shape": [1000, 1000], "data_offsets": [0, 4000000]}
    assert "truncated: tensor 'w'" in refusal(cli, safetensors_bytes({"w": entry}, ONE))


@pytest.mark.parametrize("length", [0, 7, 8, 30, -8, -1])
def test_truncated_file_is_refused_even_if_the_tensor_is_whole(cli, length):
    header = {"w": SOUND_ENTRY, "last": SOUND_ENTRY | {"data_offsets": [4, 8]}}
    assert "truncated" in refusal(cli, safetensors_bytes(header, ONE * 2)[:length])


@pytest.mark.parametrize(
    "header",
    [b"", b"[]", b'{"w":', b'{"w":{},"w":{}}', b'{"\xff":{}}', b"{} x", b'{"w":' + b"[" * 100000],
    ids=["empty", "list", "unfinished", "duplicate", "not-utf-8", "trailing", "deep"],
)
def test_malformed_json_is_refused(cli, header):
    assert "malformed header" in refusal(cli, safetensors_bytes(header, ONE))


def test_other_files_that_hold_no_tensor(cli):
    assert "limit is 100000000" in refusal(cli, struct.pack("<Q", 100000001) + b"{}")
    assert "limit is 100000000" in refusal(cli, b"\xff" * 8 + b"{}")
    assert "holds no tensors" in refusal(cli, safetensors_bytes({}, b""), name="")
    assert "Git LFS" in refusal(cli, b"version https://git-lfs.github.com/spec/v1\n")


def test_names_from_a_file_cannot_control_the_terminal(cli):
    assert "\x1b" not in refusal(cli, safetensors_bytes({"\x1b[2J": SOUND_ENTRY}, ONE))


def test_a_tensor_beyond_4_gib_loads(cli):
    gap = 5 << 30
    header = {
        "gap": {"dtype": "U8", "shape": [gap], "data_offsets": [0, gap]},
        "w": SOUND_ENTRY | {"data_offsets": [gap, gap + 4]},
    }
    with open(cli.directory / "sparse.safetensors", "wb") as file:
        file.write(safetensors_bytes(header, b""))
        file.seek(gap, 1)
        file.write(ONE)
    assert_same(cli.load("sparse.safetensors:w"), np.ones(1, np.float32))
    (cli.directory / "sparse.safetensors").unlink()
