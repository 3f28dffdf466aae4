"""Options, settings, exit codes and the operator table."""

import re

import numpy as np
import pytest
from tensors import assert_same, random

COMMANDS = ["einsum", "op", "ops", "demo"]


@pytest.fixture
def cli_with_x(cli):
    cli.needs("cast", "add", "sum", "einsum")
    np.save(cli.directory / "x.npy", random((3, 4)))
    return cli


def test_help_and_version(cli):
    overview = cli.succeeds("--help")
    for command in COMMANDS:
        assert f"\n  {command} " in overview
        assert cli.succeeds(command, "--help").startswith(f"usage: samebits {command} ")
    assert cli.succeeds("op", "-h") == cli.succeeds("op", "add", "x.npy", "--help")
    assert re.match(r"samebits \d+\.\d+\.\d+ ", cli.succeeds("--version"))
    bare = cli.run()
    assert (bare.returncode, bare.stdout, bare.stderr) == (2, "", overview)


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("frobnicate", "'frobnicate' is not a command"),
        ("--json ops", "options go after the command"),
        ("einsum", "SPEC"),
        ("einsum ij", "FILE"),
        ("op", "NAME"),
        ("op frobnicate x.npy", "frobnicate"),
        ("ops frobnicate", "frobnicate"),
        ("ops add sum", "at most one"),
        ("ops --threads 2", "no option --threads"),
        ("demo now", "'now'"),
        ("op add x.npy", "takes 2 files"),
        ("op add" + " x.npy" * 40, "not 40"),
        ("op einsum x.npy", "needs spec="),
        ("einsum ij x.npy spec=ji", "given twice"),
        ("op sum x.npy axes=0", "no attribute 'axes'; it takes axis"),
        ("op sum x.npy axis=0 axis=1", "given twice"),
        ("op sum x.npy --frobnicate", "no option --frobnicate"),
        ("op sum x.npy -x", "no option -x"),
        ("op sum x.npy -o", "-o needs a value"),
        ("op sum x.npy -o y.txt", ".npy or .safetensors"),
        ("op sum x.npy --level 4", "--level"),
        ("op sum x.npy --level=", "--level"),
        ("op sum x.npy --threads 0", "--threads"),
        ("op sum x.npy --threads 2x", "--threads"),
        ("op sum x.npy --isa mmx", "mmx"),
        ("op sum x.npy --device abacus", "abacus"),
        ("op sum x.npy --repeat 0", "--repeat"),
        ("op sum x.npy --repeat 99999999999999999999", "--repeat"),
        ("op sum x.npy --dtype f8", "f8"),
        ("op sum x.npy --dtype f64 dtype=f16", "given twice"),
    ],
    ids=lambda text: text[:40],
)
def test_usage_errors_exit_2(cli_with_x, line, reason):
    assert reason in cli_with_x.fails(*line.split(), code=2)


@pytest.mark.parametrize(
    "line",
    [
        "op sum x.npy axis=0 --dtype f64 -o y.npy",
        "op --dtype=float64 --output=y.npy sum axis=-2 x.npy",
        "op -oy.npy sum dtype=f64 axis=0 -- -x.npy",
        "op sum axis=0.npy axis=0 --output y.npy dtype=f64",
        "op sum run=1/x.npy axis=0 -o y.npy dtype=f64",
        "op sum no=extension axis=0 -o y.npy dtype=f64",
    ],
)
def test_spellings_of_one_call(cli, line):
    cli.needs("sum")
    (cli.directory / "run=1").mkdir()
    for name in ("x.npy", "-x.npy", "axis=0.npy", "run=1/x.npy", "no=extension"):
        with open(cli.directory / name, "wb") as file:
            np.save(file, np.array([[1, 2], [3, 4]], np.float32))
    cli.succeeds(*line.split())
    assert_same(np.load(cli.directory / "y.npy"), np.array([4.0, 6.0]))


def test_json_result(cli_with_x):
    words = ["op", "sum", "x.npy", "axis=1"]
    result = cli_with_x.json(*words, "--level=2", "--threads", 7, "--isa", "scalar", "--repeat=4")
    assert 0 < result.pop("seconds") < 10
    assert result.pop("digest") == cli_with_x.succeeds(*words).split()[-1]
    settings = {"level": 2, "arithmetic": "ieee", "isa": "scalar", "threads": 7, "device": "cpu"}
    assert result == {"shape": [3], "dtype": "f32", **settings}
    assert " seconds " in cli_with_x.succeeds(*words, "--repeat", 3)


