"""A config is heeded or refused: no test passes on something other than what it asks for."""

import json

import pytest
from benches import Run, infer, operator


def other(testcase, **config):
    return {"testcase": testcase, "config": config}


def train(name="Pretrain", config=None, **arguments):
    return other(f"train.megatron.{name}", train_args=arguments, **(config or {}))


TARGET = {"set": "s", "floor": 1}
PEERS = {"peers": ["memcpy"]}
# Each has its result code, and words of its message.
REFUSED = [
    # Keys that are misspelt, or in the wrong place.
    (operator(minratio=2, **PEERS), 1, "'min_ratio'"),
    (operator(minRatio="2", **PEERS), 1, "'min_ratio'"),
    (operator(speed_gate=2), 1, "'speed_gate'"),
    (operator(dtype="bf16"), 1, "'dtype'"),
    (operator(**PEERS) | {"min_ratio": 2}, 1, "'min_ratio' in the test"),
    (operator() | {"metrics": [{"name": "operator.latency", "max": 1}]}, 1, "'max'"),
    (operator(tolerance={"absolute": 0}), 1, "'absolute'"),
    (operator(inputs=[{"shape": [2], "type": "f16"}] * 2), 1, "'dtype'"),
    (operator(peers=[{"framework": "memcpy", "judge": False}]), 1, "'judged'"),
    (operator(target=TARGET | {"geomaen": 9}, **PEERS), 1, "'geomean'"),
    (operator(device={"gpu_platform": "cpu", "cpuonly": True}), 1, "'cpu_only'"),
    (infer("Direct", batch_size=8), 1, "'static_batch_size'"),
    (infer("Direct", {"min_ratio": 1}), 1, "'min_ratio'"),
    (train(lora_rank=8), 1, "'lora_rank'"),
    (train(config={"use_lora": True}), 1, "'use_lora'"),
    (other("comm.samebits.Broadcast", attributes={"root": 1}), 1, "'root'"),
    # Gates that could not fail.
    (operator(target={"set": "s"}, **PEERS), 1, "a geomean or a floor"),
    (operator(target=TARGET), 1, "has none"),
    (operator(min_ratio=2, rounds=1, **PEERS), 1, "too few"),
    (infer("Direct", {"target": TARGET}), 1, "has none"),
    (infer("Service", {"target": TARGET}), 1, "takes no target"),
    (train(config={"target": TARGET}), 1, "has none"),
    (other("profiler.samebits.Export", target=TARGET), 1, "has none"),
    (other("profiler.samebits.Overhead", max_seconds=1), 1, "takes no max_seconds"),
    # Tests that would run something other than what they name.
    *[(train(name), 3, "only pretraining") for name in ("LoRA", "sft", "DPO", "GPT.QLoRA")],
    (operator() | {"testcase": "operator.InfiniCore.Matmul.Large"}, 1, "names Matmul"),
    (other("hardware.samebits.Stream", test_type="Cache"), 1, "names Stream"),
    (other("hardware.samebits.Latency"), 1, "not 'Latency'"),
    (other("comm.NcclTest.AllReduce", operator="AllGather"), 1, "names AllReduce"),
    (operator(peers=["InfiniCore"]), 3, "cannot be a peer"),
    (operator(framework="numpy", library="./other.so"), 1, "takes no library"),
    (operator(device="cuda:31"), 3, "--device cpu"),
    (other("hardware.samebits.Fma", sweep={"dtype": ["f64"]}), 1, "'dtype'"),
    (other("comm.samebits.AllReduce", sweep={"shape": [[8]]}), 1, "sweep over shape"),
    (train(config={"sweep": {"dtype": ["bf16"]}}), 1, "'dtype'"),
    (train(config={"measured_iterations": 50}), 1, "train_iters"),
    (train(extra_args=["--fp8"]), 3, "extra_args"),
    (train(save_interval=5), 3, "save_interval"),
    (infer("Direct", {"model_config": "elsewhere"}), 3, "model_config"),
    # Data that is absent.
    (infer("Service", request_trace="absent.csv"), 1, "request_trace: cannot read absent.csv"),
    (infer("Direct", {"test_dataset": "absent.json"}), 1, "test_dataset: cannot read absent.json"),
]


def dry_run(cli, tests, *words):
    run = Run(cli, tests, "--dry-run", "--json", *words)
    return run, json.loads(run.stdout)


def test_a_dry_run_finds_what_would_not_be_heeded(cli):
    run, summary = dry_run(cli, [test for test, _, _ in REFUSED])
    assert run.code == 1
    assert [line["result_code"] for line in summary["results"]] == [code for _, code, _ in REFUSED]
    for failure, (_, _, words) in zip(summary["failed_tests_details"], REFUSED, strict=True):
        assert words in failure["error"]


def test_notes_and_labels_are_allowed(cli):
    notes = {"_owner": 7, "description": "a sum", "comment": "short", "unused": None}
    tests = [
        operator(author="me", **notes) | notes,
        operator() | {"testcase": "operator.InfiniCore.Add.Small"},
        other("hardware.cudaUnified.Bandwidth", test_type="MemSweep", max_size=1 << 16),
        train("Pretrain.Small", max_position_embeddings=128, save_interval=1000, extra_args=[]),
        infer("Direct", {"model_config": "model/config.json"}),
    ]
    run, _ = dry_run(cli, tests)
    assert run.code == 0 and run.stderr.count("\n") == 1 and "warning" in run.stderr
    assert "'author'" in run.stderr


def test_a_case_that_chooses_the_work_names_its_testcase(cli):
    tests = [
        operator(sweep={"case": [{"name": "a", "operator": "mul"}]})
        | {"testcase": "operator.samebits.Add"},
        other(
            "comm.samebits.AllReduce",
            max_size=8,
            sweep={"case": [{"name": "b", "operator": "AllGather"}]},
        ),
    ]
    run, summary = dry_run(cli, tests)
    names = [line["testcase"] for line in summary["results"]]
    assert (run.code, names) == (0, ["operator.samebits.mul", "comm.samebits.AllGather"])


@pytest.mark.parametrize("option", ["--min-ratio=1", "--library=./a.so", "--against=./a.so"])
def test_an_option_that_a_test_cannot_heed_fails_it(cli, option):
    assert "operator tests only" in Run(cli, other("hardware.samebits.Fma"), option).failed(3)


def test_hardware_heeds_the_common_schedule(cli):
    test = other("hardware.samebits.Fma", measured_iterations=3, rounds=1, threads=1)
    peak = Run(cli, test).passed()["metrics"][0]
    assert peak["low"] == peak["value"] == peak["high"]  # as only a single round gives


def test_other_ways_to_say_the_same_are_accepted(cli):
    (cli.directory / "model").mkdir()
    (cli.directory / "model/config.json").write_text("{}")
    trace = "arrival_timestamp_ms,input_token_num,output_token_num,\n0,4,3\n5,6,2,\n"
    (cli.directory / "trace.csv").write_text(trace)
    tests = [
        infer("Direct", {"device": {"accelerator": "nvidia", "cpu_only": True}}),
        infer("Direct", {"device": {"accelerator": "cpu"}}),
        infer("Direct", {"model_config": "./model/"}),
        infer("Direct", {"model_config": str(cli.directory / "model/config.json")}),
        infer("Service", request_trace="trace.csv"),
        other("hardware.cudaUnified.Stream", array_size=64, device_id=0, buffer_size_mb=256),
    ]
    run, _ = dry_run(cli, tests)
    assert (run.code, run.stderr) == (0, "")
