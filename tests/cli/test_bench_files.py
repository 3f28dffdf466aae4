"""What `samebits bench` reads and writes, as InfiniMetrics' users and dashboard expect it."""

import csv
import json
import re
import shutil
import sys

import pytest
from benches import Run, metrics_of, operator
from conftest import IS_SANITIZED, ROOT

FOUR = ["operator.latency", "operator.tensor_accuracy", "operator.flops", "operator.bandwidth"]

RESIDENT = """
#include <samebits_bench.h>
#include <sys/resource.h>
static sb_bench_code create(sb_bench_test *test, void **state) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    sb_bench_warn(test, "%ld", usage.ru_maxrss);
    return SB_BENCH_OK;
}
static sb_bench_code process(sb_bench_test *test, void *state) { return SB_BENCH_OK; }
static const sb_bench_adapter adapter = {sizeof adapter, "test", "resident", .create = create,
                                         .process = process};
SB_BENCH_REGISTER(&adapter);
"""


def theirs():
    test = operator("MatMul", run_id="big one/ü:1", framework="InfiniCore", device="nvidia")
    test["config"]["inputs"] = [
        {"name": "a", "shape": [20, 30], "dtype": "float16"},
        {"name": "b", "shape": [30, 10], "dtype": "float16"},
    ]
    test["config"] |= {"torch_op": "torch.add", "attributes": [], "tolerance": {"atol": 1e-3}}
    test["config"]["outputs"] = [{"name": "output", "shape": [20, 10], "dtype": "float16"}]
    return test | {"metrics": [{"name": name} for name in FOUR]}


