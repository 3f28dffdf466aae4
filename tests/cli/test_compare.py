"""`samebits compare`, on a stored run whose numbers each test changes."""

import json
from pathlib import Path

import pytest
from benches import Run, operator

STORED = Path(__file__).parent / "stored" / "results-1.json"


def scale(result, factor, noise=0.01):
    for ratio in result["calibration"]["ratios"].values():
        ratio |= {"best": ratio["best"] * factor, "next": ratio["best"] * factor * (1 + noise)}


def compare(cli, change, *words):
    """The exit status and the first test's verdict, after `change` has edited its new result."""
    old, new = json.loads(STORED.read_text()), json.loads(STORED.read_text())
    for result in (*old[:2], *new[:2]):
        scale(result, 1)
    change(new[0])
    for name, results in (("old", old), ("new", new)):
        (cli.directory / name).write_text(json.dumps(results))
    process = cli.run("compare", "old", "new", "--json", *words)
    return process.returncode, json.loads(process.stdout)["tests"][0]["verdict"]


@pytest.mark.parametrize(
    ("factor", "noise", "words", "expected"),
    [
        (1.03, 0.01, [], (0, "same")),
        (1.2, 0.01, [], (1, "slower")),
        (0.8, 0.01, [], (0, "faster")),
        (1.2, 0.01, ["--threshold=30"], (0, "same")),
        (1.2, 0.4, [], (0, "inconclusive")),
        (1.2, 0.4, ["--strict"], (1, "inconclusive")),
        (3.0, 0.4, [], (1, "slower")),
    ],
)
def test_a_slowdown_counts_only_beyond_the_noise(cli, factor, noise, words, expected):
    assert compare(cli, lambda result: scale(result, factor, noise), *words) == expected


@pytest.mark.parametrize(("factor", "expected"), [(1.5, (0, "inconclusive")), (2, (1, "slower"))])
def test_a_busy_neighbour_that_slows_one_loop_too_is_no_slowdown(cli, factor, expected):
    def disturb(result):
        scale(result, factor)
        ratio = result["calibration"]["ratios"]["scalar"]
        ratio |= {key: value / 1.45 for key, value in ratio.items()}

    assert compare(cli, disturb) == expected


def test_a_slower_machine_is_no_slowdown(cli):
    assert compare(cli, lambda result: result["metrics"][0].update(value=9, median=9)) == (
        0,
        "same",
    )


@pytest.mark.parametrize(
    ("key", "changes", "expected"),
    [
        (None, {"run_id": "renamed"}, (1, "missing")),
        (None, {"result_code": 2}, (1, "failed")),
        ("operator", {"digest": "0"}, (1, "bits changed")),
        ("operator", {"digest": "0", "level": 0}, (0, "same")),
        ("operator", {"digest": "0", "fingerprint": "0"}, (0, "inconclusive")),
        ("calibration", {"version": 99}, (0, "inconclusive")),
        ("calibration", {"rounds": 2}, (0, "inconclusive")),
    ],
)
def test_other_findings(cli, key, changes, expected):
    assert compare(cli, lambda result: result.get(key, result).update(changes)) == expected


def test_stored_results_still_open_and_their_configs_still_give_their_digests(cli):
    stored = json.loads(STORED.read_text())
    tests = [{key: result[key] for key in ("run_id", "testcase", "config")} for result in stored]
    run = Run(cli, tests)
    run.passed()
    for old, new in zip(stored[:2], run.results, strict=False):
        for key in ("fingerprint", "digest"):
            assert old["operator"][key] == new["operator"][key]
    assert len(cli.json("compare", STORED, "output", "--threshold=1e6")["tests"]) == len(stored)
    cli.succeeds("report", STORED, "-o", "page.html")
    assert all(each["run_id"] in (cli.directory / "page.html").read_text() for each in stored)


def test_a_comparison_that_judged_nothing_fails(cli):
    results = json.loads(STORED.read_text())
    untimed = [result for result in results if "calibration" not in result]
    (cli.directory / "untimed").write_text(json.dumps(untimed))
    process = cli.run("compare", "untimed", "untimed")
    assert process.returncode == 1 and "not judged: 1 of 1" in process.stdout
    assert "of 1 could be compared" in cli.succeeds("compare", STORED, STORED)
    assert cli.run("compare", STORED, STORED, "--strict").returncode == 1


def test_a_result_cannot_hide_behind_another_of_its_name(cli):
    results = json.loads(STORED.read_text())
    (cli.directory / "twice").write_text(json.dumps([results[0] | {"result_code": 2}, *results]))
    process = cli.run("compare", STORED, "twice")
    assert process.returncode == 1 and "several results" in process.stdout


def test_an_absent_run_is_an_error(cli):
    assert "nowhere" in cli.fails("compare", STORED, "nowhere")


def test_a_result_that_an_earlier_run_left_behind_is_stale(cli):
    def verdicts(*words):
        process = cli.run("compare", "old", "new", "--json", "--threshold=1e6", *words)
        found = json.loads(process.stdout)["tests"]
        return process.returncode, [test["run_id"] for test in found if test["verdict"] == "stale"]

    a, b, c = (operator(run_id=name, rounds=2) for name in "abc")
    for tests in ([a, b], [c]):
        Run(cli, tests, output="old").passed()
    for tests in ([c], [a, b]):
        Run(cli, tests, output="new").passed()
    assert verdicts() == (0, [])
    Run(cli, [a], output="new").passed()
    assert verdicts() == (1, ["b"])
    assert verdicts("--mixed") == (0, [])
