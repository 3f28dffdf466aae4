"""Writes docs/refused.md from what the mode does, given the output of the whole f32 sweep.

Usage: opinfo_sweep.py compare float32 1000 | refusals.py
"""

import json
import re
import sys
import textwrap
from pathlib import Path

import torch
from samebits._mode import overrides

PAGE = Path(__file__).resolve().parents[2] / "docs/refused.md"
# The kernels of one back end or layout, which PyTorch's functions do not reach under the mode.
_BACK_ENDS = re.compile(
    "^_|cudnn|miopen|mkldnn|mps|fbgemm|^quantized_|sparse|overrideable|^slow_conv|^sym_"
)


def refused(found):
    """The reason for each operator with a refused sample, and for each with a refused gradient."""
    forward, backward = {}, {}
    for case, message in found["refused"].items():
        name, _, form = case.partition(" (")
        reason = message.partition("under the samebits mode: ")[2]
        (backward if form == "gradient)" else forward).setdefault(name, reason)
    return forward, backward


def coverage(found):
    """How many operators run, and of how many: forward, and then backward."""
    totals = found["operators"], found["differentiable"]
    return [(n - len(names), n) for names, n in zip(refused(found), totals, strict=True)]


def without_kernels():
    names = (
        name for name, key in overrides.trapped() if key == "CPU" and name.startswith("aten::")
    )
    stems = sorted(stem for stem in {*map(overrides._stem, names)} if not _BACK_ENDS.search(stem))
    return textwrap.fill(", ".join(f"`{stem}`" for stem in stems), 160) + "."


def page(found):
    forward, backward = refused(found)
    shares = [f"{ran} of {count} ({ran / count:.1%})" for ran, count in coverage(found)]
    rows = [f"| `{name}` | {reason} |" for name, reason in sorted(forward.items())]
    rows += [
        f"| the gradient of `{name}` | {reason} |"
        for name, reason in sorted(backward.items())
        if name not in forward
    ]
    table = "\n".join(rows)
    version = torch.__version__.partition("+")[0]
    return f"""# What the PyTorch mode refuses

[A test](testing.md#pytorchs-samples) holds this page to what the mode does with PyTorch {version}.
[The mode's page](pytorch.md#operators) says what a refusal does.

## PyTorch's samples

Of PyTorch's OpInfo operators in f32, **{shares[0]} run forward, and {shares[1]} backward.**
An operator counts only if every one of its samples runs: plain, in place and with `out=`.
These have a sample that is refused:

| operator | why |
|---|---|
{table}

## Operators with no kernel

These operators of ATen have a form that is refused on floats. The list leaves out private names,
and the kernels of one back end or layout, such as cuDNN's or the sparse ones.

{without_kernels()}
"""


if __name__ == "__main__":
    PAGE.write_text(page(json.load(sys.stdin)))
