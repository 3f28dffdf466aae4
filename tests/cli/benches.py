"""Configs and runs for the tests of `samebits bench`."""

import json
import subprocess
import sys
from pathlib import Path

from conftest import BINARY, ROOT

PLUGINS = Path(__file__).parent / "plugins"
QUICK = {"warmup_iterations": 0, "measured_iterations": 6, "min_sample_ms": 0.01}


def operator(name="add", shapes=([5, 3], [5, 3]), run_id="t", framework="samebits", **config):
    inputs = [{"shape": shape} for shape in shapes]
    return {
        "run_id": run_id,
        "testcase": f"operator.{framework}.Label",
        "config": {"operator": name, "inputs": inputs, **QUICK, **config},
    }


def infer(name, config=None, **arguments):
    """For the model in the folder "model"."""
    quick = {"model_path": "model", "measured_iterations": 3, "infer_args": arguments}
    return {"run_id": "t", "testcase": f"infer.InfiniLM.{name}", "config": quick | (config or {})}


class Run:
    def __init__(self, cli, tests, *words, output="output", environment=None):
        (cli.directory / "config.json").write_text(json.dumps(tests))
        variables = {"SAMEBITS_PYTHON": sys.executable, **(environment or {})}
        process = cli.run("bench", "config.json", "-o", output, *words, environment=variables)
        self.code, self.stdout, self.stderr = process.returncode, process.stdout, process.stderr
        assert "Sanitizer" not in self.stderr and "runtime error" not in self.stderr
        self.folder = cli.directory / output
        stored = self.folder / "metrics.json"
        self.results = json.loads(stored.read_text()) if stored.exists() else []

    def passed(self):
        assert self.code == 0, self.stderr
        return self.results[0]

    def failed(self, code):
        """Returns the message of the first test, which failed with this result code."""
        assert self.code == 1
        result = self.results[0]
        assert (result["result_code"], result["success"]) == (code, 1), self.stderr
        assert result["error_msg"] in self.stderr
        return result["error_msg"]


def metrics_of(result):
    return {metric["name"]: metric for metric in result["metrics"]}


def contenders_of(result):
    return {contender["name"]: contender for contender in result["contenders"]}


def faulty_build(directory, definition):
    """See plugins/slowed.c."""
    library, folder = directory / "faulty.so", BINARY.parent
    command = ["cc", "-shared", "-fPIC", "-O2", f"-D{definition}", f"-I{ROOT / 'include'}"]
    linking = [f"-L{folder}", "-Wl,--no-as-needed", "-lsamebits", f"-Wl,-rpath,{folder}"]
    subprocess.run([*command, PLUGINS / "slowed.c", "-o", library, *linking], check=True)
    return library
