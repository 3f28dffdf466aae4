"""The demo shows one digest for samebits and several for a plain loop."""

import re


def test_demo_json(cli):
    cli.needs("linear")
    instruction_sets = cli.instruction_sets()
    found = cli.json("demo")
    trials = found["samebits"]
    assert found["same"] and found["level"] == 3
    assert len({trial["digest"] for trial in trials}) == 1
    assert {trial["threads"] for trial in trials} >= {1, 2, 7}
    assert {trial["isa"] for trial in trials} == set(instruction_sets)
    assert {trial["batch"] for trial in trials} == {256, 8, 1}
    assert all(trial["gflops"] > 0 for trial in trials)
    plain = found["plain_loop"]
    assert len({trial["digest"] for trial in plain}) == 3
    assert [trial["differing"] > 0.5 for trial in plain] == [False, True, True]


def test_demo_table(cli):
    cli.needs("linear")
    ours, plain = cli.succeeds("demo").split("A plain left-to-right loop")
    digests = re.findall(r"\b[0-9a-f]{32}\b", ours)
    assert len(set(digests)) == 1 and f"All {len(digests)} give the same bits" in ours
    assert len(set(re.findall(r"%  ([0-9a-f]{32})\n", plain))) == 3
