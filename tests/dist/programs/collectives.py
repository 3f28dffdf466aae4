"""Every rank makes all the ranks' data from one seed, and so knows what to expect."""

import math
import os
import time

import numpy as np
import samebits
from common import CANCELLING, assert_same, raises, shapes_of, uneven, values
from samebits.dist import Mesh


def reduce_all_ways(mesh, rng):
    for count, dtype in [(0, "f32"), (1, "f64"), (37, "bf16"), (300, "i8"), (70001, "f32")]:
        stack = values(rng, (mesh.size, count), dtype)
        own = samebits.take(stack, np.array(mesh.rank))
        lengths = uneven(rng, count, mesh.size)
        first = sum(lengths[: mesh.rank])
        for name in ("sum", "mean", "prod", "max", "min"):
            expected = getattr(samebits, name)(stack, 0, dtype=dtype)
            assert_same(mesh.all_reduce(own, name), expected, (name, count))
            share = samebits.take(expected, np.arange(first, first + lengths[mesh.rank]))
            assert_same(mesh.reduce_scatter(own, name, lengths=lengths), share, (name, count))
        assert_same(mesh.all_reduce(own, dtype="f64"), samebits.sum(stack, 0, dtype="f64"))
    for count in (4, 9000):
        stack = np.resize(CANCELLING, (count + 1, mesh.size)).T.copy()
        stack[:, 0] = -0.0
        strided = np.zeros((count + 1, 2))[::-1, 1]
        for x in (stack[mesh.rank].copy(), strided):
            x[:] = stack[mesh.rank]
            assert mesh.all_reduce(x, out=x) is x
            assert_same(x, samebits.sum(stack, 0))


