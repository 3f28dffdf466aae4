"""Fixtures for testing the samebits command. SAMEBITS_CLI names the binary."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from tensors import BFloat16, read_safetensors, write_safetensors

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("SAMEBITS_CLI", ROOT / "build" / "samebits")).resolve()
IS_SANITIZED = BINARY.is_file() and b"san_init" in BINARY.read_bytes()


class Cli:
    """Runs the command in a directory of its own, away from the caller's settings."""

    def __init__(self, directory, operators=None):
        self.directory = directory
        self.operators = operators

    def run(self, *words, environment=None, **options):
        variables = {
            name: value for name, value in os.environ.items() if not name.startswith("SAMEBITS_")
        }
        # glibc then fills new memory with 0x7E, so an unwritten output cannot pass as zeros.
        variables["MALLOC_PERTURB_"] = "129"
        options.setdefault("stdout", subprocess.PIPE)
        return subprocess.run(
            [BINARY, *map(str, words)],
            cwd=self.directory,
            env={**variables, **(environment or {})},
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
            timeout=300,
            check=False,
            **options,
        )

    def needs(self, *names):
        """Skips the test in a build that leaves one of these operators out."""
        for name in names:
            if name not in self.operators:
                pytest.skip(f"this build has no {name}")

    def succeeds(self, *words, **options):
        result = self.run(*words, **options)
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout

    def json(self, *words, **options):
        return json.loads(self.succeeds(*words, "--json", **options))

    def fails(self, *words, code=1, **options):
        """Returns the message of a failure that prints no result and leaves no file behind."""
        before = sorted(self.directory.rglob("*"))
        result = self.run(*words, **options)
        assert result.returncode == code, result.stderr
        assert result.stderr.startswith("samebits: ")
        assert "Sanitizer" not in result.stderr and "runtime error" not in result.stderr
        assert not result.stdout
        assert sorted(self.directory.rglob("*")) == before
        return result.stderr

    def save(self, *arrays):
        """Writes each array to a file, and returns their names."""
        names = []
        for index, array in enumerate(arrays):
            if isinstance(array, BFloat16):
                names.append(f"input{index}.safetensors")
                write_safetensors(self.directory / names[-1], {"x": array})
            else:
                names.append(f"input{index}.npy")
                np.save(self.directory / names[-1], array)
        return names

    def op(self, name, *arrays, **attributes):
        self.needs(name)
        return self._compute(["op", name], arrays, attributes)

    def einsum(self, spec, *arrays, **attributes):
        self.needs("einsum")
        return self._compute(["einsum", spec], arrays, attributes)

    def _compute(self, command, arrays, attributes):
        pairs = [f"{key}={value}" for key, value in attributes.items()]
        self.succeeds(*command, *self.save(*arrays), *pairs, "-o", "result.safetensors")
        return read_safetensors(self.directory / "result.safetensors")["output"]

    def load(self, reference):
        """The tensor in a file, as the command reads it."""
        self.succeeds("op", "cast", reference, "-o", "loaded.safetensors")
        return read_safetensors(self.directory / "loaded.safetensors")["output"]

    def instruction_sets(self):
        """The ones that this machine has. Any other must be refused by name."""
        self.needs("cast")
        np.save(self.directory / "probe.npy", np.ones(1, np.float32))
        available = []
        for isa in ("scalar", "avx2", "avx512", "neon"):
            result = self.run("op", "cast", "probe.npy", "--isa", isa)
            if result.returncode == 0:
                available.append(isa)
            else:
                assert result.returncode == 1 and isa in result.stderr
        assert "scalar" in available
        return available


@pytest.fixture(scope="session")
def operators():
    if not BINARY.is_file():
        pytest.exit(f"{BINARY} does not exist: run ./build.sh, or set SAMEBITS_CLI", 1)
    return {entry["name"]: entry for entry in Cli(ROOT).json("ops")}


@pytest.fixture
def cli(tmp_path, operators):
    return Cli(tmp_path, operators)
