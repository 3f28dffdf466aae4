"""The operators' page, from the table that `samebits ops` prints."""

import json
import os
import subprocess
from collections.abc import Iterator
from typing import Any

from markdown import link, prose, table

INTRODUCTION = """\
Each operator has one name everywhere: `samebits.NAME(...)` in [Python](../python.md#operators), \
`sb_call("NAME", ...)` in [C](../c-api.md), and `samebits op NAME` on the \
[command line](../cli.md). An input in brackets is optional. \
[Numerics](../numerics.md) defines each result to the bit."""


def _default(attribute: dict[str, Any]) -> str:
    if attribute["required"]:
        return "required"
    return "" if attribute["default"] is None else f"{attribute['default']:g}"


def _section(operator: dict[str, Any]) -> Iterator[str]:
    inputs = f"`{operator['inputs']}`" if operator["max_inputs"] else "none"
    devices = "the CPU only" if operator["devices"] == ["cpu"] else "the CPU and GPUs"
    summary = prose(operator["summary"])
    yield f"## {operator['name']}"
    yield summary
    yield (
        f"Inputs: {inputs}. Outputs: {operator['outputs']}. "
        f"Dtypes: {', '.join(operator['dtypes'])}. It runs on {devices}."
    )
    if attributes := operator["attributes"]:
        yield table(
            ("attribute", "kind", "default", "meaning"),
            (
                (f"`{one['name']}`", one["kind"], _default(one), prose(one["summary"]))
                for one in attributes
            ),
        )


def page(command: str) -> Iterator[str]:
    without_plugins = os.environ | {"SAMEBITS_OP_PATH": ""}
    operators = json.loads(subprocess.check_output([command, "ops", "--json"], env=without_plugins))
    yield "# Operator reference"
    yield INTRODUCTION
    yield ", ".join(link(operator["name"]) for operator in operators)
    for operator in operators:
        yield from _section(operator)
