"""Draws each shape's ratio as a dot, with a row for each set."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from page_markdown import threads_text
from page_results import THREADS, avx2_choices, machine, operator_sets, ratio

COLOURS = {False: "#0072b2", True: "#e69f00"}
TICKS = (0.25, 0.5, 1, 2, 4, 8, 16)


def draw(path: Path) -> None:
    sets = operator_sets()
    figure = Figure(figsize=(10, 1.2 + 0.3 * len(sets)), layout="constrained")
    panels = figure.subplots(1, len(THREADS), sharex=True, sharey=True)
    for panel, threads in zip(panels, THREADS, strict=True):
        panel.axvline(1, color="black", linewidth=0.8)
        for in_avx2 in avx2_choices():
            dots = [
                (ratio(result), row + (0.17 if in_avx2 else -0.17))
                for row, shapes in enumerate(sets)
                if (column := shapes.columns.get((in_avx2, threads)))
                for result in column.results
            ]
            name = "AVX2 on both sides" if in_avx2 else machine()["isa"]
            style = {"color": COLOURS[in_avx2], "markersize": 3.5, "alpha": 0.7, "label": name}
            panel.plot(*zip(*dots, strict=True), "^" if in_avx2 else "o", **style)
        targets = [shapes.target.get("geomean") or shapes.target["floor"] for shapes in sets]
        panel.plot(targets, range(len(sets)), "|", color="#c00000", markersize=14, label="target")
        panel.set_xscale("log")
        panel.set_xticks(TICKS, [f"{tick:g}" for tick in TICKS])
        panel.set_yticks(range(len(sets)), [shapes.name for shapes in sets])
        panel.set(title=threads_text(threads), xlabel="speed over the fastest peer's")
        panel.set_ylim(len(sets) - 0.5, -0.5)
        panel.minorticks_off()
        panel.grid(color="#e4e4e4")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper right", ncols=3)
    # The same results then give the same file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "samebits"}):
        figure.savefig(path, metadata={"Date": None})
