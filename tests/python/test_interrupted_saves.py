"""A checkpoint or a golden file outlives a full disk or a kill at any step of its replacement."""

import os
import subprocess
import sys

import numpy as np
import pytest
from interruptions import interrupted
from samebits.dist import Checkpoint

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="it needs LD_PRELOAD"),
    pytest.mark.parametrize("how", ["full", "kill"]),
]

START = "import sys, numpy; x = numpy.full(6, int(sys.argv[1]))\n"
GOLDEN = "import samebits.testing; samebits.testing.assert_same(x, 'golden.npz')"
CHECKPOINT = """
from ctypes import addressof, byref, c_char_p, c_int64, c_void_p, cast
from samebits import _library, _native, _tensor
save, name = c_int64(), c_char_p(b"x")
_native.check(_library._library.sb_checkpoint_begin(b"saved", byref(save)))
for writer in range(2):
    part, place = _tensor.layout_of(x[:3]), (c_int64 * 2)(6, 3 * writer)
    at = addressof(place)
    piece = (c_void_p * 4)(cast(name, c_void_p), addressof(part), at, at + 8)
    _native.check(_library._library.sb_checkpoint_write(b"saved", save, writer, piece, 1))
_native.check(_library._library.sb_checkpoint_commit(b"saved", save, 2, b"null"))
"""


def check(folder, program, how, read):
    def run(variables, value=2):
        variables = os.environ | variables | {"SAMEBITS_GOLDEN": "update"}
        words = [sys.executable, "-B", "-c", START + program, str(value)]
        return subprocess.run(words, cwd=folder, env=variables, capture_output=True, text=True)

    assert run({}, 1).returncode == 0
    for _ in interrupted(run, how):
        assert read().tolist() == [1] * 6
    assert read().tolist() == [2] * 6


def test_a_checkpoint(tmp_path, how):
    check(tmp_path, CHECKPOINT, how, lambda: Checkpoint(tmp_path / "saved").read("x"))


def test_a_golden_file(tmp_path, how):
    check(tmp_path, GOLDEN, how, lambda: np.load(tmp_path / "golden.npz")["bits"])
