"""The tests on several ranks. Most start a program of `programs` under mpirun, which asserts."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent / "cli"))
BUILD = Path(os.environ.get("SAMEBITS_CLI", HERE.parents[1] / "build/samebits")).resolve().parent
COMMAND = BUILD / "samebits"
RANK_COUNTS = [1, 2, 3, 4, 5, 8]
OVER_TCP = ["--mca", "btl", "tcp,self", "--mca", "btl_tcp_if_include", "lo"]
VARIABLES = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_odls_base_sigkill_timeout": "0",
    "OPENBLAS_NUM_THREADS": "1",
    "ASAN_OPTIONS": "detect_leaks=0",  # Open MPI keeps memory to the end
}


@pytest.fixture
def execute(tmp_path):
    def run(*words, code=0, **options):
        done = subprocess.run(
            list(map(str, words)),
            cwd=tmp_path,
            env=os.environ | VARIABLES,
            capture_output=True,
            text=True,
            timeout=280,
            check=False,
            **options,
        )
        assert done.returncode == code or (code is None and done.returncode), done.stderr
        return done

    return run


def program(name, *arguments):
    """The words that run `module.function` of `programs`."""
    pytest.importorskip("samebits", reason="this build has no Python package")
    return [sys.executable, HERE / "programs", name, *arguments]


@pytest.fixture
def on_ranks(execute):
    def run(count, name, *arguments, options=(), code=0):
        done = execute("mpirun", *options, "-n", count, *program(name, *arguments), code=code)
        assert code != 0 or done.stdout.count("finished") == count
        return done

    return run
