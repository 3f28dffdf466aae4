"""A full disk or a kill, at any step of any write, leaves each earlier file as it was or whole."""

import csv
import json
import shutil
import sqlite3
import sys
from contextlib import closing

import numpy as np
import pytest
from benches import operator
from conftest import ROOT
from interruptions import interrupted
from recordings import fix_ceilings, workload
from tensors import random, read_safetensors

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it needs LD_PRELOAD")


def check_database(path):
    with closing(sqlite3.connect(path)) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert database.execute("SELECT count(*) FROM TaskInfo").fetchone()[0]


def check_table(path):
    heading, *rows = csv.reader(path.read_text().splitlines())
    assert path.read_text().endswith("\n") and all(len(row) == len(heading) for row in rows)


def check_ending(path, ending):
    assert path.read_text().rstrip().endswith(ending)


WHOLE = {
    ".npy": np.load,
    ".safetensors": read_safetensors,
    ".json": lambda path: json.loads(path.read_text()),
    ".db": check_database,
    ".csv": check_table,
    ".html": lambda path: check_ending(path, "</html>"),
}


def tensor(extension):
    def prepare(cli):
        cli.succeeds("op", "cast", *cli.save(random((50, 50))), "-o", f"y.{extension}")
        return "op", "neg", "input0.npy", "-o", f"y.{extension}"

    return prepare


def digests(cli):
    cli.succeeds("check", "--record", "exp", "--digests", "d.txt")
    return "check", "--record", "log", "--digests", "d.txt"


def profile(cli):
    workload(cli.directory, "add", SAMEBITS_PROF=str(cli.directory / "out"))
    fix_ceilings(cli.directory / "out")
    cli.succeeds("prof", "--export", "out")
    return "prof", "--export", "out"


def results(cli):
    (cli.directory / "c.json").write_text(json.dumps(operator(invariances=False)))
    assert cli.run("bench", "c.json").returncode == 0
    return "bench", "c.json"


def report(cli):
    shutil.copy(ROOT / "tests/cli/stored/results-1.json", cli.directory / "r.json")
    cli.succeeds("report", "r.json", "-o", "page.html")
    return "report", "r.json", "-o", "page.html"


WRITERS = {"npy": tensor("npy"), "safetensors": tensor("safetensors")}
WRITERS |= {one.__name__: one for one in (digests, profile, results, report)}


@pytest.mark.parametrize("how", ["full", "kill"])
@pytest.mark.parametrize("writer", WRITERS)
def test_each_step_of_a_write_may_fail(cli, writer, how):
    cli.needs("cast", "neg", "exp", "log", "add", "linear")
    words = WRITERS[writer](cli)
    earlier = {path: path.read_bytes() for path in cli.directory.rglob("*") if path.is_file()}
    for _ in interrupted(lambda variables: cli.run(*words, environment=variables), how):
        assert how == "kill" or not list(cli.directory.rglob("*.tmp*"))
        for path, was in earlier.items():
            if path.read_bytes() != was:
                WHOLE[path.suffix](path)
                path.write_bytes(was)
