"""Recording workload.c, and reading what an export leaves."""

import csv
import json
import os
import sqlite3
import subprocess
from contextlib import closing

from conftest import BINARY

WORKLOAD = BINARY.parent / "tests" / "workload"
HOSTILE = [
    'a "quote"',
    "back\\slash",
    "two\nlines",
    "=1+1",
    "<script>alert(1)</script>",
    "é,\x1b[2J",
]
TEAM = {"gflops": {"f32": 100, "f64": 50, "bf16": 100}, "read_gbps": [10] * 7}


def workload(folder, *steps, code=0, **variables):
    """Runs it with these environment variables, and returns what it complained of."""
    inherited = {key: text for key, text in os.environ.items() if not key.startswith("SAMEBITS_")}
    done = subprocess.run(
        [WORKLOAD, *steps],
        cwd=folder,
        env={**inherited, "SAMEBITS_THREADS": "2", **variables},
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    assert done.returncode == code, done.stderr
    return done.stderr


def fix_ceilings(folder):
    """Known ceilings, which also spare the test their measurement."""
    folder.mkdir(exist_ok=True)
    ceilings = {"version": 1, "host": os.uname().nodename, "threads": 2}
    (folder / "ceilings.json").write_text(
        json.dumps({**ceilings, "one_thread": TEAM, "all_threads": TEAM})
    )


class Profile:
    def __init__(self, cli, name="out"):
        self.cli, self.name, self.folder = cli, name, cli.directory / name
        self.summary = None
        fix_ceilings(self.folder)

    def record(self, *steps, level="l1", code=0, **variables):
        variables |= {"SAMEBITS_PROF": self.name, "SAMEBITS_PROF_LEVEL": level}
        workload(self.cli.directory, *steps, code=code, **variables)
        return self

    def export(self):
        self.summary = self.cli.json("prof", "--export", self.name)
        return self

    def query(self, sql):
        with closing(sqlite3.connect(self.folder / "profile.db")) as database:
            database.row_factory = sqlite3.Row
            return [dict(row) for row in database.execute(sql)]

    def table(self, name):
        with (self.folder / f"{name}.csv").open(newline="", encoding="utf-8") as file:
            return list(csv.DictReader(file, strict=True))

    def timeline(self):
        return json.loads((self.folder / "timeline.json").read_bytes())["traceEvents"]

    def advice(self):
        return {item["topic"]: item["text"] for item in self.summary["advice"]}
