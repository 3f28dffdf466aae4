"""einsum --shard, generate --tp, the profiler and the benchmarks, under mpirun."""

import csv
import json
import sqlite3

import models
import numpy as np
import pytest
from conftest import COMMAND, RANK_COUNTS, program
from tensors import read_safetensors, write_safetensors


@pytest.fixture
def command(execute):
    def run(count, *words, **options):
        return execute(*(["mpirun", "-n", count] if count else []), COMMAND, *words, **options)

    return run


@pytest.fixture
def operands(tmp_path):
    rng = np.random.default_rng(0)
    np.save(tmp_path / "x.npy", rng.standard_normal((2, 5, 1000), "f4"))
    np.save(tmp_path / "w.npy", rng.standard_normal((12, 1000), "f4"))
    return "einsum", "...mk,nk->...mn", "x.npy", "w.npy"


@pytest.mark.parametrize("count", RANK_COUNTS)
def test_shard(command, operands, tmp_path, count):
    alone = json.loads(command(0, *operands, "--json", "-o", "alone.npy").stdout)
    for label, length, leaf in [("k", 1000, 64), ("m", 5, 1)]:
        words = "--shard", label, "--json", "-o", "y.npy", "--repeat", 2
        found = json.loads(command(count, *operands, *words).stdout)
        assert found["digest"] == alone["digest"] and found["ranks"] == count
        assert (tmp_path / "y.npy").read_bytes() == (tmp_path / "alone.npy").read_bytes()
        assert not any(found["operand_bytes"] + found["gathered_operands"])
        shares = np.array(found["flops"]) * length / (2 * 10 * 12 * 1000)
        assert shares.sum() == length and np.abs(shares - length / count).max() <= leaf


def test_shard_keeps_the_other_tensors_of_its_output(command, operands, tmp_path):
    write_safetensors(tmp_path / "m.safetensors", {"a": np.ones(2, "f4"), "b": np.ones(3, "f4")})
    command(2, *operands, "--shard", "k", "-o", "m.safetensors")
    found = read_safetensors(tmp_path / "m.safetensors")
    assert {name: x.sum() if x.ndim == 1 else x.shape for name, x in found.items()} == {
        "a": 2,
        "b": 3,
        "output": (2, 5, 12),
    }


def test_a_failure_is_told_once(command, execute, operands, tmp_path):
    np.save(tmp_path / "other.npy", np.zeros((12, 1000), "f4"))
    for words, code, message in [
        (["--shard", "z"], 2, "'z' is not a label"),
        (["--shard", "k", "-o", "absent/y.npy"], 1, "cannot write"),
    ]:
        done = command(3, *operands, *words, code=code)
        assert done.stderr.count("samebits: ") == 1 and message in done.stderr
    first = [COMMAND, *operands, "--shard", "k"]
    for second, message in [
        ([*first, "--level", 2], "3, arithmetic ieee, numerics version 2; but rank 1"),
        ([str(word).replace("w.npy", "absent.npy") for word in first], "on rank 1: "),
        ([str(word).replace("w.npy", "other.npy") for word in first], "input 1, whose digest"),
    ]:
        done = execute("mpirun", "-n", 1, *first, ":", "-n", 1, *second, code=1)
        assert done.stderr.count("samebits: ") == 1 and message in done.stderr


def test_the_profile_splits_each_ranks_time(command, execute, tmp_path):
    job = "mpirun", "-n", 3, *program("collectives.one_rank_is_slow")
    summary = json.loads(execute(COMMAND, "prof", "--json", "-o", "p", "--", *job).stdout)
    slowest, *others = summary["ranks"]
    assert summary["slowest_rank"] == slowest["rank"] == 1 and len(others) == 2
    assert slowest["idle_ns"] > 0.9e9 and all(rank["uncovered_ns"] > 0.5e9 for rank in others)
    with open(tmp_path / "p/communication_statistic.csv") as file:
        rows = [row for row in csv.DictReader(file) if row["OP Type"] == "all_reduce"]
    assert sorted((row["Device_id"], row["Count"], row["Bytes"]) for row in rows) == [
        (str(rank), "2", "80000") for rank in range(3)
    ]
    database = sqlite3.connect(tmp_path / "p/profile.db")
    query = "SELECT DISTINCT input_shapes, input_data_types FROM TaskInfo WHERE op_name = ?"
    assert database.execute(query, ["all_reduce"]).fetchall() == [('"10000"', "FLOAT32")]
    query = "SELECT sum(duration_ns) FROM TaskDetail WHERE op_name = 'exp' AND device_id = 1"
    assert database.execute(query).fetchone()[0] == slowest["computing_ns"]
    events = json.loads((tmp_path / "p/timeline.json").read_text())["traceEvents"]
    assert len({event["pid"] for event in events if event.get("cat") == "communication"}) == 3
    assert "1, the slowest" in command(0, "prof", "--export", "p").stdout
    assert "1, the slowest" in (tmp_path / "p/profile.html").read_text()


