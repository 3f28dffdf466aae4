"""Ordinals and the caller's streams, in the command and in Python, behind the simulated driver."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from benches import Run, operator
from conftest import BINARY, ROOT
from recordings import Profile
from simulator import behind_simulator, needs_simulator

pytestmark = needs_simulator
TWO_GPUS = behind_simulator("h100,a100")
PACKAGES = BINARY.parent / "python"
needs_python = pytest.mark.skipif(
    not (PACKAGES / "samebits/_operators.py").exists(), reason="this build has no Python package"
)


def python(*words, code=0):
    variables = os.environ | TWO_GPUS | {"PYTHONPATH": str(PACKAGES)}
    done = subprocess.run(
        [sys.executable, "-B", *words], env=variables, capture_output=True, text=True, check=False
    )
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout


def test_the_command_computes_and_records_on_a_second_gpu(cli):
    words, profile = ["op", "neg", *cli.save(np.ones(5, np.float32))], Profile(cli)
    recorded = TWO_GPUS | {"SAMEBITS_PROF": "out"}
    found = cli.json(*words, "--device=cuda:1", environment=recorded)
    assert (found["device"], found["digest"]) == ("cuda:1", cli.json(*words)["digest"])
    (task,) = profile.export().query("SELECT task_type FROM TaskInfo WHERE op_name = 'neg'")
    assert task["task_type"] == "CUDA"
    assert "cuda:2" in cli.fails(*words, "--device=cuda:2", environment=TWO_GPUS)
    checked = cli.json("check", "neg", "--device=cuda:1", environment=TWO_GPUS)
    assert (checked["model"], checked["passed"]) == ("Simulated A100", 1)


@pytest.mark.parametrize("device", ["CUDA:1", {"gpu_platform": "nvidia", "device_ids": [1]}])
def test_a_benchmark_runs_on_the_gpu_that_its_config_names(cli, device):
    result = Run(cli, operator(device=device), environment=TWO_GPUS).passed()
    (accelerator,) = result["environment"]["cluster"][0]["machine"]["accelerators"]
    assert (accelerator["type"], accelerator["model"]) == ("nvidia", "Simulated A100")
    assert result["operator"]["device"] == "cuda:1"


@needs_python
@pytest.mark.parametrize("check", ["ordinals", "callers_stream"])
def test_from_python(check):
    python(Path(__file__).with_name("python_on_cuda.py"), check)


@needs_python
def test_the_tensor_core_benchmarks_check_bits_and_name_absent_peers():
    printed = python(ROOT / "benchmarks/tensor_cores", "few-rows", "decoding", "--tiny", code=4)
    assert "few-rows: 1 of 1 cases have the CPU's bits; skipped cuBLAS" in printed
    assert "decoding: 1 of 1 cases have the CPU's bits; skipped FlashAttention" in printed
