"""Output files appear whole or not at all, and the digest is that of their data."""

import json
import os
import resource
import struct
import sys

import numpy as np
import pytest
from interruptions import interrupted
from tensors import assert_same, random, read_safetensors, safetensors_bytes, write_safetensors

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


def test_a_link_to_a_file_that_is_yet_to_be_made_is_written_through(cli):
    (cli.directory / "links").mkdir()
    (cli.directory / "links/y.npy").symlink_to("../target.npy")
    cli.succeeds("op", "cast", "x.npy", "-o", "links/y.npy")
    assert (cli.directory / "links/y.npy").is_symlink()
    assert_same(np.load(cli.directory / "target.npy"), random((100, 100)))


def entries_of(path):
    """The metadata, and each tensor's dtype, shape and bytes. The data must have no gaps."""
    contents = path.read_bytes()
    start = 8 + struct.unpack_from("<Q", contents)[0]
    header, found, end = json.loads(contents[8:start]), {}, start
    metadata = header.pop("__metadata__", None)
    for name, entry in sorted(header.items(), key=lambda item: item[1]["data_offsets"]):
        begin, next_end = (start + offset for offset in entry["data_offsets"])
        assert begin == end and begin % {"F64": 8, "F32": 4}.get(entry["dtype"], 1) == 0
        found[name], end = (entry["dtype"], entry["shape"], contents[begin:next_end]), next_end
    assert end == len(contents)
    return metadata, found


@pytest.mark.parametrize("command", [("op", "cast"), ("einsum", "i->i")])
def test_a_file_of_several_tensors_keeps_them_and_its_metadata(cli, command):
    cli.needs("einsum")
    model, weight = cli.directory / "model.safetensors", random(3)
    header = {
        "__metadata__": {"licence": "é"},
        "wide": {"dtype": "F64", "shape": [1], "data_offsets": [0, 8]},
        "fc.weight": {"dtype": "F32", "shape": [3], "data_offsets": [8, 20]},
        "empty": {"dtype": "F32", "shape": [0, 2], "data_offsets": [20, 20]},
        "unknown": {"dtype": "F8_E4M3", "shape": [5], "data_offsets": [20, 25]},
    }
    model.write_bytes(safetensors_bytes(header, b"12345678" + weight.tobytes() + b"abcde"))
    metadata, tensors = entries_of(model)
    for dtype, code in [("f64", "f8"), ("f16", "f2")]:
        cli.succeeds(*command, "model.safetensors:fc.weight", "--dtype", dtype, "-o", model)
        result = dtype.upper(), [3], weight.astype(code).tobytes()
        assert entries_of(model) == (metadata, tensors | {"output": result})


def test_a_file_of_one_tensor_is_replaced_but_for_its_metadata(cli):
    path = cli.directory / "y.safetensors"
    write_safetensors(path, {"y": random(3)})
    cli.succeeds("op", "cast", path, "-o", path)
    assert entries_of(path) == ({"format": "np"}, {"output": ("F32", [3], random(3).tobytes())})


def test_tensors_that_cannot_be_kept_are_not_written_over(cli):
    folder, entry = cli.directory, {"dtype": "U8", "shape": [4], "data_offsets": [0, 4]}
    write_safetensors(folder / "model.npy", {"a": random(2), "b": random(3)})
    (folder / "cut.safetensors").write_bytes((folder / "model.npy").read_bytes()[:-1])
    (folder / "twice.npy").write_bytes((folder / "x.npy").read_bytes() * 2)
    for name, other in [("overlaps", entry), ("backwards", entry | {"data_offsets": [4, 0]})]:
        contents = safetensors_bytes({"a": entry, "b": other}, b"1234")
        (folder / f"{name}.safetensors").write_bytes(contents)
    for path in set(folder.iterdir()) - {folder / "x.npy"}:
        before = path.read_bytes()
        assert "another file" in cli.fails("op", "cast", "x.npy", "-o", path.name)
        assert path.read_bytes() == before


@pytest.mark.parametrize("first", ["x.npy", "new.npy"])
def test_no_output_is_written_if_another_cannot_be(cli, first):
    cli.needs("topk")
    assert "absent/i.npy" in cli.fails(
        "op", "topk", "x.npy", "k=2", "-o", first, "-o", "absent/i.npy"
    )
    assert_same(np.load(cli.directory / "x.npy"), random((100, 100)))


@pytest.mark.skipif(sys.platform != "linux", reason="it needs LD_PRELOAD")
@pytest.mark.parametrize("first", ["x.npy", "new.npy"])
def test_a_full_disk_at_any_step_leaves_every_output_as_it_was(cli, first):
    cli.needs("topk")
    write_safetensors(cli.directory / "i.safetensors", {"old": random(2)})
    words = "op", "topk", "x.npy", "k=2", "-o", first, "-o", "i.safetensors"
    before = {path: path.read_bytes() for path in cli.directory.iterdir()}
    for done in interrupted(lambda variables: cli.run(*words, environment=variables), "full"):
        if " is now " in done.stderr:  # the disk refused the rename that undoes the first, too
            os.rename(cli.directory / done.stderr.split()[-1], cli.directory / first)
        assert {path: path.read_bytes() for path in cli.directory.iterdir()} == before
    assert set(os.listdir(cli.directory)) == {"x.npy", first, "i.safetensors"}
    assert read_safetensors(cli.directory / "i.safetensors")["output"].shape == (100, 2)


def test_one_output_file_under_two_names_is_refused(cli):
    cli.needs("topk")
    folder = cli.directory
    (folder / "here").symlink_to(".")
    (folder / "to-x.safetensors").symlink_to("x.npy")
    (folder / "to-y.npy").symlink_to("y.npy")
    os.link(folder / "x.npy", folder / "also-x.npy")
    pairs = [("y.npy", name) for name in ("./y.npy", folder / "y.npy", "here/y.npy", "to-y.npy")]
    for first, second in [*pairs, ("x.npy", "to-x.safetensors"), ("x.npy", "also-x.npy")]:
        words = "op", "topk", "x.npy", "k=2", "-o", first, "-o", second
        assert "given twice" in cli.fails(*words, code=2)


@pytest.mark.parametrize("name", ["archive.npy", "archive.safetensors"])
def test_an_archive_of_arrays_is_left_alone_under_any_name(cli, name):
    with open(cli.directory / name, "wb") as file:
        np.savez(file, a=[1], b=[2])
    assert "would be lost" in cli.fails("op", "normal", "shape=2", "seed=1", "-o", name)
    assert np.load(cli.directory / name)["b"] == 2
