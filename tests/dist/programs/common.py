import contextlib
import re

import numpy as np
import samebits
from samebits._tensor import layout_of
from samebits.dist import Replicate, Shard

CANCELLING = np.array([1e16, 1, -1e16, 1])


def values(rng, shape, dtype="f32"):
    """Of many magnitudes, so that another order of a sum gives other bits."""
    found = rng.standard_normal(shape) * 10.0 ** rng.integers(-2, 3, shape)
    return samebits.cast(np.asarray(found), dtype=dtype)


def assert_same(found, expected, case=None):
    def facts(x):
        return tuple(x.shape), layout_of(x).dtype, samebits.digest(x)

    assert facts(found) == facts(expected), (case, np.asarray(found), np.asarray(expected))


@contextlib.contextmanager
def raises(pattern, kind=ValueError):
    try:
        yield
    except kind as error:
        assert re.search(pattern, str(error)), error
    else:
        raise AssertionError(f"nothing was raised, for {pattern}")


def shapes_of(size):
    """One axis of all the ranks, and any ways to make two or three of them."""
    more = {4: [(2, 2)], 8: [(2, 4), (2, 2, 2)], 3: [(1, 3)]}.get(size, [])
    return [dict(zip("abc", lengths, strict=False)) for lengths in [(size,), *more]]


def uneven(rng, length, parts):
    """Lengths that add up, with empty ones likely."""
    cuts = np.sort(rng.choice([0, length, *rng.integers(0, length + 1, 2 * parts)], parts - 1))
    return np.diff([0, *cuts, length]).astype(int).tolist()


def any_placements(rng, mesh, rank):
    dims = rng.integers(-1, rank, len(mesh.shape)) if rank else [-1] * len(mesh.shape)
    return [Replicate() if dim < 0 else Shard(int(dim)) for dim in dims]


def spread(rng, mesh, x, placements):
    """In our own shards, or as a view of uneven ones."""
    if rng.random() < 0.5 or isinstance(x, samebits.Tensor):
        return samebits.dist.distribute(x, mesh, placements)
    index = []
    for dim, length in enumerate(x.shape):
        axes = tuple(a for a, p in zip(mesh.shape, placements, strict=True) if p == Shard(dim))
        lengths = uneven(rng, length, mesh[axes].size) if axes else [length]
        at = mesh[axes].rank if axes else 0
        index.append(slice(sum(lengths[:at]), sum(lengths[: at + 1])))
    return samebits.dist.from_local(x[(*index, ...)], mesh, placements)
