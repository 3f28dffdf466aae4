"""The report as Chromium lays it out. SAMEBITS_CLI names the binary."""

import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("SAMEBITS_CLI", ROOT / "build" / "samebits")).resolve()
HOSTILE = "</title></svg>\"'><script>document.title='x'</script><img src=x onerror=x()>&lt;"
SECTIONS = ["problems", "ratios", "invariance", "roofline", "sweeps", "timeseries", "results"]

# The report allows no script, so another page frames it, unchanged, and measures it.
PROBE = """<!DOCTYPE html><meta charset="utf-8"><pre></pre><script>
function measure(page) {
  const all = selector => [...page.querySelectorAll(selector)];
  const box = element => element.getBoundingClientRect();
  const escapes = part => {
    const inner = box(part), outer = box(part.closest("svg"));
    return inner.left < outer.left - 1 || inner.right > outer.right + 1 ||
           inner.top < outer.top - 1 || inner.bottom > outer.bottom + 1;
  };
  document.querySelector("pre").textContent = JSON.stringify({
    sections: all("section").map(section => [section.id, box(section).height]),
    charts: all("figure > svg").map(chart => ({
      section: chart.closest("section").id, width: box(chart).width, height: box(chart).height,
      marks: [...chart.querySelectorAll(".mark")].filter(mark => box(mark).width > 2).length})),
    clipped: all("figure > svg text, figure > svg .mark").filter(escapes).map(x => x.outerHTML),
    foreign: all("script, img, [onerror], [src], link").length,
    names: all("#results b").map(name => name.textContent),
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  });
}
</script><iframe src="report.html" width="WIDTH" height="800"
                 onload="measure(this.contentDocument)"></iframe>"""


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


def run(*words):
    done = subprocess.run(words, capture_output=True, encoding="utf-8", timeout=120, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def measure(folder, results, width):
    chromium = shutil.which("chromium")
    assert chromium, "these tests need Debian's chromium package"
    (folder / "all_results.json").write_text(json.dumps(results))
    run(BINARY, "report", folder)
    (folder / "probe.html").write_text(PROBE.replace("WIDTH", str(width)))
    dom = run(
        chromium,
        "--headless",
        "--no-sandbox",  # which cannot start as root, as in a container
        "--disable-gpu",
        "--disable-background-networking",
        "--allow-file-access-from-files",
        f"--user-data-dir={folder / 'profile'}",
        "--dump-dom",
        (folder / "probe.html").as_uri(),
    )
    return json.loads(html.unescape(re.search("<pre>(.*?)</pre>", dom, re.DOTALL)[1]))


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
