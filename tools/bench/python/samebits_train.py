"""Starts the train benchmark's workers under torchrun."""

import importlib.util
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from samebits_shared import Json


def train_call(request: Json) -> Json:
    job, settings = request["job"], request["settings"]
    for name in ("samebits", "torch", "transformers"):
        if not importlib.util.find_spec(name):
            raise ModuleNotFoundError(f"No module named {name!r}")
    torchrun = ["-m", "torch.distributed.run", "--standalone", f"--nproc-per-node={job['dp']}"]
    variables = os.environ | settings | {"OMP_NUM_THREADS": str(job["threads"])}
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, name) for name in ("job.json", "result.json")]
        files[0].write_text(json.dumps(job))
        program = ["-m", "samebits._training.benchmark", *map(str, files)]
        words = [sys.executable, *(torchrun if job["dp"] > 1 else []), *program]
        if code := subprocess.call(words, env=variables):
            raise RuntimeError(f"the workers ended with code {code}")
        result: Json = json.loads(files[1].read_text())
    return result
