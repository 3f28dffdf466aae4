"""GPU runtimes that are absent, unfit or failing, played by the stand-ins in tests/gpu."""

import os
import subprocess

import numpy as np
import pytest
from benches import Run, operator
from conftest import ROOT
from recordings import Profile
from simulator import behind_simulator, needs_simulator

MOCKS = ROOT / "tests" / "gpu"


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


@needs_simulator
def test_cuda_gets_the_launch_and_gives_the_time(cli, add):
    profile = Profile(cli)
    result = add("cuda", **behind_simulator(SAMEBITS_PROF="out", SIMULATED_LOG="1"))
    launch = "formula: grid 1 x 1 x 1, block 256, cluster 1, shared memory 0"
    assert (result.returncode, result.stderr) == (0, launch + "\n")
    (task,) = profile.export().query("SELECT * FROM TaskDetail WHERE op_name = 'add'")
    assert task["duration_ns"] <= 1010


@needs_simulator
def test_cuda_takes_the_copy_sweeps(cli):
    config = {"max_size": 1 << 17, "iterations": 1, "device": "nvidia"}
    test = {"testcase": "hardware.cudaUnified.MemSweep", "config": config}
    result = Run(cli, test, environment=behind_simulator()).passed()
    (accelerator,) = result["environment"]["cluster"][0]["machine"]["accelerators"]
    assert (accelerator["type"], accelerator["model"]) == ("nvidia", "Simulated H100")


@needs_simulator
@pytest.mark.parametrize(
    ("gpu", "fault", "words"),
    [
        ("", "", "cannot start: no device is detected"),
        ("t4", "", "compute capability 7.5"),
        ("h100", "full", "out of memory for 12000 bytes"),
        ("h100", "crash", "add: CUDA cannot finish its work: an illegal address"),
    ],
)
def test_cudas_failures_are_named(add, gpu, fault, words):
    result = add("cuda", **behind_simulator(gpu, SIMULATED_FAULT=fault))
    assert result.returncode == 1 and words in result.stderr
