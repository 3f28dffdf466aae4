"""Dumps, their comparison, and the overflow switch."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from recordings import HOSTILE, workload
from tensors import read_safetensors

STORED = Path(__file__).parent / "stored"
MODEL = ["push=layer 0", "add", "linear", "softmax=1", "pop"]


@pytest.fixture
def dump(cli):
    def make(name, *steps, tensors="", **variables):
        return workload(
            cli.directory, *steps, SAMEBITS_DUMP=name, SAMEBITS_DUMP_TENSORS=tensors, **variables
        )

    return make


def parting(cli):
    text, result = cli.run("diff", "a", "b"), cli.run("diff", "a", "b", "--json")
    assert (text.returncode, text.stderr, result.returncode) == (1, "", 1)
    return json.loads(result.stdout), text.stdout


def test_runs_are_equal_whatever_their_settings_layout_and_way_of_launching(cli, dump):
    dump(
        "a", "add", "linear", "softmax=1", "contract=1", SAMEBITS_THREADS="1", SAMEBITS_ISA="scalar"
    )
    graph = ["stream", "capture", "add", "packed", "softmax=1", "capture=end", "replay"]
    dump("b", *graph, "contract=2", SAMEBITS_THREADS="3")
    assert cli.succeeds("diff", "a", "b").startswith("equal: 4 operator calls")


def test_the_first_operator_with_other_outputs_is_named(cli, dump):
    dump("a", "linear", "push=model", *MODEL)
    dump("b", "linear", "push=model", "alpha=1.0000003", *MODEL, SAMEBITS_LEVEL="1")
    result, text = parting(cli)
    a, b = result["a"], result["b"]
    assert (result["cause"], a["number"], a["op"], a["range"]) == (
        "outputs",
        1,
        "add",
        "model/layer 0",
    )
    assert (a["settings"]["level"], b["settings"]["level"]) == (3, 1)
    assert result["differences"] == [{"operand": "output0", "element": None}]
    for words in ("inputs were the same", "f32[2,4]", "model/layer 0", "level 1", "_TENSORS=1"):
        assert words in text


@pytest.mark.parametrize("tensors", ["all", "add", "softmax, 1", "0-5"])
def test_tensors_give_the_element_and_its_distance(cli, dump, tensors):
    dump("a", "linear", "add", tensors=tensors)
    dump("b", "linear", "nudge=-3", "add", tensors=tensors)
    result, text = parting(cli)
    assert result["cause"] == "inputs" and "inputs already differed" in text
    element = result["differences"][0]["element"]
    assert (element["index"], element["ulp"], element["differing"]) == ([1, 1], 3, 1)
    lower = (np.float32(1.3125).view(np.int32) - np.int32(3)).view(np.float32)
    assert [np.float32(value) for value in element["values"]] == [1.3125, lower]
    assert "input0 differs first at [1,1]" in text and "3 ULP" in text


def test_saved_tensors_are_row_major_and_inputs_are_from_before_the_call(cli, dump):
    dump("a", "strided", "linear", "softmax=1", tensors="add,softmax")
    files = sorted((cli.directory / "a/tensors").iterdir())
    added, normalised = map(read_safetensors, files)
    x = (np.arange(48 * 256) % 37 / 16 + 1).astype(np.float32).reshape(256, 48).T
    assert np.array_equal(added["input0"], x) and np.array_equal(added["output0"], 2 * x)
    powers = np.exp(normalised["input0"].astype(np.float64))
    assert np.allclose(normalised["output0"], powers / powers.sum(axis=1, keepdims=True), rtol=1e-5)


@pytest.mark.parametrize(
    ("first", "second", "ulp"),
    [
        (np.float16(-6e-8), np.float16(6e-8), 2),
        (np.float64(1), np.nextafter(1.0, 0.0), 1),
        (np.float32(0), np.float32(-0.0), 0),
        (np.float32(np.inf), np.float32(np.nan), None),
        (np.int8(-100), np.int8(100), 200),
    ],
)
def test_distances_and_digests_through_the_command(cli, first, second, ulp):
    printed = []
    for name, value in (("a", first), ("b", second)):
        variables = {"SAMEBITS_DUMP": name, "SAMEBITS_DUMP_TENSORS": "all"}
        printed.append(cli.json("op", "neg", *cli.save(np.array([value])), environment=variables))
    result, _ = parting(cli)
    element = result["differences"][0]["element"]
    assert element["ulp"] == ulp
    assert first.dtype.type(element["values"][0]) == first
    assert result["b"]["outputs"][0]["digest"] in json.dumps(printed[1])


def test_runs_that_call_other_operators_or_end_early(cli, dump):
    dump("a", "add", "add", "linear")
    dump("b", "add", "add", "signal=9", code=-9)
    result, text = parting(cli)
    assert (result["cause"], result["a"]["op"], result["b"]) == ("ended", "linear", None)
    assert "B: had ended" in text
    dump("b", "softmax=0")
    result, text = parting(cli)
    assert (result["cause"], result["b"]["op"]) == ("operator", "softmax") and "used twice" in text


def test_threads_may_take_turns_in_any_order(cli, dump):
    dump("a", "in_turn=123")
    dump("b", "in_turn=312")
    dump("c", "together=231")
    assert cli.json("diff", "a", "b")["reordered"] and cli.json("diff", "a", "c")["equal"]


def test_the_thread_that_differs_is_found_among_the_others(cli, dump):
    dump("a", "in_turn=123")
    dump("b", "in_turn=314")
    result, _ = parting(cli)
    assert (result["cause"], result["a"]["number"], result["b"]["number"]) == ("inputs", 100, 200)


def test_work_may_be_dealt_to_other_threads(cli, dump):
    dump("a", "add", "in_turn=1", "linear")
    dump("b", "stream", "linear", "stream=0", "in_turn=1", "add")
    assert cli.json("diff", "a", "b")["reordered"]


def test_an_earlier_difference_is_named_before_a_later_cause(cli, dump):
    dump("a", "in_turn=1", "add")
    dump("b", "in_turn=2", "alpha=2", "add")
    result, _ = parting(cli)
    assert (result["cause"], result["a"]["number"]) == ("inputs", 0)


def test_ranks_are_compared_with_their_own_number(cli, dump):
    for name, rank, alpha in ["a01", "a11", "b12", "b01"]:
        dump(name, "fork=2", f"alpha={alpha}", "add", RANK=rank)
    result, text = parting(cli)
    assert (result["a"]["rank"], result["cause"]) == (1, "outputs") and "rank        1" in text


def test_the_c_api_dumps_between_its_start_and_stop(cli, dump):
    workload(cli.directory, "linear", "dump=a", "add=2000", "dump", "linear")
    dump("b", "dumping=0", "linear", "dumping=1", "add=2000")
    assert cli.json("diff", "a", "b")["calls"] == [2000, 2000]


def test_names_stay_text(cli, dump):
    pushes = [f"push={name}" for name in HOSTILE]
    dump("a", *pushes, "add")
    dump("b", *pushes, "nudge", "add")
    result, text = parting(cli)
    assert result["a"]["range"] == "/".join(HOSTILE)
    assert "\x1b" not in text and "two?lines" in text


def test_what_is_not_whole_is_never_called_equal(cli, dump):
    for name in "ab":
        assert "cannot write" in dump(name, "add", "limit=140000", "add=9000", code=3)
        dump(f"empty-{name}", "host")
    assert "could not be written" in cli.fails("diff", "a", "b")
    for name in "cd":
        assert "cannot write" in dump(f"forked-{name}", "add", "limit=1000", "fork")
    assert "could not be written" in cli.fails("diff", "forked-c", "forked-d")
    assert "no operators" in cli.fails("diff", "empty-a", "empty-b")
    assert "neither a dump nor a profile" in cli.fails("diff", "a", ".")
    assert "cannot read absent" in cli.fails("diff", "a", "absent")
    assert "two runs" in cli.fails("diff", "a", code=2)
    assert "no operator 'sofmax'" in dump("c", "add", tensors="sofmax", code=3)


@pytest.mark.parametrize(("folder", "offset"), [("records", 800), ("tensors", 260)])
def test_damage_is_not_taken_for_a_difference(cli, dump, folder, offset):
    dump("a", "add=2", tensors="0")
    dump("b", "nudge", "add=2", tensors="0")
    (path,) = (cli.directory / "a" / folder).iterdir()
    data = bytearray(path.read_bytes())
    data[offset] ^= 1
    path.write_bytes(data)
    message = cli.fails("diff", "a", "b")
    assert path.name in message and "is damaged" in message


@pytest.mark.parametrize(("version", "arithmetic"), [(1, "ieee"), (2, "hopper")])
def test_stored_dumps_open_and_match_this_build(cli, dump, version, arithmetic):
    with zipfile.ZipFile(STORED / f"dump-{version}.zip") as archive:
        archive.extractall(cli.directory / "a")
    dump("same", *MODEL)
    assert cli.json("diff", "a", "same")["calls"] == [3, 3]
    dump("b", "nudge=2", *MODEL, tensors="add")
    result, _ = parting(cli)
    assert (result["a"]["range"], result["differences"][0]["element"]["ulp"]) == ("layer 0", 2)
    assert result["a"]["settings"]["arithmetic"] == arithmetic


def test_the_overflow_switch_names_the_first_operator(cli):
    steps = ["stream", "linear", "push=mlp", "alpha=3e38", "add", "softmax=1"]
    workload(cli.directory, *steps)
    message = workload(cli.directory, *steps, code=3, SAMEBITS_OVERFLOW="1")
    assert "add: it made infinity from finite inputs, at [0,3] of output 0" in message
    assert "in range mlp" in message