def untied_qwen():
    """With biases, a head of its own, and keys that its heads share unevenly among the ranks."""
    weights = models.llama_weights()
    for name, values in list(weights.items()):
        if name.split(".")[-2] in ("q_proj", "k_proj", "v_proj"):
            weights[name.replace("weight", "bias")] = values[:, 0].copy()
    weights["lm_head.weight"] = weights["model.embed_tokens.weight"][::-1].copy()
    return models.LLAMA | {"model_type": "qwen2", "tie_word_embeddings": False}, weights


@pytest.mark.parametrize(
    ("model", "dtype"),
    [((models.LLAMA,), "f32"), ((models.GPT2,), "bf16"), (untied_qwen(), "bf16")],
)
def test_tp_gives_the_answers_of_one_process(command, tmp_path, model, dtype):
    folder = models.write_model(tmp_path / "model", *model)
    requests = [*models.mixed_requests(9), {"prompt": 7}, {"prompt": "the", "stop": ["a", "e"]}]
    lines = "".join(json.dumps(request) + "\n" for request in requests)
    options = folder, "--prompts", "-", "--json", "--dtype", dtype, "--batch", 3
    for verb, counts in [("generate", RANK_COUNTS), ("score", [3])]:
        alone = command(0, verb, *options, input=lines, code=1)
        assert alone.stdout.count("digest") == 10
        for count in counts:
            done = command(count, verb, *options, "--tp", count, input=lines, code=1)
            assert done.stdout == alone.stdout and done.stderr.count(alone.stderr) == 1


def test_tp_mistakes(command, execute, tmp_path):
    words = [COMMAND, "generate", models.write_model(tmp_path / "model"), "-p", "a", "--tp", 2]
    assert "'mpirun -n 2', but the job has 3" in command(3, *words[1:], code=2).stderr
    for other, message in [(["--dtype", "bf16"], "disagree"), (["--level", 1], "at level 1")]:
        done = execute("mpirun", "-n", 1, *words, ":", "-n", 1, *words, *other, code=1)
        assert done.stderr.count("samebits: ") == 1 and message in done.stderr


def test_tp_from_python(on_ranks, tmp_path):
    heads = models.HEADS * models.HEAD_WIDTH
    sizes = models.LAYERS, heads, models.HIDDEN, models.WIDTH, models.VOCABULARY
    on_ranks(2, "operators.language_model", models.write_model(tmp_path / "model"), *sizes)


def bench(command, tmp_path, tests, code=0):
    quick = {"warmup_iterations": 0, "measured_iterations": 3, "min_sample_ms": 0.01}
    listed = [{"testcase": name, "config": quick | config} for name, config in tests]
    (tmp_path / "config.json").write_text(json.dumps(listed))
    command(0, "bench", "config.json", code=code)
    return json.loads((tmp_path / "output/metrics.json").read_text())


def test_comm_benchmarks(command, tmp_path):
    sizes = {"min_size": 12, "max_size": "96K", "step_factor": "64", "device_involved": 3}
    factors = {"AllReduce": 4 / 3, "Broadcast": 1, "PointToPoint": 1}
    factors |= dict.fromkeys(["ReduceScatter", "AllGather", "AllToAll"], 2 / 3)
    results = bench(command, tmp_path, [(f"comm.NcclTest.{name}", sizes) for name in factors])
    for result, factor in zip(results, factors.values(), strict=True):
        series = {
            metric["name"]: np.loadtxt(tmp_path / "output" / url, delimiter=",", skiprows=1)
            for metric in result["metrics"]
            if (url := metric.get("raw_data_url"))
        }
        size, latency = series["comm.latency"].T
        assert size.tolist() == [12, 768, 49152] and "Open MPI" in result["ratio"]["peer"]
        assert series["comm.bandwidth"][:, 1] == pytest.approx(factor * size / latency / 1e3, 1e-3)
        assert series["comm.ratio"][:, 1].min() == pytest.approx(result["ratio"]["median"], 1e-3)
    command(0, "report", "output")


def test_comm_configs(command, tmp_path):
    small = {"max_size": 8}
    configs = [
        small | {"dtype": "bfloat16", "attributes": [{"name": "op", "value": "AVG"}]},
        small | {"multi_node": {"hosts": ["localhost:2"], "extra_mpi_args": "-x A=$(b)"}},
        {"max_size": "1T"},
        small | {"multi_node": {"extra_mpi_args": ["--no-such-option"]}},
    ]
    results = bench(command, tmp_path, [("comm.samebits.AllReduce", c) for c in configs], code=1)
    assert [result["result_code"] for result in results] == [0, 0, 1, 4]
    assert "MPI is left out" in results[0]["warnings"][0] and "max_size" in results[2]["error_msg"]


def test_tp_benchmark(command, tmp_path):
    arguments = {"parallel": {"tp": 2}, "prompt_token_num": 8, "output_token_num": 3}
    config = {"model_path": str(models.write_model(tmp_path / "model")), "infer_args": arguments}
    (result,) = bench(command, tmp_path, [("infer.samebits.Direct", config)])
    metrics = {metric["name"]: metric.get("value") for metric in result["metrics"]}
    assert result["ratio"]["peer"] == "one process"
    assert 0.5 <= metrics["infer.rank_weights_over_weights"] < 0.7
