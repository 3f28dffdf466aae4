"""The adapters of the infer category."""

import csv
import json
import math
from pathlib import Path

import pytest
from benches import Run, contenders_of, infer, metrics_of
from models import LLAMA, answers, llama_weights, write_model
from tensors import write_safetensors

HEADER = "request_id,arrival_timestamp_ms,input_token_num,output_token_num"
STORED = Path(__file__).parent / "stored" / "infer-results-1.json"


@pytest.fixture(autouse=True)
def model(tmp_path):
    return write_model(tmp_path / "model")


def series(run, name):
    with open(run.folder / metrics_of(run.passed())[name]["raw_data_url"]) as file:
        return [{key: float(text) for key, text in row.items()} for row in csv.DictReader(file)]


def test_direct_times_each_iteration(cli):
    run = Run(cli, infer("Direct", static_batch_size=3, prompt_token_num=9, output_token_num=20))
    names = ["infer.compute_latency", "infer.ttft", "infer.direct_throughput_tps"]
    rows = list(zip(*(series(run, name) for name in names), strict=True))
    assert len(rows) == 3
    for whole, first, speed in rows:
        assert 0 < first["ttft_ms"] < whole["latency_ms"]
        assert speed["throughput"] == pytest.approx(60e3 / whole["latency_ms"], rel=1e-3)
    assert metrics_of(run.passed())["infer.peak_memory_usage"]["value"] > 0
    cli.succeeds("report", "output")
    assert "infer.ttft" in (run.folder / "report.html").read_text()


def test_perplexity_is_that_of_score(cli, model):
    texts = ["in the end", "a longer text, in the middle"]
    (cli.directory / "texts.json").write_text(json.dumps([texts[0], {"text": texts[1]}]))
    scored = answers(cli, "score", model, [{"prompt": text} for text in texts])
    logprobs = [value for each in scored for value in each["logprobs"]]
    test = infer("Direct", {"test_dataset": "texts.json"}, output_token_num=1)
    found = metrics_of(Run(cli, test).passed())["infer.ppl"]
    assert found["value"] == pytest.approx(math.exp(-sum(logprobs) / len(logprobs)))
    (model / "tokenizer.json").unlink()
    assert "no tokenizer.json" in Run(cli, test).failed(1)


def test_service_waits_for_each_arrival(cli):
    lines = [
        HEADER,
        '"late, last",5400,8,30',
        "a,5000,8,30",
        ",,,",
        "b,5002,8,30",
    ]
    (cli.directory / "trace.csv").write_bytes(("\ufeff" + "\r\n".join(lines)).encode())
    run = Run(cli, infer("Service", request_trace="trace.csv", concurrency=1))
    whole, first = series(run, "infer.e2e_latency"), series(run, "infer.ttft")
    assert [row["timestamp"] for row in whole] == pytest.approx([0, 2, 400])
    assert all(0 < f["ttft_ms"] < w["latency_ms"] for f, w in zip(first, whole, strict=True))
    assert first[1]["ttft_ms"] + 2 >= whole[0]["latency_ms"]
    metrics = metrics_of(run.passed())
    assert metrics["infer.success_rate"]["value"] == 100
    assert metrics["infer.response_per_second"]["value"] < 3 / 0.4


def replays(cli, *traces, **arguments):
    for number, text in enumerate(traces):
        (cli.directory / f"{number}.csv").write_text(text)
    tests = [infer("Service", request_trace=f"{n}.csv", **arguments) for n in range(len(traces))]
    return Run(cli, tests)


def test_a_service_that_leaves_a_request_unanswered_fails(cli):
    run = replays(cli, f"{HEADER}\na,0,8,3\nb,1,500,1\nc,2,8,3\nd,3,8,3")
    assert "3 of 4 requests were answered" in run.failed(2) and "context" in run.stderr
    assert metrics_of(run.results[0])["infer.success_rate"]["value"] == 75
    assert "3 ran past" in Run(cli, infer("Service", timeout_ms=0)).failed(2)


def test_logits_that_are_not_finite_fail_each_kind_of_test(cli, model):
    weights = llama_weights()
    weights["lm_head.weight"] = weights["model.embed_tokens.weight"].copy()
    write_model(model, LLAMA | {"tie_word_embeddings": False}, weights)
    (cli.directory / "trace.csv").write_text(f"{HEADER}\na,0,1,1")
    (cli.directory / "texts.json").write_text('["~~"]')
    small = {"prompt_token_num": 1, "output_token_num": 1}
    tests = [
        infer("Direct", {"test_dataset": "texts.json"}, **small),
        infer("Service", {"warmup_iterations": 0}, request_trace="trace.csv"),
    ]
    Run(cli, tests).passed()

    weights["model.embed_tokens.weight"][ord("~")] = math.nan  # which only the dataset meets
    write_safetensors(model / "model.safetensors", weights)
    message = Run(cli, tests).failed(2)
    assert message.startswith("texts.json: ") and "finite" in message

    weights["model.norm.weight"][0] = math.nan
    write_safetensors(model / "model.safetensors", weights)
    direct, service = Run(cli, tests).results
    assert direct["result_code"] == service["result_code"] == 2
    assert "finite" in direct["error_msg"] and "texts.json" not in direct["error_msg"]
    assert "finite" in service["error_msg"] and "0 of 1 requests" in service["error_msg"]


