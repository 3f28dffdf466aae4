"""The little Markdown that the pages need."""

import re
from collections.abc import Iterable


def prose(text: str) -> str:
    """Escapes what would be read as markup, outside backticks."""
    parts = " ".join(text.split()).split("`")
    parts[::2] = [re.sub(r"([*<|]|\](?=\()|\b_|_\b)", r"\\\1", part) for part in parts[::2]]
    return "`".join(parts)


def code(language: str, text: str) -> str:
    return f"```{language}\n{text}\n```"


def table(head: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    head = list(head)
    lines = [f"| {' | '.join(row)} |" for row in (head, *rows)]
    return "\n".join([lines[0], "|---" * len(head) + "|", *lines[1:]])


def link(heading: str) -> str:
    return f"[`{heading}`](#{heading.lower().replace('.', '')})"
