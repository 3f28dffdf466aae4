"""Holds whole models, the PyTorch mode and training to their recorded digests.

`python pins.py PART` records the cases of PART.py that are new, or that the present numerics
version changes. It appends "VERSION DIGEST NAME" to PART.txt, and never rewrites a line.
"""

import importlib
import sys
import zlib
from pathlib import Path

import numpy as np
import samebits

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent / "cli"))


def numbers(name, *shape):
    """From -1 to 1. They come from our own generator, which no other library's release can move."""
    seed = zlib.crc32(name.encode())
    return samebits.uniform(shape=shape, seed=seed, low=-1, high=1)


def digest_of(*parts):
    return samebits.digest(np.frombuffer(repr(parts).encode(), np.uint8))


def recorded(part):
    """For each case, the numerics version that last changed it, and its digest."""
    lines = (line.split(" ", 2) for line in (HERE / f"{part}.txt").read_text().splitlines())
    return {name: (int(version), digest) for version, digest, name in lines}


def assert_pinned(part):
    wanted = {name: digest for name, (_, digest) in recorded(part).items()}
    assert dict(importlib.import_module(part).digests()) == wanted


def record(part):
    known, version = recorded(part), samebits.numerics_version
    with (HERE / f"{part}.txt").open("a") as file:
        for name, digest in importlib.import_module(part).digests():
            since, before = known.get(name, (0, None))
            if digest != before and since == version:
                sys.exit(f"'{name}' has changed within numerics version {version}")
            if digest != before:
                print(version, digest, name, file=file)


if __name__ == "__main__":
    record(sys.argv[1])
