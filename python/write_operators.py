"""write_operators.py COMMAND OUTPUT: a typed function for each operator in the command's table."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

HEAD = '''"""The operators. The build writes this file from their table."""

from collections.abc import Sequence
from typing import Any

from ._calls import optional
from ._native import apply
from ._tensor import Operand
'''

TYPES = {"int": "int", "ints": "int | Sequence[int]", "text": "str", "scalar": "float"}
# These may also be given by position, as in NumPy.
POSITIONAL = ("axis", "axes")


def parameter(attribute: dict[str, Any]) -> str:
    name = attribute["name"]
    kind = "Sequence[int | Sequence[int]]" if name == "path" else TYPES[attribute["kind"]]
    return f"{name}: {kind}" if attribute["required"] else f"{name}: {kind} | None = None"


def read_inputs(operator: dict[str, Any]) -> tuple[list[str], str]:
    """The parameters, and the expression for the tuple of inputs."""
    text = operator["inputs"]
    if text.endswith(", ..."):
        return ["*operands: Operand"], "operands"
    if text.endswith("..."):
        return ["arrays: Sequence[Operand]"], "tuple(arrays)"
    names = re.findall(r"\w+", text) if operator["max_inputs"] else []
    required, rest = names[: operator["min_inputs"]], names[operator["min_inputs"] :]
    terms = [f"{name}," for name in required]
    if rest:
        keywords = ", ".join(f"{name}={name}" for name in rest)
        terms.append(f"*optional({operator['name']!r}, {keywords})")
    parameters = [f"{name}: Operand" for name in required]
    return parameters + [f"{name}: Operand | None = None" for name in rest], f"({' '.join(terms)})"


def documentation(operator: dict[str, Any]) -> str:
    lines = [operator["summary"], ""]
    for attribute in operator["attributes"]:
        usual = "" if attribute["default"] is None else f" (default {attribute['default']:g})"
        lines.append(f"{attribute['name']}: {attribute['summary']}{usual}")
    return "\n".join([*lines, "dtype: of the result", "out: where to write the result"])


def function(operator: dict[str, Any]) -> str:
    inputs, operands = read_inputs(operator)
    attributes = operator["attributes"]
    is_fixed = operator["min_inputs"] == operator["max_inputs"] or "arrays" in inputs[0]
    first = [one for one in attributes if one["name"] == "spec"]
    positional = [
        one
        for one in attributes
        if is_fixed and one not in first and (one["required"] or one["name"] in POSITIONAL)
    ]
    positional.sort(key=lambda one: not one["required"])
    parameters = [
        *map(parameter, first),
        *inputs,
        *map(parameter, positional),
        *([] if operands == "operands" else ["*"]),
        *(parameter(one) for one in attributes if one not in first + positional),
        "dtype: Any = None",
        "out: Any = None",
    ]
    keywords = "".join(f", {one['name']}={one['name']}" for one in attributes)
    return (
        f"def {operator['name']}({', '.join(parameters)}) -> Any:\n"
        f"    {documentation(operator)!r}\n"
        f"    return apply({operator['name']!r}, {operands}, out, dtype{keywords})\n"
    )


def main(command: str, output: str) -> None:
    without_plugins = os.environ | {"SAMEBITS_OP_PATH": ""}
    table = json.loads(subprocess.check_output([command, "ops", "--json"], env=without_plugins))
    names = f"__all__ = {[operator['name'] for operator in table]}\n"
    Path(output).write_text("\n\n".join([HEAD, names, *map(function, table)]))


if __name__ == "__main__":
    main(*sys.argv[1:])
