"""The C API's page, from the public headers.

A header is read in blocks that blank lines part. A block's opening comment becomes prose, and the
rest is shown as it was written.
"""

import re
from collections.abc import Iterator
from pathlib import Path

from markdown import code, link, prose

FIRST = ("samebits.h", "samebits_llm.h", "samebits_dist.h")
INTRODUCTION = "Every public declaration, by header. [The guide](../c-api.md) shows how they fit."
SCAFFOLDING = re.compile(r"#(ifndef \w+_H\n|ifdef __cplusplus|include|endif$|define SB_API )")


def _blocks(text: str) -> Iterator[str]:
    """A blank line within braces does not end a block."""
    block = ""
    for piece in text.split("\n\n"):
        block = f"{block}\n\n{piece}" if block else piece
        if "__cplusplus" in block or block.count("{") <= block.count("}"):
            yield block.strip()
            block = ""


def _render(block: str) -> Iterator[str]:
    if comment := re.match(r"/\*(.*?)\*/\n?", block, re.DOTALL):
        block = block[comment.end() :]
        text = re.sub(r"\n \* ?", "\n", comment[1])
        if heading := re.fullmatch(r" -+ (.*?) -+ ", text):
            yield f"### {prose(heading[1])}"
        else:
            yield from map(prose, text.split("\n\n"))
    if block and not SCAFFOLDING.match(block):
        yield code("c", block)


def page(folder: Path) -> Iterator[str]:
    names = [*FIRST, *sorted({path.name for path in folder.glob("*.h")} - set(FIRST))]
    yield "# C reference"
    yield INTRODUCTION
    yield ", ".join(map(link, names))
    for name in names:
        yield f"## {name}"
        for block in _blocks((folder / name).read_text(encoding="utf-8")):
            yield from _render(block)
