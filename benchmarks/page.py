"""Measures, and rewrites the figures of docs/performance.md and the README.

Start it as `benchmarks/run --page [NAME...]`. With names it measures only those, and takes the
rest from build/performance. The name `none` measures nothing.
"""

import argparse
import sys
import time
from collections.abc import Callable

import page_chart
import page_operators
import page_systems
from page_headline import headline
from page_markdown import filled
from page_results import (
    IN_AVX2_TOO,
    OPERATORS,
    OTHERS,
    ROOT,
    PageError,
    Run,
    avx2_choices,
    measure_python,
)

RUNS = [Run(config) for config in ("hardware", *OPERATORS, *OTHERS)]
RUNS += [Run(config, in_avx2=True) for config in IN_AVX2_TOO]
MEASURES = {run.name: run.measure for run in RUNS} | {"python": measure_python}
REGIONS: dict[str, Callable[[], str]] = {
    region.__name__: region
    for region in (
        headline,
        page_operators.setting,
        page_operators.sets,
        page_operators.large_products,
        page_operators.every_shape,
        page_operators.scaling,
        page_operators.invariance,
        page_systems.language_models,
        page_systems.pytorch,
        page_systems.training,
        page_systems.collectives,
        page_systems.tensor_parallel,
        page_systems.profiler,
        page_systems.exports,
    )
}


def measure(names: list[str]) -> None:
    for name, work in MEASURES.items():
        if name in names and (not name.endswith("-avx2") or True in avx2_choices()):
            start = time.monotonic()
            work()
            print(f"=== {name} took {time.monotonic() - start:.0f} s", flush=True)


def rewrite() -> None:
    """Nothing is written unless every region can be."""
    pages = {
        ROOT / name: filled(ROOT / name, REGIONS) for name in ("docs/performance.md", "README.md")
    }
    page_chart.draw(ROOT / "docs" / "performance.svg")
    for path, text in pages.items():
        path.write_text(text, encoding="utf-8")
    print("Rewrote docs/performance.md, docs/performance.svg and README.md.")


def main() -> None:
    parser = argparse.ArgumentParser(prog="benchmarks/run --page", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(MEASURES))
    names = parser.parse_args().names or list(MEASURES)
    if unknown := {*names} - {*MEASURES, "none"}:
        parser.error(f"{', '.join(sorted(unknown))} is not among {', '.join(MEASURES)}")
    try:
        measure(names)
        rewrite()
    except PageError as error:
        sys.exit(f"benchmarks/run: {error}")


if __name__ == "__main__":
    main()
