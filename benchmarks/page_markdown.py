"""Writes tables, and puts them between a page's markers."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from page_results import Record

REGION = re.compile(r"(<!-- measured: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (heads, *rows)]
    return "\n".join([lines[0], "|---" * len(heads) + "|", *lines[1:]])


def number(value: float, is_met: bool = True) -> str:
    text = f"{value:.2f}" if value < 10 else f"{value:.0f}"
    return text if is_met else f"**{text}**"


def threads_text(threads: int) -> str:
    return f"{threads} thread{'s' * (threads > 1)}"


def target_text(target: Record) -> str:
    if "geomean" not in target:
        return f"{target['floor']:g} each"
    floor = f"; none under {target['floor']:g}" if "floor" in target else ""
    return f"{target['geomean']:g}{floor}"


def filled(page: Path, regions: Mapping[str, Callable[[], str]]) -> str:
    """The page's text, with each marked region written anew."""
    text = page.read_text(encoding="utf-8")
    return REGION.sub(lambda found: f"{found[1]}\n{regions[found[2]]()}\n\n{found[3]}", text)
