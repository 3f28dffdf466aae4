"""Any allocation or thread creation may fail, and what the fuzzers found stays fixed."""

import os
import subprocess
import sys

import pytest
from conftest import BINARY, ROOT
from models import GPT2, LLAMA, byte_level_tokenizer, write_model

sys.path.append(str(ROOT / "tests/fuzz"))

from seeds import TARGETS, write_seeds


def run(program, *words, **variables):
    path = BINARY.parent / "tests" / program
    if not path.exists():
        pytest.skip(f"this build has no {program}")
    done = subprocess.run(
        [path, *words], env=os.environ | variables, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    print(done.stdout)


@pytest.mark.parametrize("scene", ["plans", "streams", "graphs"])
def test_a_fault_anywhere(scene):
    run("faults", scene, MALLOC_PERTURB_="129")


@pytest.mark.parametrize("config", [LLAMA, GPT2], ids=["llama", "gpt2"])
def test_a_fault_anywhere_in_a_model(tmp_path, config):
    tokenizer = byte_level_tokenizer() | {"normalizer": {"type": "NFC"}}
    run(
        "faults", "model", write_model(tmp_path, config, tokenizer=tokenizer), MALLOC_PERTURB_="129"
    )


@pytest.mark.parametrize("target", TARGETS)
def test_seeds_and_findings(tmp_path, target):
    write_seeds(target, tmp_path / "seeds")
    inputs = [*(tmp_path / "seeds").iterdir(), *ROOT.glob(f"tests/fuzz/findings/{target}-*")]
    run("fuzz", *inputs, FUZZ_TARGET=target, FUZZ_FOLDER=str(tmp_path))
