"""The benchmark report, in Chromium."""

import json

import pytest
from pages import BINARY, HOSTILE, lay_out, run

SECTIONS = ["problems", "ratios", "invariance", "roofline", "sweeps", "timeseries", "results"]


def result(index, name):
    size = 64 << index
    contenders = [
        {"name": who, "latency": {"median": size / speed}, "invariances": {"repeat": speed > 60}}
        for who, speed in (("samebits", 64), (name, 50))
    ]
    rows = [[row, 2**row, 50 - row] for row in range(8)]
    return {
        "run_id": f"{name}{index}",
        "testcase": name,
        "sequence": index,
        "warnings": [name],
        "metrics": [{"name": name, "unit": name, "columns": ["index", name, "y"], "rows": rows}],
        "sweep": {"of": name, "point": {"shape": f"{size}x{size} {size}x{size}"}},
        "operator": {"name": name, "kernel": name, "threads": 1, "flops": size * 1e6, "bytes": 1e7},
        "ceiling": {"gflops": 98.0, "fma_dtype": "f32", "gbps": 30.0, "bound": "fma"},
        "ratio": {"peer": name, "median": 1.28, "low": 1.2, "high": 1.3},
        "contenders": contenders,
    }


def measure(folder, results, width):
    (folder / "all_results.json").write_text(json.dumps(results))
    run(BINARY, "report", folder)
    return lay_out(folder / "report.html", width)


@pytest.mark.parametrize(("count", "width"), [(1, 1200), (7, 1200), (7, 480)])
def test_every_section_is_drawn_and_fits(tmp_path, count, width):
    page = measure(tmp_path, [result(index, "peer") for index in range(count)], width)
    assert [name for name, height in page["sections"] if height > 50] == SECTIONS
    assert all(chart["width"] > 300 and chart["height"] > 20 for chart in page["charts"])
    assert [(chart["section"], chart["marks"]) for chart in page["charts"]] == [
        ("ratios", count),
        ("roofline", count),
        ("sweeps", 2 * count),
        *[("timeseries", 8)] * count,
    ]
    assert page["clipped"] == []
    assert page["overflow"] == 0


def test_hostile_text_does_not_become_elements(tmp_path):
    page = measure(tmp_path, [result(index, HOSTILE) for index in range(2)], 1200)
    assert page["foreign"] == 0
    assert page["names"] == [f"{HOSTILE}0", f"{HOSTILE}1"]
    assert [name for name, _ in page["sections"]] == SECTIONS
    assert page["overflow"] == 0
