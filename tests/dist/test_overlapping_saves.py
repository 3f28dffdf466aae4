"""Of two jobs that save to one folder at once, the later goes through and the earlier fails."""

import itertools
from ctypes import byref, c_int64, pointer

import numpy as np
import pytest

samebits = pytest.importorskip("samebits")
from samebits._dist import library as c  # noqa: E402
from samebits._tensor import layout_of  # noqa: E402
from samebits.dist import Checkpoint  # noqa: E402

STEPS = 4


def steps_of_a_save(folder, value):
    """Two writers each store half of a tensor that is full of the value."""
    path, number, half = bytes(folder), c_int64(), np.full(3, value)
    yield c.begin_save(path, byref(number))
    for writer in range(2):
        shape, offsets = (c_int64 * 1)(6), (c_int64 * 1)(3 * writer)
        piece = c.Piece(b"w", pointer(layout_of(half)), shape, offsets)
        yield c.write_pieces(path, number, writer, byref(piece), 1)
    yield c.commit_save(path, number, 2, str(value).encode())


def test_every_order_of_their_steps(tmp_path):
    for turns in itertools.combinations(range(1, 2 * STEPS), STEPS):
        folder = tmp_path / "".join(map(str, turns))
        list(steps_of_a_save(folder, 0))
        saves = {value: steps_of_a_save(folder, value) for value in (1, 2)}
        errors = {}
        for turn in range(2 * STEPS):
            value = 2 if turn in turns else 1
            try:
                next(saves[value], None)
            except OSError as error:
                errors[value] = str(error)
            stored = Checkpoint(folder)
            assert stored.read("w").tolist() == [stored.metadata] * 6
        assert stored.metadata == 2
        assert list(errors) == ([] if turns[0] == STEPS else [1])
        assert all("another job" in message for message in errors.values())
        assert {path.name for path in folder.iterdir()} == {"checkpoint.json", "save-3"}
