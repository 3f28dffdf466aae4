"""Writes the pages of docs/reference from the source.

Usage: python3 scripts/references [--check] COMMAND, where COMMAND is a built `samebits`.
With --check, it writes nothing, and fails if a page is out of date.
"""

import argparse
import sys
from pathlib import Path

import c_api
import operators
import python_api

ROOT = Path(__file__).resolve().parents[2]
NOTICE = "<!-- Written by scripts/references. Change the source, and run that again. -->"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    parser.add_argument("command")
    arguments = parser.parse_args()
    pages = {
        "operators.md": operators.page(arguments.command),
        "c.md": c_api.page(ROOT / "include"),
        "python.md": python_api.page(ROOT / "python"),
    }
    for name, paragraphs in pages.items():
        path, text = ROOT / "docs" / "reference" / name, "\n\n".join([NOTICE, *paragraphs]) + "\n"
        if not arguments.check:
            path.write_text(text, encoding="utf-8")
        elif path.read_text(encoding="utf-8") != text:
            sys.exit(f"{path} is out of date: run python3 scripts/references {arguments.command}")


main()