def move_all_ways(mesh, rng):
    me, size = mesh.rank, mesh.size
    everyones = values(rng, (size, 3, 23, 2))
    everyones.view("u4")[:, 0, 0, 0] = 0xFFC12345  # a NaN with a payload
    own = everyones[me]
    for axis in (0, 1, -1):
        assert_same(mesh.all_gather(own, axis=axis), np.concatenate(everyones, axis))
        shares = [np.array_split(x, size, axis)[me] for x in everyones]
        assert_same(mesh.all_to_all(own, axis=axis), np.concatenate(shares, axis))
    total = np.array_split(samebits.sum(everyones, 0), size, 1)[me]
    assert_same(mesh.reduce_scatter(own, axis=1), total)

    table = [uneven(rng, 23, size) for _ in range(size)]
    pieces = [np.split(x, np.cumsum(row)[:-1], 1) for x, row in zip(everyones, table, strict=True)]
    received = [row[me] for row in table]
    found = mesh.all_to_all(own, axis=1, sent_lengths=table[me], received_lengths=received)
    assert_same(found, np.concatenate([row[me] for row in pieces], 1))
    in_place = np.zeros_like(own)
    mine = np.split(in_place, np.cumsum(table[0])[:-1], 1)[me]
    mine[:] = pieces[0][me]
    assert_same(mesh.all_gather(mine, axis=1, lengths=table[0], out=in_place), everyones[0])

    for root in {0, size // 2, size - 1}:
        assert_same(mesh.broadcast(own.copy().T, root), everyones[root].T)
    assert_same(mesh.send_receive(own, (me + 1) % size, (me - 1) % size), everyones[me - 1])
    if size > 1 and me == size - 1:
        mesh.send(own[:, ::2], 0)
    elif size > 1 and me == 0:
        assert_same(mesh.receive(np.empty((2, 12, 3), "f4").T, size - 1), everyones[-1][:, ::2])


def formula(size, rank, count):
    """The bytes that docs/distributed.md says a rank sends in an all-reduce of f32."""
    own = len(np.array_split(np.empty(count), size)[rank])
    return 4 * (count * math.log2(size) if count <= 4096 else count - own + (size - 1) * own)


def all_of_them():
    world, rng = Mesh(), np.random.default_rng(0)
    reduce_all_ways(world, rng)
    move_all_ways(world, rng)
    for count in (2, 4096, 4097, 300_000):
        before = world.counters()
        world.all_reduce(np.ones(count, "f4"))
        sent = (world.counters() - before).bytes_sent
        if count > 4096 or world.size.bit_count() == 1:
            assert sent == formula(world.size, world.rank, count), count
    shares = np.ones((world.size, 10), "f4")
    before = world.counters()
    world.all_gather(world.reduce_scatter(shares))
    assert (world.counters() - before).bytes_sent == 2 * 40 * (world.size - 1)
    for shape in shapes_of(world.size)[1:]:
        with Mesh(shape) as mesh:
            ranks = np.arange(mesh.size).reshape(tuple(shape.values()))
            a, b, *rest = mesh.coordinates.values()
            assert ranks[(a, b, *rest)] == mesh.rank
            assert (mesh["a"].all_gather([mesh.rank]) == ranks[(slice(None), b, *rest)]).all()
            assert mesh["b", "a"].shape == {"a": shape["a"], "b": shape["b"]}
            move_all_ways(mesh["b"], rng)
            if not rest and shape["b"].bit_count() == 1:
                own = values(rng, (mesh.size, 99))[mesh.rank]
                assert_same(mesh["a"].all_reduce(mesh["b"].all_reduce(own)), mesh.all_reduce(own))


def on_streams():
    mesh, rng = Mesh(), np.random.default_rng(0)
    stack = values(rng, (mesh.size, 50_000))
    first, second = samebits.Stream(), samebits.Stream()
    with first:
        if mesh.rank:
            mesh.receive(np.empty(1), 0)  # holds the stream until rank 0 is past its calls
        start = time.monotonic()
        total = mesh.all_reduce(samebits.exp(stack[mesh.rank], dtype="f64"))
        with second:
            assert time.monotonic() - start < 5
            for peer in range(1, mesh.size if mesh.rank == 0 else 0):
                mesh.send(np.zeros(1), peer)
            largest = mesh.all_reduce(stack[mesh.rank], "max")
    assert_same(total, samebits.sum(samebits.exp(stack, dtype="f64"), 0))
    assert_same(largest, stack.max(0))

    with raises("indices" if mesh.rank == 1 else "on rank 1: all_reduce was skipped"), first:
        samebits.take(stack, [0, 99 if mesh.rank == 1 else 0])
        mesh.all_reduce(stack)
        mesh.all_gather(stack)
    with raises("cannot capture all_reduce"), samebits.Graph():
        mesh.all_reduce(stack)
    assert mesh.all_reduce(1) == mesh.size


def disagreements():
    mesh = Mesh()
    odd, x = mesh.rank == mesh.size - 1, np.ones(4, "f4")
    last = f"rank {mesh.size - 1}"
    for other in (5, 0, 1_000_000):  # the last takes another algorithm
        with raises(rf"rank 0 is in all_reduce sum of f32\[4\].*{last} .*f32\[{other}\]"):
            mesh.all_reduce(np.ones(other, "f4") if odd else x)
    with raises("f32.*f64"):
        mesh.all_reduce(x.astype("f8") if odd else x)
    with raises("level 3.*level 1"), samebits.settings(level=1 if odd else 3):
        mesh.all_reduce(x)
    arithmetic = "ampere" if odd else "ieee"
    with raises("arithmetic ieee.*arithmetic ampere"), samebits.settings(arithmetic=arithmetic):
        mesh.all_reduce(x)
    with raises("all_gather.*all_reduce"):
        (mesh.all_reduce if odd else mesh.all_gather)(x)
    with raises("disagree on the arguments of broadcast"):
        mesh.broadcast(x, int(odd))
    with raises(f"on {last}: all_reduce: 'product' is none"):
        mesh.all_reduce(x, "product" if odd else "sum")
    with raises("uint64", TypeError if odd else ValueError):
        mesh.all_reduce(x.astype("u8") if odd else x)
    with raises("is complex", (TypeError, ValueError)):
        mesh.all_reduce(x.astype("c8") if odd else x)
    with raises("another length"):
        ones = [1] * mesh.size
        mesh.all_to_all(ones, received_lengths=[1 + odd, *ones[1:]])
    with raises("overlap"):
        mesh.all_reduce(x[:3], out=x[1:])
    if odd or mesh.rank == 0:
        with raises(r"transfer of f32\[4\].*f32\[2\]"):
            mesh.receive(x[:2], 0) if odd else mesh.send(x, mesh.size - 1)
    with raises("mesh a=.*mesh b="):
        Mesh({"b" if odd else "a": -1})
    with raises(f"multiply to 7, but there are {mesh.size}"):
        Mesh({"a": 7})
    with raises("no axis 'tp'"):
        mesh["tp"]
    assert mesh.all_reduce(1) == mesh.size
    mesh.close()
    with raises("closed"):
        mesh.all_reduce(1)


def one_rank_ends(how):
    mesh = Mesh()
    if mesh.rank == 1:
        if how == "killed":
            os.kill(os.getpid(), 9)
        raise SystemExit(0 if how == "quietly" else "the input is missing")
    mesh.all_reduce(1)


def beside_mpi4py():
    from mpi4py import MPI

    world = MPI.COMM_WORLD
    half = Mesh(comm=world.Split(world.rank % 2))
    waiting = world.irecv()  # which takes none of our messages
    assert half.all_reduce(world.rank) == sum(range(world.rank % 2, world.size, 2))
    world.send("mine", world.rank)
    assert waiting.wait() == "mine"


def past_2_to_the_31():
    mesh, count = Mesh(), 2**31 + 5
    x = np.zeros(count, "u1")
    marks = [0, 2**30 - 1, 2**30, 2**31 - 1, 2**31, count - 1]
    x[marks] = mesh.rank + 1
    mesh.all_reduce(x, out=x)
    assert x[marks].tolist() == [3] * 6 and np.count_nonzero(x) == 6
    x[marks] = 7 * mesh.rank
    assert mesh.broadcast(x, 1)[marks].tolist() == [7] * 6
    x[marks] = 9 * (mesh.rank == 0)
    lengths = [count - 1, 1]
    mesh.all_gather(x[-1:] if mesh.rank else x[:-1], lengths=lengths, out=x)
    assert x[marks].tolist() == [9] * 5 + [0]


def one_rank_is_slow():
    mesh = Mesh()
    for _ in range(2):
        x = samebits.exp(np.ones(10_000, "f4"))
        time.sleep(0.5 * (mesh.rank == 1))
        mesh.all_reduce(x)
