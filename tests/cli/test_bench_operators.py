"""Operator tests: their data, their checks, their peers and their gates."""

import importlib
import json

import numpy as np
import pytest
from benches import PLUGINS, Run, contenders_of, faulty_build, metrics_of, operator
from conftest import BINARY, ROOT

FAULTS = ("--plugin", PLUGINS / "faults.c")
ATTRIBUTES = {"einsum": {"spec": "ij,jk->ik"}, "contract": {"spec": "ij,jk->ik"}}
ATTRIBUTES |= {"ternary": {"inner": "add", "outer": "mul"}, "topk": {"k": 2}}
ATTRIBUTES |= {name: {"shape": [6, 6]} for name in ("uniform", "normal")}
SQUARE, TOKENS, CACHE = {"shape": [6, 6]}, {"shape": [6, 2, 4]}, {"shape": [3, 2, 5, 4]}
INDICES, LIST = {**SQUARE, "dtype": "i64"}, {"shape": [6], "dtype": "i32"}
SINKS = {"shape": [2]}
POOLS = {name: {"kernel": 2} for name in ("max_pool", "max_pool_indices", "avg_pool")}
POOLS |= {"adaptive_avg_pool": {"size": 3}}
ATTRIBUTES |= POOLS | {"activation_backward": {"f": "silu"}, "embedding_backward": {"rows": 4}}
ATTRIBUTES |= {"conv_backward_input": {"size": [5, 4]}, "conv_backward_weight": {"kernel": 1}}
INPUTS = {
    **{name: [CACHE] for name in POOLS},
    "adam_step": [*[SQUARE] * 4, {"shape": [8], "dtype": "f64"}],
    **{name: [{"shape": [6]}, {"shape": [5]}] for name in ("bidiagonal_svd", "tridiagonal_eigh")},
    "apply_reflectors": [SQUARE, {"shape": [6]}, SQUARE],
    "attention_backward": [CACHE] * 4,
    "attention_with_sinks": [CACHE, CACHE, CACHE, SINKS],
    "attention_with_sinks_backward": [CACHE, CACHE, CACHE, CACHE, SINKS],
    "cross_entropy_backward": [{"shape": [6]}, SQUARE, LIST],
    "embedding_backward": [SQUARE, LIST],
    "batch_norm_backward": [SQUARE, SQUARE, {"shape": [6]}, {"shape": [6]}],
    "conv": [CACHE, CACHE],
    "conv_backward_input": [{"shape": [3, 3, 1, 1]}, CACHE],
    "conv_backward_weight": [CACHE, CACHE],
    "cross_entropy": [SQUARE, LIST],
    "einsum": [SQUARE, SQUARE],
    "embedding": [LIST, SQUARE],
    **{name: [{"shape": [6, 2]}] for name in ("fft", "irfft")},
    "gather": [SQUARE, INDICES],
    "paged_append": [TOKENS, TOKENS, CACHE, CACHE, LIST],
    "paged_attention": [TOKENS, CACHE, CACHE, INDICES, LIST],
    "paged_attention_with_sinks": [TOKENS, CACHE, CACHE, SINKS, INDICES, LIST],
    "ragged_attention": [TOKENS, TOKENS, TOKENS, LIST],
    "resample": [SQUARE, LIST, LIST],
    "ragged_attention_with_sinks": [TOKENS, TOKENS, TOKENS, SINKS, LIST],
    "rope": [SQUARE, LIST],
    "rotary": [SQUARE, {"shape": [3]}, {"shape": [3]}],
    "scatter_add": [SQUARE, INDICES, SQUARE],
    "take": [SQUARE, LIST],
    "where": [{**SQUARE, "dtype": "bool"}, SQUARE, SQUARE],
}


