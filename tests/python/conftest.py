"""The tests of the Python package. They share the command's helpers for tensors and models."""

import subprocess
import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).resolve().parents[1] / "cli"))


@pytest.fixture
def command(tmp_path):
    """Runs `python -m samebits` in the test's folder."""

    def run(*words, code=0, **options):
        done = subprocess.run(
            [sys.executable, "-m", "samebits", *map(str, words)],
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=120,
            check=False,
            **options,
        )
        assert done.returncode == code, done.stderr
        return done

    return run
