"""Training scripts that know nothing of samebits, under `samebits run`."""

import importlib.util
import json
import sys
from pathlib import Path

import pytest
from conftest import FULL, OTHER_MACHINES, RUN, execute
from numpy._core._multiarray_umath import __cpu_dispatch__ as numpys_instruction_sets

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("trl"), reason="TRL is not installed")

SCRIPTS = ["gpt2", "llama", "lora", "classifier", "sft", "dpo", "grpo", "accelerate"]
PRECISIONS = ["f32", "autocast", "bf16"]
EVERY_WAY = [f"{script}:{precision}" for script in SCRIPTS for precision in PRECISIONS]
# The default lane takes each script in one precision, and .ci/full in all.
ONE_WAY = ["gpt2:f32", "llama:bf16", "lora:autocast", "classifier:bf16", "sft:f32", "dpo:autocast",
           "grpo:autocast", "accelerate:f32"]  # fmt: skip
WAYS = EVERY_WAY if FULL else ONE_WAY
TRAINED = [f"train:{way}" for way in WAYS]
RESUMED = [f"resume:{way}" for way in (WAYS if FULL else WAYS[:4]) if "accelerate" not in way]
BESIDE_STOCK = [f"beside_stock:{way}" for way in (WAYS if FULL else WAYS[::2])]
PAGE = "page:training"
PLAIN_NUMPY = {"NPY_DISABLE_CPU_FEATURES": " ".join(numpys_instruction_sets)}


def probe(folder, cases, **variables):
    program = [sys.executable, Path(__file__).with_name("scripts") / "probe.py", *cases]
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(folder / "cache")}
    execute(*RUN, "--", *program, cwd=folder, **offline, **variables)
    return json.loads((folder / "found.json").read_text())


@pytest.fixture(scope="module")
def here(tmp_path_factory):
    cases = [PAGE, *TRAINED, *RESUMED, *BESIDE_STOCK]
    return probe(tmp_path_factory.mktemp("here"), cases, OMP_NUM_THREADS="2")


@pytest.mark.parametrize("machine", OTHER_MACHINES, ids=lambda machine: machine["SAMEBITS_ISA"])
def test_each_script_ends_in_one_digest_on_any_machine(here, machine, tmp_path):
    there = probe(tmp_path, [PAGE, *TRAINED], **machine, **PLAIN_NUMPY)
    assert [case for case in [PAGE, *TRAINED] if here[case] != there[case]] == []
    assert len({here[case]["digest"] for case in TRAINED}) == len(TRAINED)


def test_the_training_pages_script_saves_new_weights(here):
    before, after = here[PAGE]
    assert before != after


@pytest.mark.parametrize("case", RESUMED)
def test_a_resumed_run_ends_as_the_whole_one_does(here, case):
    whole, resumed = here[case]
    assert resumed["steps_taken"] == whole["steps_taken"] - 3 > 0
    assert (resumed["digest"], resumed["loss"]) == (whole["digest"], whole["loss"])


@pytest.mark.parametrize("case", BESIDE_STOCK)
def test_the_losses_and_gradients_follow_stock_pytorchs(here, case):
    ours, stock = here[case]
    tolerance = 1e-5 if case.endswith("f32") else 3e-2
    assert len(ours["loss"]) == 6 and min(ours["grad_norm"]) > 0
    assert ours["loss"] == pytest.approx(stock["loss"], rel=tolerance, abs=tolerance / 10)
    assert ours["grad_norm"] == pytest.approx(stock["grad_norm"], rel=tolerance)