def test_a_trace_reads_the_same_however_it_was_saved(cli):
    semicolons, tabs = HEADER.replace(",", ";"), HEADER.replace(",", "\t")
    traces = [
        f"{HEADER}\na,0.5,8,3\nb,12.125,9,2\n",
        f"{HEADER}\na,0.500,8.000,3.000\nb,12.125,9.000,2.000\n",
        f"{HEADER}\na,0.5,8,3,\nb,12.125,9,2,,\n",
        f"{semicolons}\na;0,5;8;3\nb;12,125;9,0;2\n",
        f"sep=;\r\n{semicolons}\r\na;0.5;8;3\r\nb;12.125;9;2\r\n",
        f"Monday, 2 requests\n\n{tabs}\nb\t12.125\t9\t2\na\t0.500\t8\t3\n",
    ]
    run = replays(cli, *traces)
    run.passed()
    assert len({result["operator"]["digest"] for result in run.results}) == 1
    for result in run.results:
        times = [row[0] for row in metrics_of(result)["infer.ttft"]["rows"]]
        assert times == pytest.approx([0, 11.625])


def test_a_bad_or_ambiguous_trace_is_named(cli):
    semicolons = HEADER.replace(",", ";")
    causes = {
        "": "no requests",
        "a;b\n": "a header that names arrival_timestamp_ms",
        "input_token_num,output_token_num\n1,2": "lacks arrival_timestamp_ms",
        f"{HEADER},input_token_num\na,1,2,3,4": "repeats input_token_num",
        f"a,1,2,3\n{HEADER}\nb,1,2,3": "before the header",
        f"{HEADER}\na,1,2,3\nb,1,x,3": "request 2: input_token_num is 'x'",
        f'{HEADER}\n"a,1,2,3': "quote",
        f"{HEADER}\na,1,2": "request 1 has 3 cells",
        f"{HEADER}\na,0,5,8,3": "request 1 has 5 cells",
        f"{HEADER},note\na,0,5,8,3,": "request 1 has 6 cells",
        f"{semicolons}\na;0,5;8;3\nb;1;1.000;3": "request 2: input_token_num is 1.000",
        f"{semicolons}\na;0;8;3\nb;1.500;8;3": "request 2: arrival_timestamp_ms is 1.500",
        f"{semicolons}\na;0,5;8;3\nb;1.500;8;3": "request 2: arrival_timestamp_ms is 1.500",
        f'{HEADER}\na,0,"1,000",3': "input_token_num is 1,000",
        f"{semicolons}\na;1.000,5;8;3": "thousands separators",
    }
    for result, cause in zip(replays(cli, *causes).results, causes.values(), strict=True):
        assert result["result_code"] == 1 and cause in result["error_msg"]


def verdicts(cli, old, new):
    process = cli.run("compare", old, new, "--json")
    return process.returncode, json.loads(process.stdout)["tests"]


def test_compare_sees_the_bits_of_every_answer(cli):
    sizes = {"static_batch_size": 2, "prompt_token_num": 1, "output_token_num": 1}
    (cli.directory / "trace.csv").write_text(f"{HEADER}\na,0,1,1\nb,0,1,1")
    tests = [infer("Direct", **sizes), infer("Service", request_trace="trace.csv")]
    Run(cli, tests, output="old").passed()
    tests[1]["config"]["infer_args"]["concurrency"] = 1
    Run(cli, tests, "--threads=1", output="same").passed()
    code, found = verdicts(cli, "old", "same")
    assert code == 0 and all(each["judged"] for each in found)

    weights = llama_weights()
    weights["model.norm.weight"][0] *= 2
    write_safetensors(cli.directory / "model/model.safetensors", weights)
    Run(cli, tests, output="new").passed()
    code, found = verdicts(cli, "old", "new")
    assert code == 1 and [each["verdict"] for each in found] == ["bits changed"] * 2

    tests[0]["config"]["seed"] = 1
    (cli.directory / "trace.csv").write_text(f"{HEADER}\na,0,2,1")
    Run(cli, tests, output="other").passed()
    code, found = verdicts(cli, "new", "other")
    assert code == 1 and [each["verdict"] for each in found] == ["inconclusive"] * 2


def test_a_result_of_numerics_version_1_is_compared_and_says_so(cli):
    (stored,) = json.loads(STORED.read_text())
    Run(cli, {key: stored[key] for key in ("run_id", "testcase", "config")}).passed()
    assert "numerics version 1" in cli.succeeds("compare", STORED, "output")
    stored["contenders"][0]["digest"] = "0" * 32
    (cli.directory / "changed.json").write_text(json.dumps(stored))
    code, (found,) = verdicts(cli, "changed.json", "output")
    assert (code, found["verdict"]) == (1, "bits changed") and "versions 1 and" in found["note"]


def test_what_cannot_run_is_refused(cli):
    assert "parallel.pp" in Run(cli, infer("Direct", parallel={"pp": 2})).failed(3)
    assert "context" in Run(cli, infer("Direct", prompt_token_num=199)).failed(1)
    assert "nowhere" in Run(cli, infer("Direct", {"model_path": "nowhere"})).failed(1)
    assert "Direct and Service" in Run(cli, infer("Other")).failed(1)


def test_an_absent_peer_is_a_warning(cli):
    test = infer(
        "Direct", {"peers": ["llama.cpp"], "sweep": {"dtype": ["bf16"]}}, output_token_num=1
    )
    result = Run(cli, test, environment={"SAMEBITS_PYTHON": "./none"}).passed()
    assert contenders_of(result)["llama.cpp"]["unavailable"] in result["warnings"][0]
    assert result["operator"]["dtype"] == "bf16"
