"""Collectives and sharded tensors that give the same bits on any number of ranks.

Start the program with mpirun. Every rank of a mesh makes the same calls on it, in the same order.
The operators, such as `samebits.einsum`, take sharded tensors as they take arrays.
"""

from ._dist.checkpoint import Checkpoint, save
from ._dist.mesh import Counters, Mesh, unavailable
from ._dist.placements import Partial, Placement, Replicate, Shard
from ._dist.sharded import ShardedTensor, distribute, from_local

__all__ = [
    "Checkpoint",
    "Counters",
    "Mesh",
    "Partial",
    "Placement",
    "Replicate",
    "Shard",
    "ShardedTensor",
    "distribute",
    "from_local",
    "save",
    "unavailable",
]
