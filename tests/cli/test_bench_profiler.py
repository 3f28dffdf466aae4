"""The benchmark adapter that measures the profiler."""

import pytest
from benches import QUICK, Run, metrics_of


def profiler(name, **config):
    return {"run_id": "t", "testcase": f"profiler.samebits.{name}", "config": {**QUICK, **config}}


@pytest.mark.parametrize("call", ["cached", "planned", "replayed"])
def test_overhead_is_reported_with_or_without_torch(cli, call):
    run = Run(cli, [profiler("Overhead", call=call, rounds=2)])
    metrics = metrics_of(run.passed())
    assert metrics["profiler.unprofiled"]["value"] > 0 and "profiler.added" in metrics
    assert ("profiler.torch_added" in metrics) != ("torch.profiler is left out" in run.stderr)


@pytest.mark.parametrize(("megabytes", "verdict", "code"), [(1, "missed", 5), (1e6, "met", 0)])
def test_an_export_is_judged_against_its_limits(cli, megabytes, verdict, code):
    run = Run(cli, [profiler("Export", tasks=500, max_megabytes=megabytes)])
    assert (run.code, run.results[0]["result_code"]) == (bool(code), code)
    metrics = metrics_of(run.results[0])
    assert metrics["profiler.export_time"]["value"] > 0
    assert metrics["profiler.export_target"]["value"] == verdict


def test_an_unknown_test_is_refused(cli):
    assert "Overhead and Export" in Run(cli, [profiler("Speed")]).failed(1)
