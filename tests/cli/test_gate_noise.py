"""How often the gates are right. It takes minutes, and needs the machine to itself."""

import json
import os

import pytest
from benches import Run, faulty_build
from conftest import BINARY

RUNS = 20
CASES = [
    {"name": "matmul", "operator": "matmul", "inputs": [{"shape": [384, 384]}] * 2},
    {"name": "sum", "operator": "sum", "inputs": [{"shape": [4096, 4096]}]},
    {"name": "add", "operator": "add", "inputs": [{"shape": [256, 768]}] * 2},
]
TEST = {
    "testcase": "operator.samebits.Gate",
    "config": {"threads": 1, "invariances": False, "sweep": {"case": CASES}},
}

pytestmark = pytest.mark.skipif(
    not os.environ.get("SAMEBITS_FULL"), reason="times the gates for minutes: set SAMEBITS_FULL=1"
)


@pytest.fixture
def builds(cli):
    return BINARY.parent / "libsamebits.so", faulty_build(cli.directory, "SLOWDOWN=20")


def judge(name, alarms, catches):
    print(f"\n{name}: {alarms} false alarms and {catches} catches in {RUNS} runs of each")
    assert alarms <= 1 and catches >= RUNS - 1


def test_compare(cli, builds):
    sound, slowed = builds
    alarms = catches = 0
    for _ in range(RUNS):
        for output, library in (("old", sound), ("same", sound), ("slow", slowed)):
            Run(cli, TEST, "--library", library, output=output).passed()
        alarms += cli.run("compare", "old", "same").returncode
        catches += (
            json.loads(cli.run("compare", "old", "slow", "--json").stdout)["verdict"] == "failed"
        )
    judge("compare", alarms, catches)


def test_min_ratio(cli, builds):
    gate = ("--against", builds[0], "--min-ratio=0.92")
    failures = [
        sum(Run(cli, TEST, "--library", library, *gate).code for _ in range(RUNS))
        for library in builds
    ]
    judge("min_ratio", *failures)
