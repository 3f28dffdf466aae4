"""samebits report: what it loads, what it refuses, and what the page says."""

import copy
import json
import re
from html.parser import HTMLParser
from xml.etree.ElementTree import TreeBuilder

import pytest


class Parser(HTMLParser):
    """Builds a tree, and insists that every element is closed in order."""

    def __init__(self):
        super().__init__()
        self.builder = TreeBuilder()

    def handle_starttag(self, tag, attrs):
        if tag != "meta":
            self.builder.start(tag, dict(attrs))

    def handle_endtag(self, tag):
        assert self.builder.end(tag).tag == tag

    def handle_data(self, data):
        self.builder.data(data)


def parse(path):
    parser = Parser()
    parser.feed(path.read_text(encoding="utf-8"))
    return parser.builder.close()


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))


def report(cli, *results):
    write(cli.directory / "metrics.json", results)
    assert cli.succeeds("report", "metrics.json") == "report.html\n"
    return parse(cli.directory / "report.html")


def text(element):
    return "".join(element.itertext())


def find(page, section, path):
    return page.findall(f".//section[@id='{section}']//{path}")


def texts(page, section, path):
    return [text(element) for element in find(page, section, path)]


def sections(page):
    return [section.get("id") for section in page.iter("section")]


def bare(run_id="test", **fields):
    return {"run_id": run_id, "testcase": "operator.samebits.Matmul", **fields}


def contender(name, milliseconds):
    return {
        "name": name,
        "latency": {"median": milliseconds, "low": milliseconds * 0.9, "high": milliseconds * 1.1},
        "accuracy": {"pass": True, "max_abs_error": 1e-6, "max_rel_error": None},
        "invariances": {"repeat": True, "threads": False, "batch": None},
    }


def series(xs):
    rows = [[index, x, 7, 40 + index] for index, x in enumerate(xs)]
    columns = ["index", "size_mb", "other", "speed"]
    return {"name": "copy", "type": "timeseries", "unit": "GB/s", "columns": columns, "rows": rows}


def measured(run_id="test", threads=1, shape="8x8", ratio=1.25):
    """It does 50 GFLOP/s and 2 GB/s."""
    node = {
        "machine": {"cpu_model": "Some CPU", "memory_gb": 16, "cores": 2},
        "framework": [{"name": "samebits", "version": "0.1.0"}],
    }
    return bare(
        run_id,
        time="2026-12-25 22:00:00",
        result_code=0,
        warnings=["noisy"],
        environment={"cluster": [node]},
        metrics=[{"name": "operator.latency", "type": "scalar", "value": 2.5, "unit": "ms"}],
        other_metrics=[series([1, 2, 4])],
        sweep={"of": "base", "point": {"threads": threads, "shape": shape}},
        target={"set": "products", "geomean": 0.95, "floor": 0.8},
        operator={
            "name": "matmul",
            "inputs": ["f32[8,8]"],
            "threads": threads,
            "flops": 1e8,
            "bytes": 4e6,
            "digest": "0123456789abcdef" * 2,
        },
        ceiling={"gflops": 98.0, "fma_dtype": "f32", "gbps": 30.0, "bound": "fma", "share": 0.51},
        ratio={"peer": "peer/packed", "median": ratio, "low": ratio * 0.9, "high": ratio * 1.1},
        gate={"min_ratio": 0.9, "verdict": "met"},
        contenders=[
            contender("samebits", 2.0),
            contender("peer/plain", 10.0),
            contender("peer/packed", 2.5),
            {"name": "mkl", "unavailable": "not installed"},
        ],
    )


def variants(value, replacement):
    """Copies of a JSON value, each with one part, at any depth, replaced."""
    if not isinstance(value, dict | list):
        return
    for key in value if isinstance(value, dict) else range(len(value)):
        for part in (replacement, *variants(value[key], replacement)):
            changed = copy.copy(value)
            changed[key] = part
            yield changed


def changed_results(replacement):
    return [
        result
        for result in variants(measured(), replacement)
        if isinstance(result["run_id"], str) and isinstance(result["testcase"], str)
    ]


def test_a_folder_is_read_two_levels_deep_in_sequence(cli):
    folder = cli.directory / "run [1]*"
    write(folder / "a_results.json", bare("last"))
    write(folder / "b_results.json", bare("ten", sequence=10, time="2020-01-01 00:00:00"))
    write(folder / "x" / "a_results.json", bare("two b", sequence=2))
    write(folder / "y" / "a_results.json", bare("two a", sequence=2))
    write(folder / "x" / "deeper" / "a_results.json", bare("too deep"))
    write(folder / "metrics.json", [bare("a copy")])
    for name in (folder.name, folder.name + "/"):
        assert cli.succeeds("report", name) == "run [1]*/report.html\n"
    page = parse(folder / "report.html")
    assert texts(page, "results", "b") == ["two a", "two b", "ten", "last"]


