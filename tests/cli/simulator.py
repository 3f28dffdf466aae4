"""The simulated CUDA driver of tests/gpu/simulator, in the build of the command under test."""

import subprocess

import pytest
from conftest import BINARY, ROOT

FOLDER = BINARY.parent / "simulator"
LIBRARY = FOLDER / "libcuda.so.1"
needs_simulator = pytest.mark.skipif(
    not LIBRARY.exists(), reason="'.ci/run cuda' builds the simulated driver"
)


def behind_simulator(gpu="h100", **variables):
    return {"LD_LIBRARY_PATH": str(FOLDER), "SIMULATED_GPU": gpu, **variables}


def compile_program(source, folder):
    """Compiles a *.cu file into `folder`, for SIMULATED_PROGRAMS. Headers there come first."""
    includes = [folder, ROOT / "tests" / "gpu" / "simulator" / "kernel", ROOT / "src"]
    compiled = folder / f"{source.stem}_F32.o"
    flags = [f"@{FOLDER / 'kernel_flags.txt'}", *(f"-I{path}" for path in includes)]
    subprocess.run(
        ["g++", *flags, "-DSB_IN_F32", "-x", "c++", "-c", source, "-o", compiled], check=True
    )
    subprocess.run(
        ["g++", "-shared", compiled, LIBRARY, "-o", compiled.with_suffix(".so")], check=True
    )
