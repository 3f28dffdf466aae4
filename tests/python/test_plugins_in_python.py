"""An operator from a plug-in is a function like the others."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import samebits as sb

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("ops") / "clamp.so"
    source = ROOT / "examples/clamp/clamp.c"
    subprocess.run(["cc", source, "-shared", "-fPIC", f"-I{ROOT}/include", "-o", path], check=True)
    return path


def test_loading_by_a_call(library):
    with pytest.raises(AttributeError, match="no operator 'clamp'"):
        _ = sb.clamp
    sb.load_operators(library)
    sb.load_operators(library.parent)
    x = np.array([-3, 0.5, 7], np.float32)
    assert sb.clamp(x, high=2).tolist() == [0, 0.5, 2] and "limited" in sb.clamp.__doc__
    assert sb.Plan("clamp", x)(x, low=-1).tolist() == [-1, 0.5, 1]
    with pytest.raises(ValueError, match="clamp: low=2 is not at most"):
        sb.clamp(x, low=2)


def test_loading_by_the_path(library):
    program = "from samebits import clamp; import numpy; print(clamp(numpy.float32(3)))"
    variables = os.environ | {"SAMEBITS_OP_PATH": str(library)}
    assert subprocess.check_output([sys.executable, "-c", program], env=variables) == b"1.0\n"
