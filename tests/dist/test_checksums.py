"""A checkpoint whose bytes were damaged is refused, by a reader that checks only what it reads."""

import json
import shutil
from ctypes import byref, c_int64, pointer

import numpy as np
import pytest
from conftest import HERE

samebits = pytest.importorskip("samebits")
from samebits._dist import library as c  # noqa: E402
from samebits._tensor import layout_of  # noqa: E402
from samebits.dist import Checkpoint  # noqa: E402

STORED = HERE / "stored/checkpoint-2"


def save(folder, whole, writers=1):
    """As that many ranks would, each with a share of the columns, which is not contiguous."""
    path, number = bytes(folder), c_int64()
    c.begin_save(path, byref(number))
    for writer, part in enumerate(np.split(whole, writers, -1)):
        offsets = (c_int64 * whole.ndim)()
        offsets[-1] = writer * part.shape[-1]
        shape = (c_int64 * whole.ndim)(*whole.shape)
        piece = c.Piece(b"w", pointer(layout_of(part)), shape, offsets)
        c.write_pieces(path, number, writer, byref(piece), 1)
    c.commit_save(path, number, writers, b'{"step": 7}')
    return folder / f"save-{number.value}/part-0.safetensors"


def flip(file, at, bits=1):
    with open(file, "r+b") as opened:
        opened.seek(at)
        byte = opened.read(1)[0]
        opened.seek(at)
        opened.write(bytes([byte ^ bits]))


def test_version_2_opens():
    """Two writers saved it, and each piece has two blocks."""
    checkpoint = Checkpoint(STORED)
    assert checkpoint.metadata == {"step": 7} and checkpoint.shapes == {"w": (3, 700)}
    assert (checkpoint.read("w") == np.arange(2100, dtype="f4").reshape(3, 700)).all()


def test_any_damaged_byte_is_refused(tmp_path):
    save(tmp_path, np.arange(12, dtype="i2").reshape(3, 4), 2)
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert len(files) == 3
    for file in files:
        for at in range(file.stat().st_size):
            for bits in (1, 3):  # the second turns version 2 into version 1
                flip(file, at, bits)
                # A newline that has become a tab changes nothing.
                if file.read_bytes()[-2:] != b"}\t":
                    with pytest.raises(ValueError):
                        Checkpoint(tmp_path).read("w")
                flip(file, at, bits)
    assert Checkpoint(tmp_path).read("w")[2, 3] == 11


def test_a_read_checks_just_the_blocks_that_it_takes(tmp_path):
    whole, rng = np.arange(4 * 5 * 1500, dtype="f4").reshape(4, 5, 1500), np.random.default_rng(0)
    part = save(tmp_path, whole)
    start, blocks = part.stat().st_size - whole.nbytes, whole.astype(int) * 4 // 4096
    refusals = 0
    for _ in range(200):
        ends = [sorted(rng.choice(length + 1, 2, replace=False)) for length in whole.shape]
        box, at = tuple(slice(*pair) for pair in ends), int(rng.integers(whole.nbytes))
        where = {"offsets": [int(first) for first, _ in ends], "out": np.empty_like(whole[box])}
        flip(part, start + at)
        if at // 4096 in blocks[box]:
            refusals += 1
            with pytest.raises(ValueError, match=r"part-0.safetensors is damaged: 'w'.*checksum"):
                Checkpoint(tmp_path).read("w", **where)
        else:
            assert (Checkpoint(tmp_path).read("w", **where) == whole[box]).all()
        flip(part, start + at)
    assert 20 < refusals < 100


def test_bytes_of_another_save_are_refused(tmp_path):
    ours, other = (save(tmp_path / name, np.full(9, len(name), "f4")) for name in ("a", "bb"))
    sound, foreign = ours.read_bytes(), other.read_bytes()
    header = 8 + int.from_bytes(sound[:8], "little")
    for mixed in (foreign, sound[:header] + foreign[header:], sound + b"\0"):
        ours.write_bytes(mixed)
        with pytest.raises(ValueError, match="checksum"):
            Checkpoint(tmp_path / "a").read("w")


def test_an_index_may_be_reformatted_and_a_damaged_one_replaced(tmp_path):
    folder = shutil.copytree(STORED, tmp_path / "stored")
    index = json.loads((folder / "checkpoint.json").read_text())
    (folder / "checkpoint.json").write_text(json.dumps(index, indent=2))
    assert Checkpoint(folder).read("w")[2, 699] == 2099
    for change, message in (({"version": 3}, "has version 3"), ({"metadata": "8"}, "checksum")):
        (folder / "checkpoint.json").write_text(json.dumps(index | change))
        with pytest.raises(ValueError, match=message):
            Checkpoint(folder)
    save(folder, np.ones(2))
    assert Checkpoint(folder).read("w").tolist() == [1, 1]
