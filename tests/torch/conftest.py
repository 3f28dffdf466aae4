"""The tests of the PyTorch mode. With SAMEBITS_FULL=1, they add published models and all samples."""

import os
import subprocess
import sys

import pytest
import samebits.torch
import torch

FULL = bool(os.environ.get("SAMEBITS_FULL"))
needs_full = pytest.mark.skipif(not FULL, reason="slow; .ci/full runs it")
RUN = [sys.executable, "-m", "samebits", "run"]
# Each changes the kernels of PyTorch, of samebits, or of both.
OTHER_MACHINES = [
    {"ATEN_CPU_CAPABILITY": "default", "OMP_NUM_THREADS": "1", "MKL_CBWR": "COMPATIBLE"}
    | {"SAMEBITS_ISA": "scalar"}
]
if "avx512" in samebits.instruction_sets():
    OTHER_MACHINES.append({"ATEN_CPU_CAPABILITY": "avx2", "SAMEBITS_ISA": "avx2"})


def execute(*words, code=0, cwd=None, **variables):
    done = subprocess.run(
        list(map(str, words)),
        cwd=cwd,
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=1800,
        check=False,
    )
    assert done.returncode == code, done.stderr
    return done


def same(a, b):
    return (a.shape, a.dtype, samebits.digest(a)) == (b.shape, b.dtype, samebits.digest(b))


@pytest.fixture
def mode():
    threads = torch.get_num_threads()
    with samebits.torch.mode():
        torch.manual_seed(0)
        yield
    torch.set_num_threads(threads)
