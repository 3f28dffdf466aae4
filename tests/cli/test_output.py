"""Output files appear whole or not at all, and the digest is that of their data."""

import os
import resource

import numpy as np
import pytest
from tensors import assert_same, random

# xxhash.xxh3_128_hexdigest of that many counting int32s: XXH3 treats these lengths differently.
KNOWN_DIGESTS = {
    0: "99aa06d3014798d86001c324468d497f",
    1: "2a33816ed7e0c373dbe563c737220b65",
    3: "583ee361663f563f83e77f585e9f1e52",
    25: "7dfded79fd5f0fbc94cce43cc4e02207",
    60: "a67a965985000dc571eadd43b08f0113",
    100000: "2a4855b8ab78ced8c5ab29daef4763af",
}


@pytest.fixture
def cli(cli):
    cli.needs("cast")
    np.save(cli.directory / "x.npy", random((100, 100)))
    return cli


@pytest.mark.parametrize("count", KNOWN_DIGESTS)
def test_result_line_has_the_xxh3_digest(cli, count):
    printed = cli.succeeds("op", "cast", *cli.save(np.arange(count, dtype=">i4")))
    assert printed == f"shape [{count}]  dtype i32  digest {KNOWN_DIGESTS[count]}\n"
    assert sorted(os.listdir(cli.directory)) == ["input0.npy", "x.npy"]


def test_output_may_be_the_input(cli):
    cli.succeeds("op", "cast", "x.npy", "--dtype", "f64", "-o", "x.npy")
    assert_same(np.load(cli.directory / "x.npy"), random((100, 100)).astype(np.float64))
    assert os.listdir(cli.directory) == ["x.npy"]


@pytest.mark.parametrize("output", ["old.npy", "old.safetensors"])
def test_old_file_survives_a_write_that_fails_part_way(cli, output):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    (cli.directory / output).write_bytes(b"old")
    message = cli.fails("op", "cast", "x.npy", "-o", output, preexec_fn=limit_file_size)
    assert f"cannot write {output}" in message
    assert (cli.directory / output).read_bytes() == b"old"


def test_unwritable_paths_are_named(cli):
    (cli.directory / "folder.npy").mkdir()
    os.mkfifo(cli.directory / "pipe.npy")
    assert "nowhere/y.npy: No such" in cli.fails("op", "cast", "x.npy", "-o", "nowhere/y.npy")
    assert "a directory" in cli.fails("op", "cast", "x.npy", "-o", "folder.npy")
    assert "not a regular file" in cli.fails("op", "cast", "x.npy", "-o", "pipe.npy")


def test_the_longest_file_name_can_be_written(cli):
    name = "y" * 251 + ".npy"
    cli.succeeds("op", "cast", "x.npy", "-o", name)
    assert_same(np.load(cli.directory / name), random((100, 100)))


def test_permissions_follow_the_umask_or_the_old_file(cli):
    output = cli.directory / "y.npy"
    cli.succeeds("op", "cast", "x.npy", "-o", output, umask=0o027)
    assert output.stat().st_mode & 0o777 == 0o640
    output.chmod(0o664)
    cli.succeeds("op", "cast", "x.npy", "-o", output, umask=0o077)
    assert output.stat().st_mode & 0o777 == 0o664


def test_a_link_is_written_through(cli):
    (cli.directory / "target.npy").write_bytes(b"old")
    (cli.directory / "link.npy").symlink_to("target.npy")
    cli.succeeds("op", "cast", "x.npy", "-o", "link.npy")
    assert (cli.directory / "link.npy").is_symlink()
    assert_same(np.load(cli.directory / "target.npy"), random((100, 100)))


def test_a_result_that_cannot_be_printed_is_a_failure(cli):
    with open(cli.directory / "x.npy", "rb") as read_only:
        assert "standard output" in cli.fails("op", "cast", "x.npy", stdout=read_only)
