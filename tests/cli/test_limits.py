"""Input past a limit of docs/limits.md is refused at once, within 64 MB and 2 s of the CPU."""

import json
import resource
import struct

import numpy as np
import pytest
from conftest import BINARY
from models import write_model

GIGABYTE = 1 << 30


def capped():
    resource.setrlimit(resource.RLIMIT_CPU, (2, 2))
    if b"__asan_init" not in BINARY.read_bytes():  # which maps terabytes
        resource.setrlimit(resource.RLIMIT_DATA, (64 << 20, 64 << 20))


def npy(header):
    return b"\x93NUMPY\x02\0" + struct.pack("<I", len(header)) + header


def safetensors(header):
    return struct.pack("<Q", len(header)) + header


def tensor_of(shape):
    entry = {"dtype": "F32", "shape": shape, "data_offsets": [0, 4]}
    return safetensors(json.dumps({"x": entry}).encode())


def npy_of(shape):
    return npy(str({"descr": "<f4", "fortran_order": False, "shape": shape}).encode())


NESTED = b"[" * 1_000_000
CAST, TOKENIZE = ("op", "cast"), ("tokenize", "m", "--prompts")
CASES = {
    "npy header": (CAST, "x.npy", b"\x93NUMPY\x02\0\0\0\0\x20", GIGABYTE, "the limit is"),
    "npy rank": (CAST, "x.npy", npy_of((1,) * 100_000), 0, "limit of 16"),
    "npy elements": (CAST, "x.npy", npy_of((1 << 30, 1 << 30)), 0, "2^56"),
    "header": (CAST, "x.safetensors", struct.pack("<Q", 10**8 + 1) + b"{", GIGABYTE, "limit is"),
    "rank": (CAST, "x.safetensors", tensor_of([1] * 17), 1000, "16"),
    "nesting": (CAST, "x.safetensors", safetensors(b'{"x":' + NESTED), 0, "depth"),
    "config size": (("bench",), "c.json", b"{", GIGABYTE, "16 MiB"),
    "config nesting": (("bench",), "c.json", NESTED, 0, "depth"),
    "results nesting": (("report",), "r.json", NESTED, 0, "depth"),
    "digests": (("check", "--digests"), "d.txt", b"samebits", GIGABYTE, "larger than"),
    "line": (TOKENIZE, "p.jsonl", b"{", (16 << 20) + 1, "longer than"),
    "line nesting": (TOKENIZE, "p.jsonl", NESTED, 0, "depth"),
    "tokenizer": ((*TOKENIZE[:2], "-p"), "m/tokenizer.json", b"{", GIGABYTE, "larger than"),
    "model config": (("generate", "m", "-p"), "m/config.json", NESTED, 0, "depth"),
}


@pytest.mark.parametrize("case", CASES)
def test_a_file_past_a_limit(cli, case):
    cli.needs("cast")
    words, name, start, size, message = CASES[case]
    write_model(cli.directory / "m")
    with open(cli.directory / name, "wb") as file:
        file.write(start)
        file.truncate(max(size, len(start)))
    done = cli.run(*words, name, preexec_fn=capped)
    assert done.returncode == 1 and message in done.stderr + done.stdout, done.stderr


@pytest.mark.parametrize(
    ("spec", "message"), [("a" * 100_000, "511 bytes"), ("abcdefghijklmnopq", "16")]
)
def test_a_spec_past_a_limit(cli, spec, message):
    cli.needs("einsum")
    assert message in cli.fails("einsum", spec, *cli.save(np.ones(1)), preexec_fn=capped)
