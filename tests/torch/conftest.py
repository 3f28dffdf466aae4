"""The tests of the PyTorch mode. SAMEBITS_FULL=1 adds published models, and every sample."""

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
_SCALAR = {
    "ATEN_CPU_CAPABILITY": "default",
    "ONEDNN_MAX_CPU_ISA": "SSE41",
    "MKL_CBWR": "COMPATIBLE",
}
_AVX2 = {"ATEN_CPU_CAPABILITY": "avx2", "ONEDNN_MAX_CPU_ISA": "AVX2", "MKL_CBWR": "AVX2"}
OTHER_MACHINES = [_SCALAR | {"SAMEBITS_ISA": "scalar", "OMP_NUM_THREADS": "1"}]
if "avx512" in samebits.instruction_sets():
    OTHER_MACHINES.append(_AVX2 | {"SAMEBITS_ISA": "avx2"})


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
