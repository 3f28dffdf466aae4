"""The adapters of the infer category."""

import csv
import json
import math

import pytest
from benches import Run, contenders_of, metrics_of
from models import answers, write_model

HEADER = "request_id,arrival_timestamp_ms,input_token_num,output_token_num"


@pytest.fixture(autouse=True)
def model(tmp_path):
    return write_model(tmp_path / "model")


def infer(name, config=None, **arguments):
    quick = {"model_path": "model", "measured_iterations": 3, "infer_args": arguments}
    return {"run_id": "t", "testcase": f"infer.InfiniLM.{name}", "config": quick | (config or {})}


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
    (cli.directory / "texts.json").unlink()
    assert "built-in passage" in Run(cli, test).passed()["warnings"][0]


@pytest.mark.parametrize("delimiter", ",;\t")
def test_service_waits_for_each_arrival_and_counts_failures(cli, delimiter):
    lines = [
        HEADER,
        '"late, last",5400,8,30',
        "a,5000,8,30",
        "too long,5001,500,1",
        ",,,",
        "b,5002,8,30",
    ]
    (cli.directory / "trace.csv").write_bytes(
        ("\ufeff" + "\r\n".join(lines).replace(",", delimiter)).encode()
    )
    run = Run(cli, infer("Service", request_trace="trace.csv", concurrency=1))
    whole, first = series(run, "infer.e2e_latency"), series(run, "infer.ttft")
    assert [row["timestamp"] for row in whole] == pytest.approx([0, 2, 400])
    assert all(0 < f["ttft_ms"] < w["latency_ms"] for f, w in zip(first, whole, strict=True))
    assert first[1]["ttft_ms"] + 2 >= whole[0]["latency_ms"]
    metrics = metrics_of(run.passed())
    assert metrics["infer.success_rate"]["value"] == 75
    assert metrics["infer.response_per_second"]["value"] < 3 / 0.4


def test_service_makes_up_a_missing_trace_and_heeds_the_time_limit(cli):
    run = Run(cli, infer("Service", request_trace="absent.csv"))
    assert len(series(run, "infer.ttft")) == 3 and "made-up" in run.passed()["warnings"][0]
    assert "no request was answered" in Run(cli, infer("Service", timeout_ms=0)).failed(2)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no requests"),
        ("a;b\n", "lacks arrival_timestamp_ms"),
        (f"{HEADER}\na,1,2,3\nb,1,x,3", "request 2: input_token_num"),
        (f"{HEADER}\na,1,2", "request 1: output_token_num"),
        (f'{HEADER}\n"a,1,2,3', "quote"),
    ],
)
def test_a_bad_trace_is_named(cli, text, cause):
    (cli.directory / "trace.csv").write_text(text)
    assert cause in Run(cli, infer("Service", request_trace="trace.csv")).failed(1)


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