def test_every_operator_runs_and_numpy_agrees_where_it_has_a_form(cli, operators, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tools/bench/python")
    forms, tests = importlib.import_module("samebits_forms").NUMPY, []
    operators = {name: entry for name, entry in operators.items() if "f32" in entry["dtypes"]}
    for name, entry in operators.items():
        inputs = INPUTS.get(name, [SQUARE] * entry["min_inputs"])
        config = {"inputs": inputs, "attributes": ATTRIBUTES.get(name), "invariances": False}
        # Each peer starts a Python of its own, which takes most of this test's time.
        tests.append(operator(name, run_id=name, peers=["numpy"] * (name in forms), **config))
    run = Run(cli, tests)
    run.passed()
    compared = [r for r in run.results if "accuracy" in contenders_of(r).get("numpy", ())]
    assert len(run.results) == len(operators) and len(compared) >= 30


def test_infinimetrics_names_reach_our_operators(cli):
    sampling = operator("randomsample", [[512]], "s", "InfiniCore", attributes={"topk": 3})
    caching = operator("pagedcaching", run_id="c", inputs=INPUTS["paged_append"])
    run = Run(cli, [sampling, caching])
    run.passed()
    assert [each["operator"]["name"] for each in run.results] == ["sample", "paged_append"]


def test_files_give_the_digest_of_the_same_call_on_the_command_line(cli):
    random = np.random.default_rng(1)
    names = cli.save(random.random((9, 70), np.float32), random.random((70, 4), np.float32))
    inputs = [{"file_path": names[0]}, {"file_path": names[1], "strides": [1, 75]}]
    result = Run(cli, operator("matmul", inputs=inputs, data_base_dir=str(cli.directory))).passed()
    assert result["operator"]["digest"] == cli.json("op", "matmul", *names)["digest"]
    inputs[0]["shape"] = [9, 71]
    assert names[0] in Run(cli, operator("matmul", inputs=inputs)).failed(1)


def test_the_seed_alone_sets_the_random_data(cli):
    calls = [{"threads": 3, "call": "cached"}, {"call": "replayed"}]
    variants = [{}, *calls, {"outputs": [{"inplace": 0}]}, {"seed": 1}]
    run = Run(cli, [operator(**each) for each in variants])
    run.passed()
    *same, other = [each["operator"]["digest"] for each in run.results]
    assert len(set(same)) == 1 and other not in same


def test_invariances_are_found_for_peers_too(cli):
    (cli.directory / "peer.py").write_text(
        "import os\n"
        "def by_batch(a, b): return a @ b.T + 1e-5 * len(a)\n"
        "def by_threads(a, b): return a @ b.T + 1e-5 * int(os.environ['OMP_NUM_THREADS'])\n"
    )
    peers = ["peer.py:by_batch", "peer.py:by_threads"]
    found = contenders_of(Run(cli, operator("linear", ([4, 1], [3, 1]), peers=peers)).passed())
    broken = {
        name: [kind for kind, held in each["invariances"].items() if held is False]
        for name, each in found.items()
    }
    assert broken == {"samebits": [], peers[0]: ["batch"], peers[1]: ["threads"]}
    assert all(found["samebits"]["invariances"][kind] for kind in ("repeat", "threads", "batch"))


def test_a_callable_checks_the_values(cli):
    assert Run(cli, operator(peers=["numpy.add"])).passed()["ratio"]["peer"] == "numpy.add"
    assert "numpy:subtract is wrong" in Run(cli, operator(peers=["numpy:subtract"])).failed(2)
    assert "cannot load" in Run(cli, operator(peers=["numpy:absent"])).failed(1)


@pytest.mark.parametrize("shape", [[7], [4000, 4000]])
def test_a_wrong_result_fails_whichever_metrics_were_asked_for(cli, shape):
    test = operator(shapes=[shape] * 2, framework="careless", invariances=False)
    run = Run(cli, test | {"metrics": [{"name": "operator.latency"}]}, *FAULTS)
    assert "wrong in 1 of" in run.failed(2)
    assert run.results[0]["other_metrics"][0]["value"] == "FAIL"


def test_one_wrong_bit_fails_level_3_and_passes_level_0(cli):
    library = faulty_build(cli.directory, "FLIP")
    assert "reference's bits" in Run(cli, operator(), "--library", library).failed(2)
    result = Run(cli, operator(level=0), "--library", library).passed()
    assert metrics_of(result)["operator.tensor_accuracy"]["other_bits"] == 1


def test_another_build_is_a_peer(cli):
    result = Run(cli, operator(), "--against", BINARY.parent / "libsamebits.so").passed()
    ours, other = result["contenders"]
    assert ours["digest"] == other["digest"] and other["ratio"]["median"] > 0


def test_an_absent_peer_is_a_warning_unless_a_gate_needs_it(cli):
    nowhere = {"SAMEBITS_PEER_LIBS": str(cli.directory)}
    test = operator("matmul", [[4, 4]] * 2, peers=["openblas"])
    assert "left out" in Run(cli, test, environment=nowhere).passed()["warnings"][0]
    assert "libopenblas" in Run(cli, test, "--min-ratio=0.1", environment=nowhere).failed(3)


def test_gates_and_targets_judge_the_ratio(cli):
    def steady(**config):
        return Run(cli, operator(framework="steady", peers=["steady"], **config), *FAULTS)

    assert steady(min_ratio=0.99).passed()["gate"]["verdict"] == "met"
    assert "min_ratio 1.01 is missed" in steady(min_ratio=1.01).failed(5)
    assert "is missed" in steady(min_ratio=1.01, rounds=2).failed(5)
    for target, code, verdict in [
        ({"geomean": 1}, 0, "met"),
        ({"geomean": 1.01}, 1, "missed"),
        ({"geomean": 0.5, "floor": 1.01}, 1, "missed"),
    ]:
        run = steady(target={"set": "adds", **target})
        assert run.code == code and f": {verdict}\n" in run.stdout


def test_a_target_that_was_not_judged_fails_the_run(cli):
    def member(name, peers, operation="add", floor=1e-9):
        target = {"set": name, "floor": floor}
        return operator(operation, [[4, 4]] * 2, peers=peers, target=target, invariances=False)

    def reasons(*tests):
        nowhere = {"SAMEBITS_PEER_LIBS": str(cli.directory)}
        run = Run(cli, tests, "--json", "--threads=1", environment=nowhere)
        summary = json.loads(run.stdout)
        assert summary["failed_tests"] == 0
        return run.code, [verdict.get("reason", "") for verdict in summary["targets"]]

    code, found = reasons(
        member("absent", ["openblas"], "matmul"),
        member("one absent", ["samebits", "openblas"], "matmul"),
        *[member("two floors", ["samebits"], floor=floor) for floor in (1e-9, 1e9)],
    )
    assert code == 1 and "openblas did not run" in found[0] and found[1] == found[0]
    assert "another geomean or floor" in found[2]
    # NumPy has no swiglu, but it is there, and the other peer judges that test.
    tests = [member("mixed", ["samebits", "numpy"], name) for name in ("add", "swiglu")]
    assert reasons(*tests) == (0, [""])
