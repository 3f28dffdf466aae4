"""Plug-ins, and what happens to a run when one of them goes wrong."""

import csv
import json
import re
import signal
import subprocess
import time

import pytest
from benches import PLUGINS, QUICK, Run, metrics_of, operator
from conftest import BINARY, ROOT

STAGES = ["create", "setup", "process"]

PYTHON_FAULTS = """
import time

class Faults:
    category, framework, keys = "test", "faults", ("at", "how")

    def reach(self, stage):
        with open("stages.log", "a") as log:
            print(stage, file=log)
        if self.config.get("at") == stage:
            time.sleep(100 if self.config["how"] == "hang" else 0)
            raise RuntimeError(f"it failed in {stage}")

    def create(self, config):
        self.config = config
        self.reach("create")

    def setup(self):
        self.reach("setup")

    def process(self):
        self.reach("process")
        return [{"name": "one", "value": 1}]

    def teardown(self):
        self.reach("teardown")
"""


@pytest.fixture(scope="session")
def plugins(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plug ins")
    command = ["cc", "-shared", "-fPIC", f"-I{ROOT / 'include'}", PLUGINS / "faults.c"]
    subprocess.run([*command, "-o", folder / "faults.so"], check=True)
    (folder / "faults.py").write_text(PYTHON_FAULTS)
    return {"c": folder / "faults.so", "python": folder / "faults.py"}


def faulty(**config):
    return {"testcase": "test.faults.One", "config": config}


def stages(cli):
    return (cli.directory / "stages.log").read_text().split()


@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize(
    ("language", "how", "codes", "cause"),
    [
        ("c", "fail", [2, 2, 2], "it failed in"),
        ("c", "crash", [4, 4, 4], "Segmentation fault"),
        ("c", "exit", [4, 4, 4], "exited with status 0"),
        ("c", "hang", [6, 6, 6], "limit"),
        ("python", "fail", [1, 2, 2], "faults.py, line"),
        ("python", "hang", [6, 6, 6], "limit"),
    ],
)
def test_teardown_always_runs_and_a_failure_costs_one_result(
    cli, plugins, stage, language, how, codes, cause
):
    limit = {"timeout_ms": 500 if language == "c" else 2000} if how == "hang" else {}
    tests = [faulty(at=stage, how=how, **limit), operator()]
    run = Run(cli, tests, "--plugin", plugins[language])
    assert cause in run.failed(codes[STAGES.index(stage)])
    assert stages(cli) == [*STAGES[: STAGES.index(stage) + 1], "teardown"]
    assert run.results[1]["result_code"] == 0


@pytest.mark.parametrize("language", ["c", "python"])
def test_a_dry_run_only_creates(cli, plugins, language):
    assert Run(cli, faulty(), "--plugin", plugins[language], "--dry-run").code == 0
    assert stages(cli) == ["create", "teardown"]


def test_an_interruption_tears_down_and_keeps_the_results_so_far(cli, plugins):
    tests = [operator(), faulty(at="process", how="hang"), operator(run_id="never")]
    (cli.directory / "config.json").write_text(json.dumps(tests))
    command = [BINARY, "bench", "config.json", "--plugin", plugins["c"]]
    with subprocess.Popen(command, cwd=cli.directory) as process:
        while not (cli.directory / "stages.log").exists() or "process" not in stages(cli):
            assert process.poll() is None
            time.sleep(0.01)
        process.terminate()
    assert process.returncode == -signal.SIGTERM and stages(cli)[-1] == "teardown"
    results = json.loads((cli.directory / "output" / "metrics.json").read_text())
    assert [result["result_code"] for result in results] == [0, 5]


def test_an_adapter_s_text_stays_text(cli, plugins):
    run = Run(cli, faulty(), "--plugin", plugins["c"], "--json")
    assert json.loads(run.stdout)["failed_tests"] == 0 and "chatter" in run.stderr
    with (run.folder / run.passed()["metrics"][0]["raw_data_url"]).open() as file:
        assert list(csv.reader(file)) == [["'=1+1", 'a,"b"'], ["1", "2"], ["3", "4.5"]]


def test_the_worked_example_compiles_on_the_spot(cli):
    plugin = cli.directory / "$(touch x) -a.c"
    plugin.write_text((ROOT / "examples/adapters/latency.c").read_text())
    assert "hardware.latency " in cli.succeeds("bench", "--list", "--plugin", plugin.name)
    test = json.loads((ROOT / "examples/adapters/latency.json").read_text())
    test["config"] |= QUICK
    result = Run(cli, test, "--plugin", plugin, "--match=16k").passed()
    assert metrics_of(result)["hardware.cache_lines"]["value"] == 256
    assert metrics_of(result)["hardware.thousand_loads"]["median"] > 0 and result["calibration"]
    assert not (cli.directory / "x").exists()


def test_the_guide_s_python_class_works(cli):
    guide = (ROOT / "docs/adapters.md").read_text()
    (cli.directory / "compression.py").write_text(re.search("```python(.*?)```", guide, re.S)[1])
    (cli.directory / "LICENSE").write_text("words " * 100)
    test = json.loads(re.search('`({"testcase".*?)`', guide)[1])
    metrics = metrics_of(Run(cli, test, "--plugin", "compression.py").passed())
    assert metrics["storage.size"]["value"] == 600 and len(metrics["storage.packed"]["rows"]) == 9


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("broken.c", "int main(", "does not compile"),
        ("empty.c", "int nothing;", "SB_BENCH_REGISTER"),
        ("broken.py", "def (", "SyntaxError"),
        ("empty.py", "", "no class"),
        ("text.so", "no library", "text.so"),
    ],
)
def test_a_bad_plugin_is_named(cli, name, text, cause):
    (cli.directory / name).write_text(text)
    run = Run(cli, operator(), "--plugin", name)
    assert run.code == 1 and name in run.stderr and cause in run.stderr and not run.results


def test_a_plug_in_without_keys_takes_any_but_a_gate(cli):
    keyless = PYTHON_FAULTS.replace('("at", "how")', "()")
    (cli.directory / "keyless.py").write_text(keyless)
    configs = [
        {"seed": 1, "target": "/tmp"},
        {"min_ratio": 2},
        {"target": {"set": "s", "floor": 2}},
    ]
    run = Run(cli, [faulty(**config) for config in configs], "--plugin", "keyless.py")
    assert [result["result_code"] for result in run.results] == [0, 1, 1]


def test_an_adapter_of_the_first_release_finds_its_fields(cli):
    source, plugin = ROOT / "tests" / "abi" / "released_adapter.c", cli.directory / "released.so"
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", plugin], check=True)
    test = operator("linear", framework="released", level=2, threads=3, call="cached")
    test["config"]["inputs"][1]["packed"] = True
    run = Run(cli, [test], "--plugin", plugin, "--arithmetic", "hopper")
    assert "my size, level 2, 3 threads, packed 2, cached 1" in run.failed(2)
