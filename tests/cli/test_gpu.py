"""The command on a GPU, or on PoCL. SAMEBITS_TEST_DEVICE names the device."""

import os

import numpy as np
import pytest
from benches import Run, contenders_of, metrics_of, operator
from recordings import Profile
from tensors import assert_same, random

DEVICE = os.environ.get("SAMEBITS_TEST_DEVICE")
pytestmark = pytest.mark.skipif(not DEVICE, reason="'.ci/run opencl' runs the command on a device")
FUNCTIONS = [
    *("exp", "expm1", "log", "log1p", "sigmoid", "tanh", "erf", "gelu", "gelu_tanh", "silu"),
    *("softplus", "sin", "cos", "tan", "sinh", "cosh", "asin", "acos", "atan"),
    *("sqrt", "rsqrt", "rcp", "pow", "div"),
]


def any_bits(dtype, seed, count=1 << 15):
    """Of ordinary size, and of any bit pattern."""
    bits = np.random.default_rng(seed).bytes(count * np.dtype(dtype).itemsize)
    return np.concatenate([3 * random(count, dtype, seed), np.frombuffer(bits, dtype)])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions_give_the_cpus_bits_for_any_input(cli, name, dtype):
    files = cli.save(*[any_bits(dtype, seed) for seed in range(1 + (name in ("pow", "div")))])
    for device in ("cpu", DEVICE):
        cli.succeeds("op", name, *files, "--device", device, "-o", f"{device}.npy")
    assert_same(np.load(cli.directory / f"{DEVICE}.npy"), np.load(cli.directory / "cpu.npy"))


def test_einsum_has_one_digest_by_option_or_variable(cli):
    files = cli.save(random((70, 300), "float32", 1), random((300, 90), "float32", 2).T)
    words = ["einsum", "mk,nk->mn", *files, "--repeat", "2"]
    results = [
        cli.json(*words),
        cli.json(*words, "--device", DEVICE),
        cli.json(*words, environment={"SAMEBITS_DEVICE": DEVICE}),
    ]
    assert [result["device"] for result in results] == ["cpu", DEVICE, DEVICE]
    assert len({result["digest"] for result in results}) == 1


def test_mistakes_are_named(cli):
    files = cli.save(np.ones((3, 2), np.float32), np.array([0, 3]))
    assert "indices[1] is 3" in cli.fails("op", "take", *files, "--device", DEVICE)
    assert f"no kernel for {DEVICE}" in cli.fails("op", "sort", files[0], "--device", DEVICE)
    assert cli.run("check", "sort", "--device", DEVICE).returncode == 1


def test_a_laptop_audits_the_device_through_dumps(cli):
    files = cli.save(random((9, 40), "float32", 1))
    for name, device, eps in [("a", "cpu", 1), ("b", DEVICE, 1), ("c", DEVICE, 2)]:
        variables = {"SAMEBITS_DUMP": name, "SAMEBITS_DUMP_TENSORS": "all"}
        cli.json("op", "rms_norm", *files, f"eps={eps}", "--device", device, environment=variables)
    assert cli.json("diff", "a", "b")["equal"]
    assert f"device {DEVICE}" in cli.run("diff", "a", "c").stdout
    huge = cli.save(np.float32([1, 1e30]))
    switch = {"SAMEBITS_OVERFLOW": "1"}
    message = cli.fails("op", "mul", *huge, *huge, "--device", DEVICE, environment=switch)
    assert "made infinity from finite inputs, at [1]" in message


def test_a_profile_has_the_devices_times_grid_and_block(cli):
    profile = Profile(cli)
    files = cli.save(random((40, 4096), "float32", 1))
    words = ["op", "softmax", *files, "--repeat", "9", "--device", DEVICE]
    cli.json(*words, environment={"SAMEBITS_PROF": "out"})
    tasks = profile.export().query("SELECT * FROM TaskInfo WHERE op_name = 'softmax'")
    shown = [(task["task_type"], task["grid_dim"], task["block_dim"]) for task in tasks]
    assert shown == [(DEVICE.upper(), "40,1,1", "256,1,1")] * 9
    times = profile.query("SELECT * FROM TaskDetail WHERE op_name = 'softmax'")
    calls = profile.query("SELECT * FROM HostCall WHERE name = 'sb_run'")
    for task, call in zip(times, calls, strict=True):
        assert call["start_ns"] <= task["start_ns"] and task["ceiling_share"] is None
        assert 0 < task["duration_ns"] < call["duration_ns"]
    assert not profile.advice()


@pytest.mark.parametrize("call", ["planned", "cached", "replayed"])
def test_the_benchmark_checks_and_times_an_operator(cli, call):
    test = operator("linear", [[20, 130], [33, 130]], call=call, peers=["numpy", "memcpy"])
    test["config"]["inputs"][1]["packed"] = True
    on_cpu = Run(cli, test, output="cpu").passed()
    run = Run(cli, [test, test], "--device", DEVICE)
    result = run.passed()
    assert result["operator"]["digest"] == on_cpu["operator"]["digest"]
    assert result["operator"]["device"] == DEVICE and "ceiling" not in result
    contenders = contenders_of(result)
    assert contenders["samebits"]["invariances"]["batch"] and contenders["memcpy"]["ratio"]
    assert result["environment"]["cluster"][0]["machine"]["accelerators"][0]["count"] == 1
    assert " x " in run.stdout and cli.run("report", "output").returncode == 0


def test_the_benchmark_runs_in_place(cli):
    test = operator(outputs=[{"inplace": 0}])
    assert Run(cli, test, "--device", DEVICE).passed()["operator"]["device"] == DEVICE


def test_the_hardware_benchmark_sweeps_copies_and_runs_stream(cli):
    config = {"array_size": 1001, "max_size": 1 << 18, "iterations": 1, "device": DEVICE}
    test = {"testcase": "hardware.samebits.Comprehensive", "config": config}
    names = {name.removeprefix("hardware.") for name in metrics_of(Run(cli, test).passed())}
    sweeps = {f"mem_sweep_{way}" for way in ("h2d", "d2h", "d2d", "bidirectional")}
    assert names == sweeps | {f"stream_{kernel}" for kernel in ("copy", "scale", "add", "triad")}
    assert "only the CPU" in Run(cli, {**test, "testcase": "hardware.samebits.Fma"}).failed(3)
