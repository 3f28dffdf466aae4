import json
import re

import pytest
from conftest import ROOT

HEADING = "samebits digests, format 2, numerics 2\n"
RECORDED = (ROOT / "tools" / "check" / "digests.txt").read_text()


def lines_of(name):
    return "".join(line for line in RECORDED.splitlines(True) if line.startswith(f"{name} |"))


def test_it_passes_with_a_control_that_differs(cli):
    result = cli.json("check", "softmax", "topk")
    assert (result["same"], result["passed"], result["failures"]) == (True, 2, [])
    assert result["isas"] == cli.instruction_sets()
    assert result["control"] > 0.5 and result["runs"] > 100
    assert cli.succeeds("check", "sum").splitlines()[-1].startswith("1 passed, 0 failed")


def test_a_changed_or_missing_digest_fails_by_name(cli):
    (cli.directory / "d.txt").write_text(HEADING + lines_of("exp")[:-9] + "00000000\n")
    run = cli.run("check", "exp", "log", "--digests", "d.txt", "--json")
    changed, missing = json.loads(run.stdout)["failures"]
    assert run.returncode == 1
    assert changed["operator"] == "exp" and "00000000 is recorded" in changed["message"]
    assert missing["operator"] == "log" and "--record log" in missing["message"]


def test_recording_adds_and_never_replaces(cli):
    path = cli.directory / "d.txt"
    cli.succeeds("check", "--record", "rope", "--digests", path)
    path.write_text(path.read_text() + "# a note with no newline")
    cli.succeeds("check", "--record", "uniform", "--digests", path)
    expected = HEADING + lines_of("rope") + "# a note with no newline\n" + lines_of("uniform")
    assert path.read_text() == expected
    assert "never replaced" in cli.fails("check", "--record", "rope", "--digests", path)
    assert path.read_text() == expected
    assert "needs --digests" in cli.fails("check", "--record", "rope", code=2)


def test_a_file_of_numerics_version_1_still_checks(cli):
    stored = ROOT / "tests" / "cli" / "stored" / "digests-1.txt"
    names = ["add", "layer_norm", "rms_norm", "layer_norm_backward", "rms_norm_backward"]
    assert cli.json("check", *names, "--digests", stored)["passed"] == 5
    # A digest that version 2 changed is no longer right under version 2's heading.
    (cli.directory / "d.txt").write_text(stored.read_text().replace("numerics 1", "numerics 2"))
    assert cli.run("check", "rms_norm", "--digests", "d.txt").returncode == 1


@pytest.mark.parametrize("arithmetic", ["hopper", "ampere"])
def test_each_arithmetic_has_its_own_digests(cli, arithmetic):
    result = cli.json("check", "conv", "exp", "--arithmetic", arithmetic)
    assert (result["same"], result["passed"], result["arithmetic"]) == (True, 2, arithmetic)
    changed = re.sub(rf"\w{{8}} \| {arithmetic}", f"00000000 | {arithmetic}", lines_of("conv"))
    (cli.directory / "d.txt").write_text(HEADING + changed)
    run = cli.run("check", "conv", "--digests", "d.txt", "--arithmetic", arithmetic)
    assert run.returncode == 1 and "00000000 is recorded" in run.stdout


def test_recording_adds_the_arithmetics_to_a_file_of_format_1(cli):
    lines = lines_of("ragged_attention").splitlines(True)
    of_ieee = "".join(line for line in lines if line.count("|") == 3)
    others = "".join(line for line in lines if line.count("|") == 4)
    path = cli.directory / "d.txt"
    path.write_text("# mine\n" + HEADING.replace("format 2", "format 1") + of_ieee)
    run = cli.run("check", "ragged_attention", "--digests", path, "--arithmetic", "hopper")
    assert run.returncode == 1 and "has no digests under hopper" in run.stdout
    cli.succeeds("check", "--record", "ragged_attention", "--digests", path)
    assert path.read_text() == "# mine\n" + HEADING + of_ieee + others


def test_a_file_as_windows_saves_it(cli):
    text = (HEADING + lines_of("exp")).replace("\n", " \r\n")
    (cli.directory / "d.txt").write_bytes(text.encode("utf-8-sig"))
    assert cli.json("check", "exp", "--digests", "d.txt")["same"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "it is empty"),
        (HEADING.replace("format 2", "format 3"), "does not start with"),
        (HEADING.replace("numerics 2", "numerics 3"), "does not start with"),
        (HEADING + "\nexp | [3]\n", "line 3: it must be OPERATOR | CASE"),
        (HEADING + "exp | [3] | f32 | 12\n", "32 hexadecimal digits"),
        (HEADING + f"exp | [3] | f32 | {32 * '0'} | volta\n", "ieee, hopper or ampere"),
    ],
)
def test_a_broken_file_is_refused(cli, text, message):
    (cli.directory / "d.txt").write_text(text)
    assert message in cli.fails("check", "--digests", "d.txt")
