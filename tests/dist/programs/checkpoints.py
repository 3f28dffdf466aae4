import os
import resource
import signal

import numpy as np
import samebits
from common import any_placements, assert_same, raises, shapes_of, spread, values
from samebits.dist import Checkpoint, Mesh, Shard, distribute, save


def contents(version):
    rng = np.random.default_rng(int(version))
    shapes = {"w": ((70, 130), "f32"), "é/half": ((3, 5, 7), "bf16"), "odd": ((9,), "i8")}
    shapes |= {"step": ((), "i64"), "none": ((0, 4), "f64")}
    return {name: values(rng, *kind) for name, kind in shapes.items()}


def saves(folder, version, dying=None):
    mesh, rng = Mesh(shapes_of(Mesh().size)[-1]), np.random.default_rng(7)
    tensors = {
        name: spread(rng, mesh, x, any_placements(rng, mesh, len(x.shape)))
        for name, x in contents(version).items()
    }
    tensors["w"] = distribute(contents(version)["w"], mesh, [Shard(0)] * len(mesh.shape))
    tensors["partial"] = samebits.sum(tensors["w"], 0)
    if dying and mesh.rank == 1:  # in the middle of its file
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL if dying == "killed" else signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
    if dying == "full":
        with raises("on rank 1: cannot write", OSError):
            save(folder, tensors)
    else:
        save(folder, tensors, {"version": version})
        assert os.path.exists(f"{folder}/checkpoint.json")


def loads(folder, version):
    checkpoint, rng = Checkpoint(folder), np.random.default_rng(0)
    expected = contents(version)
    expected["partial"] = samebits.sum(expected["w"], 0)
    assert checkpoint.metadata == {"version": version} and {*checkpoint.shapes} == {*expected}
    for mesh in map(Mesh, shapes_of(Mesh().size)):
        for name, x in expected.items():
            placements = any_placements(rng, mesh, len(x.shape))
            assert_same(checkpoint.load(name, mesh, placements).gather(), x, name)
        with raises("no tensor 'steps'.*step"):
            checkpoint.load("steps", mesh, {})
