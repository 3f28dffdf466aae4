"""`samebits check` behind the simulated driver fails if a kernel or the GPU is wrong.

A fault is planted in a copy of a kernel's source, which then takes the place of the built one.
"""

import os
import re

import pytest
from conftest import ROOT
from simulator import behind_simulator, compile_program, needs_simulator

pytestmark = needs_simulator
slow = pytest.mark.skipif(not os.environ.get("SAMEBITS_FULL"), reason=".ci/full runs it")

ARITHMETICS = {"h100": "hopper", "b200": "hopper", "a100": "ampere", "ada": "ampere"}
WGMMA, MMA = "gpu/kernels/wgmma_sm90.cu", "gpu/kernels/mma.cu"
PREFILL, DECODE = "ops/attention/attention_prefill_sm90.cu", "ops/attention/attention_decode.cu"
GRADIENTS = "ops/attention_backward/attention_gradients_sm90.cu"


def failure_of(cli, op, gpu, **variables):
    words = ["check", op, "--device", "cuda", "--arithmetic", ARITHMETICS[gpu]]
    result = cli.run(*words, environment=behind_simulator(gpu, **variables))
    assert result.returncode == 1 and f"FAIL {op}" in result.stdout
    return result.stdout + result.stderr


def failure_with_edits(cli, folder, source, edits, op, gpu="h100"):
    text = (ROOT / "src" / source).read_text()
    for old, new in edits.items():
        assert old in text, f"{source} has changed, so plant this fault anew"
        text = text.replace(old, new)
    copy = folder / source.split("/")[-1]
    copy.write_text(text)
    compile_program(copy, folder)
    return failure_of(cli, op, gpu, SIMULATED_PROGRAMS=str(folder))


@pytest.mark.parametrize(
    ("source", "line", "op", "gpu"),
    [
        (WGMMA, "block.ring.wait();", "linear", "h100"),
        pytest.param(WGMMA, "fence_async_proxy();", "linear", "h100", marks=slow),
        pytest.param(MMA, "wait_copies<STAGES - 2>();", "linear", "a100", marks=slow),
        pytest.param(MMA, "sync_block();", "linear", "a100", marks=slow),
        pytest.param(PREFILL, "memory.values.wait();", "attention", "h100", marks=slow),
        pytest.param(DECODE, "wait_copies<SLOTS - 2>();", "attention", "h100", marks=slow),
        pytest.param(GRADIENTS, "ring.wait();", "attention_backward", "h100", marks=slow),
    ],
)
def test_a_missing_wait_or_fence_fails(cli, tmp_path, source, line, op, gpu):
    report = failure_with_edits(cli, tmp_path, source, {line: ""}, op, gpu)
    assert re.search("simulator: .*(a race|deadlock|no proxy fence|still loading)", report)


def test_a_chain_that_is_split_fails(cli, tmp_path):
    """The split comes later than the self-test's dots end, so the check's own cases must see it."""
    edits = {
        "int term = 0;": "int term = 0; accumulator<Block::COLUMNS> first; first.clear();",
        "block.ring.wait();": "block.ring.wait();"
        "if (term == 2048) { wgmma_wait<0>(); first = sums; sums.clear(); }",
        "    wgmma_wait<0>();": "wgmma_wait<0>();"
        "for (int i = 0; i < Block::COLUMNS / 2; i++) sums.at[i] += first.at[i];",
    }
    report = failure_with_edits(cli, tmp_path, WGMMA, edits, "linear")
    assert "65560" in report and "self-test" not in report and "simulator" not in report


@pytest.mark.parametrize("op", ["linear", "attention", "attention_backward"])
@pytest.mark.parametrize(("gpu", "name"), [("h100", "H100"), ("a100", "A100")])
def test_wrong_tensor_cores_fail_the_self_test(cli, op, gpu, name):
    report = failure_of(cli, op, gpu, SIMULATED_FAULT="wrong tensor cores")
    assert f"Simulated {name} failed the self-test of the kernel" in report
