"""seeds.py FOLDER: writes the first inputs of each fuzz target, from this project's own samples."""

import io
import json
import struct
import sys
import zipfile
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
sys.path.append(str(ROOT / "tests/cli"))

from models import byte_level_tokenizer  # noqa: E402

HEADER_BYTES, PROGRESS_AT, LIVE_AT = 248, 216, 512


def einsum():
    for spec in ("ij,jk->ik", "...ii", "a...,b...->...ba", "ij, jk, kl", "iij->i", ",->"):
        yield from (spec.encode() + bytes([0, op]) for op in range(5))


def npy():
    for dtype in ("<f4", ">f8", "?", ">c8", "i4,f4"):
        for version in ((1, 0), (2, 0), (3, 0)):
            file = io.BytesIO()
            np.lib.format.write_array(file, np.zeros((2, 3), dtype, order="F"), version)
            yield file.getvalue()


def stored_parts():
    for path in sorted(ROOT.glob("tests/dist/stored/checkpoint-1/save-1/*")):
        data = path.read_bytes()
        yield data, json.loads(data[8 : 8 + struct.unpack_from("<Q", data)[0]])


def safetensors():
    for part in stored_parts():
        yield from part


def checkpoint():
    index = json.loads((ROOT / "tests/dist/stored/checkpoint-1/checkpoint.json").read_text())
    yield [index, *(header for _, header in stored_parts())]


def tokenizer():
    plain = byte_level_tokenizer()
    words = r"(?i:'s|'t)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{Han}|\p{N}{1,3}|\s+(?!\S)|\s+"
    splitters = [
        {"type": "Split", "pattern": {"Regex": words}, "behavior": "Isolated", "invert": False},
        {"type": "Split", "pattern": {"String": "."}, "behavior": "Isolated"},
        {"type": "Digits", "individual_digits": True},
        plain["pre_tokenizer"] | {"add_prefix_space": True},
    ]
    template = {
        "type": "TemplateProcessing",
        "single": [{"SpecialToken": {"id": "s"}}, {"Sequence": {"id": "A"}}],
        "special_tokens": {"s": {"ids": [7]}},
    }
    mask = {"id": 300, "content": "<m>", "lstrip": True, "rstrip": True, "single_word": True}
    merges = [merge.split() for merge in plain["model"]["merges"]]
    rich = plain | {
        "added_tokens": [*plain["added_tokens"], mask | {"normalized": True}],
        "normalizer": {"type": "Sequence", "normalizers": [{"type": "NFKC"}, {"type": "NFD"}]},
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": splitters},
        "post_processor": {"type": "Sequence", "processors": [{"type": "ByteLevel"}, template]},
        "model": plain["model"] | {"merges": merges, "ignore_merges": True, "unk_token": "a"},
    }
    for file in (plain, rich):
        yield [file, "in the <m> e\u0301nd. 1234 \u4f60\ufb01<|end|>  it's\r\n"]


def records(name):
    with zipfile.ZipFile(ROOT / f"tests/cli/stored/{name}-1.zip") as archive:
        for data in (archive.read(one) for one in archive.namelist() if "records/" in one):
            units = struct.unpack_from("<Q", data, PROGRESS_AT)[0] >> 24 & 0x3FFF
            yield data[:HEADER_BYTES] + data[LIVE_AT : LIVE_AT + 8 * units]


def config():
    for path in sorted(ROOT.glob("benchmarks/**/*.json")):
        tests = json.loads(path.read_text())
        yield from tests if isinstance(tests, list) else [tests]


TARGETS = {one.__name__: one for one in (einsum, npy, safetensors, tokenizer, checkpoint, config)}
TARGETS |= {"profile": lambda: records("profile"), "dump": lambda: records("dump")}


def write_seeds(target, folder):
    folder.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(TARGETS[target]()):
        data = seed if isinstance(seed, bytes) else json.dumps(seed).encode()
        (folder / f"seed-{number}").write_bytes(data)


if __name__ == "__main__":
    for name in TARGETS:
        write_seeds(name, Path(sys.argv[1], name))
