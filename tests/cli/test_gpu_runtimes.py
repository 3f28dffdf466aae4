"""GPU runtimes that are absent, unfit or failing, played by the mocks in tests/gpu."""

import os
import subprocess

import numpy as np
import pytest
from benches import Run, operator
from conftest import ROOT
from recordings import Profile

MOCKS = ROOT / "tests" / "gpu"
CUDA_HEADERS = os.environ.get("SAMEBITS_TEST_CUDA_HEADERS")
needs_cuda = pytest.mark.skipif(not CUDA_HEADERS, reason="'.ci/run cuda' builds with nvcc")


def compile_c(*words):
    subprocess.run(["cc", "-fPIC", "-Wall", "-Werror", f"-I{ROOT / 'src'}", *words], check=True)


@pytest.fixture
def add(cli, tmp_path):
    files = cli.save(np.ones(3000, np.float32), np.ones(1, np.float32))

    def run(device, **variables):
        words = ["op", "add", *files, "alpha=7", "--device", device]
        result = cli.run(*words, environment={"LD_LIBRARY_PATH": str(tmp_path), **variables})
        if "is not built: run" in result.stderr:
            pytest.skip("this build has no GPU kernels")
        return result

    return run


@pytest.fixture
def fake_cuda(tmp_path):
    library = tmp_path / "libcuda.so.1"
    compile_c("-shared", "-isystem", CUDA_HEADERS, MOCKS / "fake_cuda.c", "-o", library)


@pytest.mark.parametrize(
    ("question", "answer", "lacked"),
    [
        ("0x101B", "0xfe", "subnormal numbers"),
        ("0x101B", "0x7f", "correctly rounded division"),
        ("0x1032", "0", "double precision"),
        ("0x1004", "128", "work-groups of 256"),
    ],
)
def test_an_unfit_opencl_device_is_refused(add, tmp_path, question, answer, lacked):
    source, rest = MOCKS / "fake_opencl.c", tmp_path / "rest.o"
    compile_c("-c", "-DREST", source, "-o", rest)
    compile_c("-shared", source, rest, "-o", tmp_path / "libOpenCL.so.1")
    result = add("opencl", FAKE_QUESTION=question, FAKE_ANSWER=answer)
    assert result.returncode == 1 and f"Mock GPU lacks {lacked}" in result.stderr
    assert "the devices are 0 to 0" in add("opencl", SAMEBITS_OPENCL_DEVICE="1").stderr


def test_a_runtime_that_cannot_be_loaded_is_refused_with_advice(cli, add, tmp_path):
    (tmp_path / "libOpenCL.so.1").touch()
    result = add("opencl")
    assert result.returncode == 1 and "pocl-opencl-icd" in result.stderr
    assert add("cpu").returncode == 0
    run = Run(cli, operator(device="opencl"), environment={"LD_LIBRARY_PATH": str(tmp_path)})
    assert "libOpenCL.so.1" in run.failed(3) and "--device cpu" in run.stderr
    compile_c("-shared", "-x", "c", os.devnull, "-o", tmp_path / "libOpenCL.so.1")
    assert "lacks clGetPlatformIDs" in add("opencl").stderr


@needs_cuda
@pytest.mark.usefixtures("fake_cuda")
def test_cuda_gets_the_launch_and_gives_the_time(cli, add):
    profile = Profile(cli)
    result = add("cuda", SAMEBITS_PROF="out")
    launch = "formula: grid 1, block 256, scalar 7, argument 2, buffers of 12000 12000 4 0 0 0 0 0"
    assert (result.returncode, result.stderr) == (0, launch + "\n")
    (task,) = profile.export().query("SELECT * FROM TaskDetail WHERE op_name = 'add'")
    assert task["duration_ns"] <= 1010


@needs_cuda
@pytest.mark.usefixtures("fake_cuda")
def test_cuda_takes_the_copy_sweeps(cli, tmp_path):
    config = {"max_size": 1 << 17, "iterations": 1, "device": "nvidia"}
    test = {"testcase": "hardware.cudaUnified.MemSweep", "config": config}
    result = Run(cli, test, environment={"LD_LIBRARY_PATH": str(tmp_path)}).passed()
    (accelerator,) = result["environment"]["cluster"][0]["machine"]["accelerators"]
    assert (accelerator["type"], accelerator["model"]) == ("nvidia", "Mock GPU 0")


@needs_cuda
@pytest.mark.usefixtures("fake_cuda")
@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("no device", "cannot start: no device is detected"),
        ("old", "compute capability 7"),
        ("full", "out of memory for 12000 bytes"),
        ("crash", "add: CUDA cannot finish its work: an illegal address"),
    ],
)
def test_cudas_failures_are_named(add, fault, words):
    result = add("cuda", FAKE_CUDA=fault)
    assert result.returncode == 1 and words in result.stderr
