"""A C program that was compiled against the released headers runs on today's libraries."""

import os
import subprocess
from pathlib import Path

import pins
import runner

BUILD = Path(os.environ.get("SAMEBITS_CLI", pins.HERE.parents[1] / "build" / "samebits")).parent


def test_a_released_caller_gets_its_results(tmp_path):
    model = runner.models.write_model(
        tmp_path / "model", weights=runner.weights_of(runner.LLAMA, {})
    )
    words = [BUILD / "tests" / "released_caller", model, tmp_path / "dump"]
    printed = subprocess.check_output(words, text=True, timeout=120)
    assert printed == (pins.HERE.parent / "abi" / "released_caller.txt").read_text()
