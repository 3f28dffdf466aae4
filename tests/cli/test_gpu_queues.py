"""Queues, captures and graphs behind the simulated CUDA driver, and how often the host waits."""

import os
import re
import subprocess

import pytest
from conftest import BINARY
from models import answers, write_lines, write_model
from simulator import behind_simulator, needs_simulator


def counts_in(text):
    return {name: int(count) for name, count in re.findall(r"^([a-z ]+): (\d+)$", text, re.M)}


def run_tests(*names, **variables):
    environment = os.environ | behind_simulator("h100,a100", SIMULATED_COUNTS="1", **variables)
    words = [BINARY.parent / "tests" / "cuda_tests", "--device=cuda", *names]
    done = subprocess.run(words, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return counts_in(done.stderr)


@needs_simulator
def test_a_program_that_uses_cuda_itself():
    counts = run_tests()
    assert counts["graph updates"] and counts["ordered allocations"]


@needs_simulator
@pytest.mark.parametrize(
    ("fault", "test", "unused"),
    [
        ("no graph updates", "gpu_cuda_graphs", "graph updates"),
        ("no memory pools", "gpu_ordinals", "ordered allocations"),
    ],
)
def test_a_driver_that_lacks_something_gives_the_same_results(fault, test, unused):
    counts = run_tests(test, SIMULATED_FAULT=fault)
    assert counts["launches"] and unused not in counts


@needs_simulator
def test_decoding_waits_only_to_fetch_each_steps_results(cli, tmp_path):
    """The fetch is a wait for the kernels, which tells of any bad index, and then a copy. That copy
    is to pageable memory, so it counts as a wait, and so does the one for its end."""
    model = write_model(tmp_path / "model")
    requests = [{"prompt": "in"}, {"prompt": "a"}]
    file = write_lines(cli, requests)
    environment = behind_simulator("a100,h100", SIMULATED_COUNTS="1")

    def count(tokens):
        words = ["generate", model, "--prompts", file, "--json", "--temperature=0.8", "-n", tokens]
        done = cli.run(*words, "--device", "cuda:1", environment=environment)
        assert done.returncode == 0, done.stderr
        return counts_in(done.stderr)

    few, more = count(2), count(5)
    assert more["launches"] - few["launches"] > 3 * 20
    assert more["waits for kernels"] - few["waits for kernels"] == 3
    assert more["waits"] - few["waits"] == 3 * 3
    words = ["generate", model, requests, "--temperature=0.8", "-n", 3]
    on_gpu = answers(cli, *words, "--device", "cuda", environment=behind_simulator())
    assert on_gpu == answers(cli, *words)