def test_where_the_page_goes(cli):
    write(cli.directory / "run" / "one.json", bare())
    assert cli.succeeds("report", "run/one.json") == "run/report.html\n"
    assert cli.succeeds("report", "run/one.json", "-o", "page.html") == "page.html\n"
    assert sections(parse(cli.directory / "page.html")) == ["results"]
    assert "no/page.html" in cli.fails("report", "run/one.json", "-o", "no/page.html")
    assert "its source" in cli.fails("report", "run/one.json", "-o", "./run/one.json", code=2)
    assert "one DIR" in cli.fails("report", code=2)


def test_a_page_replaces_only_an_earlier_page(cli):
    result, page = cli.directory / "run" / "a_results.json", cli.directory / "run" / "report.html"
    write(result, bare())
    page.write_text("<!DOCTYPE html><title>mine</title>")
    before = result.read_text(), page.read_text()
    assert "report.html is in the way" in cli.fails("report", "run")
    assert "a_results.json is in the way" in cli.fails("report", "run", "-o", result)
    assert (result.read_text(), page.read_text()) == before
    page.write_text("")
    for _ in range(2):
        cli.succeeds("report", "run")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{\n"run_id":\n}', "not valid JSON: line 3"),
        ("", "not valid JSON"),
        ("7", "not a result"),
        ('{"run_id": 1, "testcase": "a"}', '"run_id"'),
        ('[{"run_id": "a", "testcase": "a"}, {"run_id": "b"}]', "entry 2 of"),
        ('{"format_version": 3}', "format_version 3"),
    ],
)
def test_a_bad_file_is_named(cli, content, message):
    write(cli.directory / "run" / "good_results.json", bare())
    (cli.directory / "run" / "bad_results.json").write_text(content)
    complaint = cli.fails("report", "run")
    assert "run/bad_results.json" in complaint and message in complaint


def test_no_results(cli):
    write(cli.directory / "run" / "metrics.json", [])
    assert "no results found in run:" in cli.fails("report", "run")
    assert "no results found in run/metrics.json" in cli.fails("report", "run/metrics.json")
    assert "cannot read absent" in cli.fails("report", "absent")


def test_header_and_problems(cli):
    failed = bare("slow", result_code=6, error_msg="over 5 s", time="2026-12-25 23:00:00")
    page = report(cli, measured("a"), measured("b"), measured("c"), failed)
    assert [text(value) for value in page.iter("dd")] == [
        "Some CPU, 2 cores, 16 GB",
        "samebits 0.1.0",
        "2026-12-25 22:00:00 to 2026-12-25 23:00:00",
    ]
    tiles = [text(tile) for tile in page.findall(".//div[@class='card tile']")]
    assert tiles == ["3 passed", "1 failed", "3 with warnings"]
    assert texts(page, "problems", "span") == ["timeout", "warning", "unavailable"]
    messages = texts(page, "problems", "td[@class='message']")
    assert messages == ["over 5 s", "noisy", "mkl: not installed"]
    assert [link.get("href") for link in page.iter("a")] == [f"#{id}" for id in sections(page)]


def test_ratios_are_grouped_with_their_geometric_mean(cli):
    page = report(cli, measured("a", ratio=0.5), measured("b", ratio=8), measured("c", threads=4))
    one, four = texts(page, "ratios", "figcaption")
    assert one.startswith("products · 1 threadgeometric mean 2.000 (target 0.95) · lowest 0.500")
    assert four.startswith("products · 4 threadsgeometric mean 1.250")
    chart = find(page, "ratios", "svg")[0]
    line = float(chart.find("path[@class='whisker']").get("d")[1:].split()[0])
    slower, faster = (float(dot.get("cx")) for dot in chart.iter("circle"))
    assert faster - line == pytest.approx(3 * (line - slower), abs=0.5) and slower < line
    assert [row.get("class") for row in chart.iter("g")] == ["bad", "good"]
    assert "peer/packed" in text(chart)


def test_invariance_has_a_sign_for_each_outcome(cli):
    page = report(cli, measured())
    cells = [(cell.get("title"), cell.text) for cell in find(page, "invariance", "td[@title]")]
    untested = ("not tested", "\N{EN DASH}")
    assert cells == [("held", "✓"), ("broke", "✗"), untested, untested] * 3


