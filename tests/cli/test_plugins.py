"""An operator from a plug-in is in every part of the command. tests/package builds the example
against an installed tree."""

import json
import subprocess

import numpy as np
import pytest
from benches import Run, operator
from conftest import BINARY, ROOT
from recordings import Profile, fix_ceilings

SOURCE = (ROOT / "examples/clamp/clamp.c").read_text()
X = np.array([[-3, 0.5, 7]], np.float32)


def build(folder, *changes, name="clamp"):
    source = SOURCE
    for old, new in changes:
        assert old in source
        source = source.replace(old, new)
    (folder / "ops").mkdir(exist_ok=True)
    words = ["cc", "-xc", "-", "-shared", "-fPIC", f"-I{ROOT}/include", f"-o{folder}/ops/{name}.so"]
    subprocess.run(words, input=source, text=True, check=True)
    return {"SAMEBITS_OP_PATH": f":{folder}/ops"}


def test_it_is_listed_run_checked_profiled_and_timed(cli):
    path = build(cli.directory)
    assert cli.json("ops", environment=path)[-1]["name"] == "clamp"
    call = ["op", "clamp", *cli.save(X), "high=2", "-o", "y.npy"]
    assert "no operator 'clamp'" in cli.fails(*call, code=2)
    cli.succeeds(*call, environment=path)
    assert np.load(cli.directory / "y.npy").tolist() == [[0, 0.5, 2]]
    assert cli.json("check", "clamp", environment=path)["runs"] > 100

    fix_ceilings(cli.directory / "out")
    assert cli.run("prof", "--output", "out", "--", BINARY, *call, environment=path).returncode == 0
    assert [row["OP Type"] for row in Profile(cli).table("op_statistic")] == ["clamp"]
    result = Run(cli, operator("clamp", [[9, 99]]), environment=path).passed()
    assert result["operator"]["name"] == "clamp"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (("raised > high ? high", "raised > high ? low"), "but the reference has"),
        (("value = low;", "value = high;"), "but the reference has"),
        (("(float)problem->scalars[LOW]", "-(float)problem->scalars[LOW]"), "the reference has"),
        (('"clamp | [] | f32 | ', '"clamp | [2] | f32 | '), "is recorded"),
        (('"[3,0]",', '"[3,0]", "[9]",'), "'[9]' has no digests"),
    ],
)
def test_check_finds_its_flaws(cli, change, message):
    done = cli.run("check", "clamp", environment=build(cli.directory, change))
    assert done.returncode == 1 and message in done.stdout


def test_it_keeps_only_the_level_that_it_declares(cli):
    low = [("SB_LEVEL_BATCH", "SB_LEVEL_DETERMINISTIC"), ("raised > high ? high", "0 ? high")]
    path, files = build(cli.directory, *low), cli.save(X)
    assert "level 1 at most" in cli.fails("op", "clamp", *files, environment=path)
    cli.succeeds("op", "clamp", *files, "--level", "1", environment=path)
    cli.succeeds("check", "clamp", environment=path)
    unsteady = ("(void)worker;", "static float runs; const float drift = ++runs;")
    path = build(cli.directory, *low, unsteady, (": raised;", ": raised + drift;"))
    assert "two runs" in cli.run("check", "clamp", environment=path).stdout


def test_it_may_be_made_of_other_operators(cli):
    cli.needs("neg")
    inner = """clamp_plan p = *job.plan;
        p.x.data = launch->data[0], p.out.data = launch->data[1];
        return sb->call("neg", (const sb_tensor *[]){&p.x, &p.out}, 2, 0, 0, 0, 0);"""
    path = build(cli.directory, ("sb->parallel(", inner + "sb->parallel("))
    call = ["op", "clamp", *cli.save(X), "-o", "y.npy"]
    fix_ceilings(cli.directory / "out")
    assert cli.run("prof", "--output", "out", "--", BINARY, *call, environment=path).returncode == 0
    assert {row["OP Type"] for row in Profile(cli).table("op_statistic")} == {"clamp", "neg"}
    assert (np.load(cli.directory / "y.npy") == -X).all()
    for name in "ab":
        cli.succeeds(*call, environment=path | {"SAMEBITS_DUMP": name})
    assert json.loads(cli.succeeds("diff", "a", "b", "--json"))["calls"] == [2, 2]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (('.name = "clamp"', '.name = "add"'), "already an operator 'add'"),
        (('.name = "clamp"', '.name = "../x"'), "name is a to z"),
        ((".reference = reference", ".reference = 0"), "clamp: it needs infer, reference"),
        ((".fixed_dtype = true", ".reserved = {&sb}"), "newer samebits"),
        ((".output_count = 1", ".output_count = 5"), "1 to 4 outputs"),
        (("sb_add_operators", "other"), "does not export sb_add_operators"),
    ],
)
def test_a_faulty_plugin_is_named(cli, change, message):
    cli.needs("add")
    told = cli.fails("ops", environment=build(cli.directory, change))
    assert "SAMEBITS_OP_PATH" in told and "clamp.so" in told and message in told


def test_a_missing_or_broken_file_is_named(cli):
    assert "nowhere: No such file" in cli.fails("ops", environment={"SAMEBITS_OP_PATH": "nowhere"})
    (cli.directory / "text.so").write_text("text")
    assert "text.so" in cli.fails("ops", environment={"SAMEBITS_OP_PATH": "text.so"})