def test_a_result_has_their_keys_and_names_samebits(cli):
    run = Run(cli, theirs(), "--device", "cpu")
    result = run.passed()
    assert run.stderr == ""
    stored = run.folder / "operator" / "big_one_ü_1_results.json"
    assert json.loads(stored.read_text()) == result
    assert (result["success"], result["result_code"], result["format_version"]) == (0, 0, 2)
    assert re.fullmatch(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d", result["time"])
    assert result["testcase"] == result["config"]["_testcase"] == "operator.samebits.Label"
    assert (result["original_framework"], result["original_device"]) == ("InfiniCore", "nvidia")
    node = result["environment"]["cluster"][0]
    assert node["framework"][0]["name"] == "samebits"
    assert node["machine"]["memory_gb"] > 0 and node["machine"]["accelerators"][0]["type"] == "cpu"

    latency, accuracy, flops, bandwidth = result["metrics"]
    assert [metric["name"] for metric in result["metrics"]] == FOUR
    assert [metric["unit"] for metric in result["metrics"]] == ["ms", "", "TFLOPS", "GB/s"]
    assert accuracy["value"] == "PASS" and 0 < accuracy["max_abs_error"] < 0.01
    assert flops["value"] * latency["value"] == pytest.approx(2 * 20 * 30 * 10 / 1e9)
    assert bandwidth["value"] * latency["value"] == pytest.approx(2 * (600 + 300 + 200) / 1e6)
    spread = [latency[key] for key in ("min", "p5", "p25", "median", "p75", "p95", "p99", "max")]
    assert spread == sorted(spread) and latency["low"] <= latency["median"] <= latency["high"]
    assert result["ceiling"]["share"] > 0


def test_an_absent_device_is_code_3_with_a_hint(cli):
    assert "--device cpu" in Run(cli, theirs()).failed(3)


def test_training_without_pytorch_is_code_3(cli):
    run = Run(cli, {"testcase": "TRAIN.megatron.Pretrain"}, environment={"PYTHONPATH": ""})
    assert "No module named" in run.failed(3)


def test_the_summary_counts_a_broken_file_and_the_rest_still_run(cli):
    folder = cli.directory / "configs"
    folder.mkdir()
    (folder / "a.json").write_text('{\n"testcase": }')
    (folder / "b.json").write_bytes(b"\xef\xbb\xbf" + json.dumps(operator()).encode() + b"\r\n")
    (folder / "notes.txt").write_text("not a config")
    process = cli.run("bench", "configs")
    assert process.returncode == 1 and "a.json, line 2" in process.stderr
    (path,) = (cli.directory / "summary_output").iterdir()
    assert re.fullmatch(r"dispatcher_summary_\d{8}_\d{6}\.json", path.name)
    summary = json.loads(path.read_text())
    assert [summary[f"{kind}_tests"] for kind in ("total", "successful", "failed")] == [2, 1, 1]
    assert (cli.directory / summary["results"][1]["result_file"]).is_file()
    assert "a.json" in summary["failed_tests_details"][0]["error"]


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_option_wins_over_output_dir_and_nothing_leaves_its_folder(cli):
    run = Run(cli, operator(output_dir="mine/deep"), output="runs/one")
    assert run.passed()["config"]["output_dir"] == "runs/one"
    outside = [path for path in files_in(cli.directory) if run.folder not in path.parents]
    assert outside == [cli.directory / "config.json"]
    assert len(list((run.folder / "summary_output").iterdir())) == 1
    cli.succeeds("bench", "config.json")
    assert (cli.directory / "mine/deep/operator/t_results.json").is_file()


@pytest.mark.parametrize("name", ["metrics.json", "operator/t_results.json"])
@pytest.mark.parametrize(
    "text", ['{"accuracy": 0.9}', "[]", "notes", '[{"run_id": "t", "testcase": "a.b.c"}]']
)
def test_a_foreign_file_stops_the_run_before_it_starts(cli, name, text):
    (cli.directory / "out/operator").mkdir(parents=True)
    (cli.directory / "out" / name).write_text(text)
    (cli.directory / "c.json").write_text(json.dumps([operator(run_id="first"), operator()]))
    assert f"out/{name} is in the way" in cli.fails("bench", "c.json", "-o", "out")
    assert (cli.directory / "out" / name).read_text() == text


def test_a_second_run_replaces_only_what_the_first_wrote(cli):
    config = {"max_size": 1 << 16, "iterations": 1}
    test = {"run_id": "t", "testcase": "hardware.samebits.Cache", "config": config}
    foreign = cli.directory / "output" / Run(cli, test).passed()["metrics"][0]["raw_data_url"]
    shutil.rmtree(cli.directory / "output")
    foreign.parent.mkdir(parents=True)
    foreign.write_text("mine")
    first, second = (
        [metric["raw_data_url"] for metric in Run(cli, test).passed()["metrics"]] for _ in range(2)
    )
    assert first == second and foreign.read_text() == "mine"
    assert len(list(foreign.parent.glob("*.csv"))) == 3


def test_control_characters_in_names_never_reach_the_terminal(cli):
    name = "é\x1b]0;title\x07\x9b2J\r"
    peers = [{"name": name, "framework": "samebits"}]
    tests = [
        operator(run_id=name, peers=peers, target={"set": name, "floor": 1e-9}, **{name: "note"}),
        operator(name),
        {"testcase": name},
    ]
    (cli.directory / f"{name}.json").write_text("{")
    printed = [Run(cli, tests, f"{name}.json", "-v", "--threads=1", output=name)]
    printed.append(cli.run("bench", "config.json", "--dry-run", "--json"))
    printed += [cli.run("compare", name, name, *words) for words in ([], ["--json"])]
    printed.append(cli.run("report", name))
    for each in printed:
        assert each.stdout and not set("\x1b\x07\x9b") & set(each.stdout + each.stderr)
    assert "é?]0;title?" in printed[0].stdout
    assert json.loads(printed[3].stdout)["tests"][0]["run_id"] == name


@pytest.mark.skipif(sys.platform != "linux", reason="ru_maxrss has other units elsewhere")
@pytest.mark.skipif(IS_SANITIZED, reason="a sanitizer's own records grow with each test")
def test_a_late_test_starts_from_no_more_memory_than_an_early_one(cli):
    """Forking takes time in proportion to memory, which would make a long run quadratic."""
    plugin = cli.directory / "resident.c"
    plugin.write_text(RESIDENT)
    tests = [{"testcase": "test.resident.Pages", "config": {"sweep": {"level": [3] * 600}}}]
    run = Run(cli, tests, "--plugin", plugin, "--dry-run")
    kibibytes = [int(text) for text in re.findall(r"warning: (\d+)", run.stderr)]
    assert len(kibibytes) == 600 and kibibytes[-1] - kibibytes[10] < 1024


def test_no_result_replaces_another_or_leaves_its_folder(cli):
    ids = ["a b", "a/b", "a b", "../up", ".hidden", "x" * 400, "x" * 401]
    run = Run(cli, [operator(run_id=each, invariances=False) for each in ids])
    run.passed()
    assert len(list((run.folder / "operator").iterdir())) == len(ids)
    assert len(json.loads(cli.run("compare", "output", "output", "--json").stdout)["tests"]) == 7


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"inputs": [{"shape": [2, 3]}, {"shape": [4]}]}, "broadcast"),
        ({"inputs": [{"shape": "big"}]}, "inputs[0]: shape"),
        ({"inputs": [{"shape": [2], "dtype": "float9"}]}, "float9"),
        ({"inputs": [{"file_path": "absent.npy"}]}, "absent.npy"),
        ({"measured_iterations": 0}, "measured_iterations"),
        ({"threads": "many"}, "threads"),
        ({"peers": ["numpie"]}, "numpy"),
        ({"min_ratio": 1}, "needs a peer"),
        ({"sweep": {"colour": [1]}}, "colour"),
        ({"sweep": {"threads": [1] * 200, "level": [1] * 200}}, "10000"),
    ],
)
def test_a_bad_config_is_code_1_and_a_dry_run_finds_it(cli, config, cause):
    dry = Run(cli, operator(**config), "--dry-run")
    assert dry.code == 1 and cause in dry.stderr and not dry.folder.exists()
    assert cause in Run(cli, operator(**config)).failed(1)


