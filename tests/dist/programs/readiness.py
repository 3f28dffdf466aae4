"""Values that differ where they should be copies, or that are not ready yet."""

import numpy as np
import samebits
from common import raises
from samebits.dist import Mesh, Partial, Replicate, Shard, distribute, from_local


def replicas():
    mesh = Mesh({"a": 2, "b": 2})
    x = np.ones((4, 3), "f4")
    own = x + (mesh.rank == 3)
    for make in (distribute, from_local):
        with raises("disagree.*digest is.*rank 3"):
            make(own, mesh, [Replicate(), Replicate()])
        with raises("ranks 2 and 3 disagree on the values"):
            make(own, mesh, [Shard(0), Replicate()])
    with raises("ranks 1 and 3 disagree on the values"):
        from_local(own, mesh, [Replicate(), Partial()])
    rows = distribute(own, mesh, [Shard(0), Replicate()], root=3)
    with raises("disagree.*digest is"):
        samebits.add(rows, own)
    with raises("cannot be viewed"):
        from_local(x.astype(">f4"), mesh, [Shard(0), Shard(1)])
    assert samebits.sum(samebits.add(rows, x)).gather() == 36


def queued():
    mesh, big = Mesh(), np.ones((600, 600), "f4")
    peer = 1 - mesh.rank
    with samebits.Stream():
        samebits.matmul(big, big)
        two = samebits.add(1.0, [1.0], out=np.zeros(1, "f4"))
        swapped = mesh.all_reduce(two.view(">f4"), "max")
        listed = mesh.all_reduce([two, two])
    assert swapped == np.float32([2]).view(">f4") and listed.tolist() == [[4], [4]]
    # The columns interleave but share nothing. To wait for the send would be to hang.
    halo = np.full((50_000, 2), mesh.rank, "f4")
    with samebits.Stream():
        mesh.send(halo[:, 0], peer)
        with samebits.Stream():
            mesh.receive(halo[:, 1], peer)
    assert (halo == [mesh.rank, peer]).all()
