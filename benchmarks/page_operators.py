"""The parts of docs/performance.md about single operators."""

import re
import statistics
from collections.abc import Iterator

from page_markdown import number, table, target_text, threads_text
from page_results import (
    OPERATORS,
    THREADS,
    Column,
    Record,
    Run,
    Set,
    avx2_choices,
    label,
    machine,
    operator_sets,
    ratio,
    value,
)

LARGE_FLOPS = 2**31


def keys() -> list[tuple[bool, int]]:
    return [(in_avx2, threads) for in_avx2 in avx2_choices() for threads in THREADS]


def heads() -> list[str]:
    return ["AVX2, " * in_avx2 + threads_text(threads) for in_avx2, threads in keys()]


def peers(results: list[Record]) -> Iterator[Record]:
    for result in results:
        yield from (each for each in result["contenders"] if each["judged"] and "latency" in each)


def library(contender: Record) -> str:
    """Without the way that it was called, such as gemv."""
    return str(contender["name"].split("/")[0])


def setting() -> str:
    cpu, one_core = machine(), Run("hardware").results()[0]
    results = [result for config in (*OPERATORS, "llm") for result in Run(config).results()]
    versions = {
        library(peer): found[0]
        for peer in peers(results)
        if (found := re.search(r"\d+(\.\d+)+", peer.get("version") or ""))
    }
    return table(
        ["measured on", one_core["time"][:10]],
        [
            ["processor", f"{cpu['cpu_model']}, {cpu['cores']} cores, {cpu['isa']}"],
            ["one core's f32 peak", f"{value(one_core, 'hardware.fma_peak_f32'):.0f} GFLOP/s"],
            ["one core's STREAM triad", f"{value(one_core, 'hardware.stream_triad'):.0f} GiB/s"],
            ["peers", ", ".join(f"{name} {version}" for name, version in versions.items())],
        ],
    )


def set_cell(column: Column | None) -> str:
    if not column:
        return ""
    mean = number(column.verdict["geomean"], column.verdict["verdict"] == "met")
    return mean if len(column.results) == 1 else f"{mean} ({number(column.verdict['worst'])})"


def level_0(results: list[Record]) -> str:
    contenders = [each for result in results for each in result["contenders"]]
    ratios = [each["ratio"]["median"] for each in contenders if each["name"] == "level 0"]
    return number(statistics.geometric_mean(ratios)) if ratios else ""


def native_results(shapes: Set) -> list[Record]:
    columns = (column for (in_avx2, _), column in shapes.columns.items() if not in_avx2)
    return [result for column in columns for result in column.results]


def sets() -> str:
    rows = [
        [
            f"[{shapes.name}](../benchmarks/{shapes.config}.json)",
            ", ".join(dict.fromkeys(map(library, peers(native_results(shapes))))),
            *(set_cell(shapes.columns.get(key)) for key in keys()),
            level_0(native_results(shapes)),
            target_text(shapes.target),
        ]
        for shapes in operator_sets()
    ]
    return table(["work", "peers", *heads(), "level 0", "target"], rows)


def large_products() -> str:
    rows = []
    for dtype in ("f32", "f64"):
        shares = [
            result["ceiling"]["share"]
            for config in ("matmul", "matmul-kinds")
            for result in Run(config).results()
            if result["operator"]["flops"] >= LARGE_FLOPS
            and result["ceiling"]["fma_dtype"] == dtype
        ]
        figures = (min(shares), statistics.median(shares), max(shares))
        rows.append([dtype, *(f"{share:.0%}" for share in figures)])
    return table(["share of the FMA peak (target 90%)", "lowest", "median", "highest"], rows)


def shape_rows(shapes: Set) -> Iterator[list[str]]:
    ratios = {
        (key, label(result)): number(ratio(result))
        for key, column in shapes.columns.items()
        for result in column.results
    }
    for result in shapes.columns[False, 1].results:
        name, ceiling = label(result), result["ceiling"]
        cells = [ratios.get((key, name), "") for key in keys()]
        share = f"{ceiling['share']:.0%} of {ceiling['bound']}"
        yield [f"`{name}`", *cells, result["ratio"]["peer"], share]


def every_shape() -> str:
    rows = [row for shapes in operator_sets() for row in shape_rows(shapes)]
    return table(["test", *heads(), "fastest peer", "ceiling"], rows)


def scaling() -> str:
    results = Run("scaling").results()
    rows = []
    for usual, tenfold in zip(results[::2], results[1::2], strict=True):
        small, large = usual["operator"], tenfold["operator"]
        work = "flops" if small["flops"] else "bytes"
        times = [each["contenders"][0]["latency"]["median"] for each in (usual, tenfold)]
        rows.append(
            [
                usual["sweep"]["of"],
                f"{large[work] / small[work]:.1f}",
                f"{times[1] / times[0]:.1f}",
                f"{small['workspace'] / 1e3:,.0f}; {large['workspace'] / 1e3:,.0f}",
            ]
        )
    return table(["what grows", "the work, times", "the time, times", "workspace, KB"], rows)


def invariance() -> str:
    words = {True: "held", False: "**changed**", None: "not tested"}
    rows = [
        [
            each["name"],
            *(words[each["invariances"][change]] for change in ("threads", "isa", "batch")),
            f"{each['accuracy']['max_abs_error']:.1e}",
        ]
        for each in Run("invariance").results()[0]["contenders"]
        if "latency" in each
    ]
    return table(["library", "other thread count", "AVX2", "one row alone", "largest error"], rows)
