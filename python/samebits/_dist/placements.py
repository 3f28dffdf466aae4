"""How a tensor lies along each axis of a mesh."""

import ctypes
import dataclasses
from collections.abc import Mapping, Sequence
from typing import TypeAlias

from .._library import c_integer
from . import library as c


@dataclasses.dataclass(frozen=True)
class Shard:
    """New shards start at multiples of `unit`: by default 64 if `dim` is long enough, else 1."""

    dim: int
    unit: int = dataclasses.field(default=0, compare=False, repr=False)


@dataclasses.dataclass(frozen=True)
class Replicate:
    """Each rank has a copy."""


@dataclasses.dataclass(frozen=True)
class Partial:
    """Each rank has some subtrees of a sum that is yet to be finished."""


Placement: TypeAlias = Shard | Replicate | Partial
Placements: TypeAlias = Placement | Sequence[Placement] | Mapping[str, Placement]


def _to_c(placement: Placement) -> c.Placement:
    if isinstance(placement, Shard):
        dim, unit = c_integer("dim", placement.dim, 32), c_integer("unit", placement.unit)
        return c.Placement(c.SHARD, dim, unit)
    if not isinstance(placement, Replicate | Partial):
        raise TypeError(f"expected Shard(dim), Replicate() or Partial(), not {placement!r}")
    return c.Placement(c.PARTIAL if isinstance(placement, Partial) else c.REPLICATE)


def to_c(placements: Placements, axes: Sequence[str]) -> "ctypes.Array[c.Placement]":
    """A mapping leaves the axes that it does not name replicated."""
    if isinstance(placements, Mapping):
        if unknown := placements.keys() - {*axes}:
            raise ValueError(f"the mesh has the axes {list(axes)}, not {sorted(unknown)}")
        placements = [placements.get(axis, Replicate()) for axis in axes]
    listed = placements if isinstance(placements, Sequence) else [placements]
    if len(listed) != len(axes):
        raise ValueError(f"the axes {list(axes)} need a placement each, not {len(listed)} in all")
    return (c.Placement * len(axes))(*map(_to_c, listed))


def from_c(placement: c.Placement) -> Placement:
    if placement.kind == c.SHARD:
        return Shard(placement.dim)
    return Partial() if placement.kind == c.PARTIAL else Replicate()