def test_a_test_larger_than_memory_is_refused(cli):
    assert "GiB" in Run(cli, operator(shapes=[[1 << 22, 1 << 22]] * 2)).failed(4)


def test_the_project_s_own_configs_are_valid_and_a_dry_run_writes_nothing(cli):
    folders = [ROOT / "benchmarks", ROOT / "benchmarks/gpu"]
    assert ", 0 failed" in cli.succeeds("bench", "--dry-run", "--device=cpu", *folders)
    assert not list(cli.directory.iterdir())


def test_a_sweep_runs_every_combination(cli):
    sweep = {"shape": [[4], [2, 8]], "dtype": ["f32", "bf16"], "threads": [1, 2], "level": [0, 3]}
    run = Run(cli, operator(sweep=sweep, invariances=False))
    run.passed()
    seen = [
        [each["operator"][key] for key in ("output", "threads", "level")] for each in run.results
    ]
    assert len({str(each) for each in seen}) == 16
    assert run.results[-1]["run_id"] == "t.2x8.bf16.threads2.level3"
    assert seen[-1][1:] == [2, 3] and seen[-1][0].startswith("bf16")
    chosen = Run(cli, operator(sweep=sweep), "--threads=1", "--match=bf16", "--dry-run")
    assert "4 valid" in chosen.stdout


def test_hardware_gives_numbers_and_csv_files_that_exist(cli):
    config = {"device": "cpu", "array_size": 1001, "max_size": 1 << 18, "iterations": 1}
    run = Run(cli, {"testcase": "Hardware.cudaUnified.Comprehensive", "config": config})
    metrics = metrics_of(run.passed())
    for name in ("stream_copy", "stream_scale", "stream_add", "stream_triad", "fma_peak_f32"):
        assert metrics[f"hardware.{name}"]["value"] > 0
    for name in ("h2d", "d2h", "d2d", "bidirectional"):
        with (run.folder / metrics[f"hardware.mem_sweep_{name}"]["raw_data_url"]).open() as file:
            header, *rows = csv.reader(file)
        assert header == ["index", "size_mb", "bandwidth_gbps"]
        assert [row[1] for row in rows] == ["0.0625", "0.125", "0.25"]
    for name in ("l1", "l2"):
        assert (run.folder / metrics[f"hardware.gpu_cache_{name}"]["raw_data_url"]).is_file()