def test_options_override_the_environment(cli_with_x):
    def settings(*words, **options):
        result = cli_with_x.json("op", "sum", "x.npy", *words, **options)
        return result["level"], result["threads"], result["isa"]

    environment = {"SAMEBITS_LEVEL": "1", "SAMEBITS_THREADS": "5", "SAMEBITS_ISA": "scalar"}
    assert settings("--device", "cpu")[0] == 3
    assert settings(environment=environment) == (1, 5, "scalar")
    assert settings("--level=0", "--threads=3", environment=environment) == (0, 3, "scalar")
    message = cli_with_x.fails("op", "sum", "x.npy", code=2, environment={"SAMEBITS_LEVEL": "9"})
    assert "SAMEBITS_LEVEL" in message


def test_an_absent_instruction_set_or_device_is_a_failure(cli_with_x):
    absent = "avx2" if "neon" in cli_with_x.instruction_sets() else "neon"
    assert absent in cli_with_x.fails("op", "sum", "x.npy", "--isa", absent, "-o", "y.npy")
    assert "cuda" in cli_with_x.fails("op", "sum", "x.npy", "--device", "cuda", "-o", "y.npy")


def test_a_bad_attribute_value_is_named(cli_with_x):
    assert "axis 5" in cli_with_x.fails("op", "sum", "x.npy", "axis=5", "-o", "y.npy")
    assert "first" in cli_with_x.fails("op", "sum", "x.npy", "axis=first", "-o", "y.npy")


@pytest.mark.parametrize(
    "command", [("einsum", "ij,jk->ik"), ("op", "matmul"), ("op", "linear"), ("op", "add")], ids=str
)
def test_shapes_that_do_not_fit_name_their_files(cli, command):
    cli.needs("einsum" if command[0] == "einsum" else command[1])
    message = cli.fails(*command, *cli.save(random((3, 4)), random((5, 6))), "-o", "y.npy")
    assert "input0.npy is f32[3,4]" in message and "input1.npy is f32[5,6]" in message


def test_packed_weights_never_reach_a_file(cli):
    cli.needs("pack")
    names = cli.save(random((3, 4)))
    assert "never stored in a file" in cli.fails("op", "pack", *names, "-o", "y.safetensors")
    assert "never stored in a file" in cli.fails("op", "pack", *names)


def test_an_operator_either_runs_or_says_that_it_is_not_built(cli):
    names = cli.save(random((2, 2)), random((2, 2)))
    for name, words in [
        ("add", ["op", "add", *names]),
        ("matmul", ["op", "matmul", *names]),
        ("einsum", ["einsum", "ij,jk", *names]),
    ]:
        if name in cli.operators:
            assert cli.succeeds(*words).startswith("shape [2,2]")
        else:
            message = cli.fails(*words, "-o", "y.npy")
            assert name in message and "not built" in message


def test_ops_lists_what_its_json_does(cli, operators):
    heading, *rows = cli.succeeds("ops").splitlines()
    assert heading.split() == ["operator", "inputs", "attributes", "dtypes", "devices"]
    assert [row.split()[0] for row in rows] == list(operators)
    for name, entry in operators.items():
        assert "cpu" in entry["devices"] and entry["dtypes"]
        text = cli.succeeds("ops", name)
        assert text.startswith(f"{name}: {entry['summary']}\n")
        assert all(attribute["summary"] in text for attribute in entry["attributes"])


def test_ops_describes_one_operator(cli):
    cli.needs("einsum")
    entry = cli.json("ops", "einsum")
    assert entry == cli.operators["einsum"]
    attributes = {attribute["name"]: attribute for attribute in entry["attributes"]}
    assert (attributes["spec"]["kind"], attributes["spec"]["required"]) == ("text", True)
    assert (attributes["alpha"]["kind"], attributes["alpha"]["default"]) == ("scalar", 1)
    assert {"f32", "f64", "f16", "bf16"} <= set(entry["dtypes"])
