"""Sharded operators equal one process, and checkpoints outlive their mesh and a crash."""

import json
import shutil

import numpy as np
import pytest
from conftest import HERE, RANK_COUNTS
from tensors import read_safetensors


@pytest.mark.parametrize("count", RANK_COUNTS)
def test_operators_equal_one_process(on_ranks, count):
    on_ranks(count, "operators.all_of_them", count)


def test_a_tensor_cores_chain_is_never_split(on_ranks):
    on_ranks(4, "operators.on_tensor_cores")


def test_mistakes_fail_on_every_rank(on_ranks):
    on_ranks(3, "operators.mistakes")


def test_replicas_that_differ_fail_on_every_rank(on_ranks):
    on_ranks(4, "readiness.replicas")


def test_a_checkpoint_loads_on_another_mesh(on_ranks, tmp_path):
    on_ranks(4, "checkpoints.saves", "runs/a", 1)
    on_ranks(3, "checkpoints.loads", "runs/a", 1)
    parts = sorted((tmp_path / "runs/a/save-1").iterdir())
    rows = [len(read_safetensors(part)["w"]) for part in parts]
    assert len(rows) == 4 and sum(rows) == 70


@pytest.mark.parametrize("dying", ["killed", "full"])
def test_a_failed_save_leaves_the_previous_one(on_ranks, tmp_path, dying):
    on_ranks(2, "checkpoints.saves", "a", 1)
    (tmp_path / "a/save-1/notes.txt").write_text("mine")
    on_ranks(3, "checkpoints.saves", "a", 2, dying, code=None if dying == "killed" else 0)
    on_ranks(1, "checkpoints.loads", "a", 1)
    on_ranks(1, "checkpoints.saves", "a", 3)
    on_ranks(2, "checkpoints.loads", "a", 3)
    files = {str(path.relative_to(tmp_path / "a")) for path in tmp_path.rglob("*.*")}
    assert files == {"checkpoint.json", "save-1/notes.txt", "save-3/part-0.safetensors"}


@pytest.fixture
def stored(tmp_path):
    """Version 1, as two ranks saved it."""
    return shutil.copytree(HERE / "stored/checkpoint-1", tmp_path / "stored")


def test_version_1_opens_without_mpi(stored):
    checkpoint = pytest.importorskip("samebits.dist").Checkpoint(stored)
    expected = np.arange(15, dtype="f4").reshape(3, 5)
    assert checkpoint.metadata == {"step": 7} and checkpoint.dtypes == {"w": "f32", "n": "i64"}
    assert (checkpoint.read("w") == expected).all() and checkpoint.read("n") == 42
    part = checkpoint.read("w", offsets=(1, 2), out=np.empty((2, 2)))
    assert (part == expected[1:, 2:4]).all()
    with pytest.raises(ValueError, match="does not lie within"):
        checkpoint.read("w", offsets=(2, 2), out=part)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda index: index.update(version=2), "version 2"),
        (lambda index: index.update(format="other"), "not the index"),
        (lambda index: index["tensors"]["w"]["pieces"].pop(), "do not add up"),
        (lambda index: index["tensors"]["w"]["pieces"][1].update(offsets=[0, 4]), "not lie within"),
        (lambda index: index["tensors"]["w"]["pieces"][0].update(writer=1), "another piece"),
        (lambda index: index.update(save=9), "save-9/part-0"),
    ],
)
def test_a_damaged_checkpoint_is_refused(stored, damage, message):
    index = json.loads((stored / "checkpoint.json").read_text())
    damage(index)
    (stored / "checkpoint.json").write_text(json.dumps(index))
    with pytest.raises((ValueError, OSError), match=message):
        pytest.importorskip("samebits.dist").Checkpoint(stored).read("w")


def test_a_foreign_index_is_not_replaced(on_ranks, tmp_path):
    (tmp_path / "checkpoint.json").write_text("{}")
    assert "nothing is saved" in on_ranks(2, "checkpoints.saves", ".", 1, code=None).stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["{}"]