def test_the_roof_comes_from_the_largest_tests(cli):
    results = []
    for size, gflops, gbps in [(1e3, 90, 500), (1e3, 94, 500), (1e9, 96, 20), (1e9, 900, 24)]:
        results.append(measured())
        results[-1]["operator"]["bytes"] = size
        results[-1]["ceiling"].update(gflops=gflops, gbps=gbps)
    copying = measured("copying", threads=2)
    copying["operator"]["flops"] = 0
    page = report(cli, *results, copying, measured(threads=4))
    assert texts(page, "roofline", "figcaption") == ["f32 · 1 thread", "f32 · 4 threads"]
    assert {"95 GFLOP/s", "22 GB/s"} <= set(texts(page, "roofline", "text"))
    assert texts(page, "roofline", "title") == ["test: 50 GFLOP/s"] * 5


@pytest.mark.parametrize(
    ("bound", "speeds"), [("fma", {"50 GFLOP/s", "40 GFLOP/s"}), ("read", {"2 GB/s", "1.6 GB/s"})]
)
def test_sweeps_follow_the_widest_key_and_the_fastest_way(cli, bound, speeds):
    shapes = ["9x9", "10x10", "1x1"]
    results = [measured(threads=threads, shape=shape) for threads in (1, 2) for shape in shapes]
    for result in results:
        result["ceiling"]["bound"] = bound
    page = report(cli, *results)
    assert texts(page, "sweeps", "figcaption/small") == ["threads 1", "threads 2"]
    assert [label for label in texts(page, "sweeps", "text") if "x" in label] == shapes * 2
    assert texts(page, "sweeps", "span") == ["samebits", "peer"] * 2
    assert set(texts(page, "sweeps", "path/title")) == {f"test: {speed}" for speed in speeds}


@pytest.mark.parametrize("xs", [[0.25, 0.5, 1, 2, 4], [10, 20, 30, 40, 50]])
def test_a_series_is_evenly_spaced_whether_it_doubles_or_counts(cli, xs):
    page = report(cli, bare(metrics=[series(xs)]))
    (line,) = find(page, "timeseries", "polyline")
    across = [float(point.split(",")[0]) for point in line.get("points").split()]
    assert across == pytest.approx([across[0] + i * 114.5 for i in range(5)], abs=0.1)
    assert texts(page, "timeseries", "path/title") == [
        f"{x}: {40 + i} GB/s" for i, x in enumerate(xs)
    ]


def test_the_table(cli):
    row = "|".join(texts(report(cli, measured()), "results", "td"))
    for part in ("2.5 ms", "copy 3 rows", "1.8 to 2.2", "51%", "1e-06", "0123456789abcdef" * 2):
        assert part in row


def test_a_result_of_infinimetrics_shows_what_it_has(cli):
    metrics = [
        {"name": "accuracy", "value": "PASS", "unit": None},
        {"name": "loss", "type": "timeseries", "raw_data_url": "./loss.csv"},
    ]
    page = report(cli, bare(success=0, metrics=metrics))
    assert sections(page) == ["results"]
    assert texts(page, "results", "th") == ["Test", "Status", "Metrics"]
    assert texts(page, "results", "td")[1:] == ["passed", "accuracy PASS loss in a CSV file"]


def test_text_stays_text_in_every_field(cli):
    hostile = '"\'><script x="\n&amp;%s%n' + "é" * 300
    page = report(cli, *changed_results(hostile))
    assert not any(element.tag == "script" for element in page.iter())
    assert hostile in texts(page, "results", "b")
    assert hostile in texts(page, "problems", "td")


@pytest.mark.parametrize("odd", [None, 0, -1, 1e308, 1e29, 1e-29, 5e-324, "", True, [], {}, [[]]])
def test_odd_values_give_a_finite_page(cli, odd):
    results = changed_results(odd)
    # Alone in its charts, a result has no sound neighbour to give the axes a range.
    for index, result in enumerate(copy.deepcopy(result) for result in results[:]):
        for owner, key in (("sweep", "of"), ("target", "set"), ("ceiling", "fma_dtype")):
            if isinstance(result[owner], dict):
                result[owner][key] = str(index)
        results.append(result)
    assert len(find(report(cli, *results), "results", "tbody/tr")) == len(results)
    page = (cli.directory / "report.html").read_text(encoding="utf-8")
    assert not re.search(r"(?i)(?<![a-km-z])(nan|inf)(?![a-z])|\(null\)", page)


def test_the_page_grows_linearly_when_no_names_are_shared(cli):
    def page_size(count):
        results = [measured(f"{index:05}", shape=f"{index:05}") for index in range(count)]
        for result in results:
            result["contenders"][1]["name"] = result["operator"]["name"] = result["run_id"]
        write(cli.directory / "metrics.json", results)
        cli.succeeds("report", "metrics.json")
        return (cli.directory / "report.html").stat().st_size

    assert page_size(2000) < 11 * page_size(200)
