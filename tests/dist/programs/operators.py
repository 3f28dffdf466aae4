"""Sharded tensors and operators against one process, in seeded random layouts."""

import itertools

import numpy as np
import samebits
from common import CANCELLING, any_placements, assert_same, raises, shapes_of, spread, values
from samebits.dist import Mesh, Partial, Replicate, Shard, distribute, from_local


def meshes():
    return [Mesh(shape) for shape in shapes_of(Mesh().size)]


def check_local(t, x):
    if Partial() not in t.placements:
        index = (slice(at, at + n) for at, n in zip(t.offsets, t.local.shape, strict=True))
        assert_same(t.local, x[(*index, ...)])


def layouts(mesh, rng):
    for shape in [(), (0, 3), (2, 1), (7, 130, 3)]:
        x = values(rng, shape)
        x.reshape(-1).view("u4")[:2] = [0x80000000, 0xFFC12345][: x.size]
        kinds = [Replicate(), Partial(), *map(Shard, range(len(shape)))]
        every = list(itertools.product(kinds, repeat=len(mesh.shape)))
        for _ in range(8):
            start, end = (every[at] for at in rng.integers(len(every), size=2))
            root = int(rng.integers(mesh.size))
            t = distribute(x if mesh.rank == root else None, mesh, start, root=root)
            moved = t.redistribute(end)
            assert (t.placements, moved.placements) == (start, end)
            check_local(t, x)
            check_local(moved, x)
            assert_same(moved.gather(), x)
            found = spread(rng, mesh, x, any_placements(rng, mesh, x.ndim)).gather(root)
            assert (
                found is None if mesh.rank != root else samebits.digest(found) == samebits.digest(x)
            )
    for shape in [(), (5,), (60, 70)]:
        stack = np.moveaxis(np.resize(CANCELLING, (*shape, mesh.size)), -1, 0)
        t = from_local(stack[mesh.rank, ...], mesh, [Partial()] * len(mesh.shape))
        summed = t.redistribute(any_placements(rng, mesh, len(shape)))
        assert_same(summed.gather(), samebits.sum(stack, 0))


def random_einsum(rng, kinds=("f32", "f32", "bf16", "f64", "i32")):
    lengths = dict(zip("abcde", rng.permutation([2, 3, 5, 67, 150]), strict=True))
    terms = [
        "".join(rng.choice(list(lengths), rng.integers(1, 4))) for _ in range(rng.integers(1, 4))
    ]
    used = sorted({*"".join(terms)})
    result = "".join(rng.permutation(used)[: rng.integers(0, 3)])
    shapes = []
    for term in terms:
        own = {label: 1 if rng.random() < 0.1 else lengths[label] for label in term}
        shapes.append([own[label] for label in term])
    if max(map(np.prod, shapes)) > 10**5 or np.prod([lengths[x] for x in used]) > 10**5:
        return random_einsum(rng, kinds)
    dtypes = [str(rng.choice(kinds)) for _ in terms]
    inputs = [values(rng, shape, dtype) for shape, dtype in zip(shapes, dtypes, strict=True)]
    return (
        "einsum",
        inputs,
        {"spec": f"{','.join(terms)}->{result}", "alpha": int(rng.integers(1, 4))},
    )


def cases(rng):
    def v(*shape, dtype="f32"):
        return values(rng, shape, dtype)

    ties = rng.integers(-1, 2, (6, 70, 3)) * 0.0 + rng.integers(0, 2, (6, 70, 3)) * -1.0
    ties[1, [9, 50], 1] = np.nan
    table = v(70, 9)
    table[::2] = -0.0
    for _ in range(40):
        yield random_einsum(rng)
    yield (
        "einsum",
        [v(9, 200), v(200, 5), v(5, 130)],
        {"spec": "ab,bc,cd", "path": [(1, 2), (0, 1)]},
    )
    yield "einsum", [v(3, 0), v(0, 4)], {"spec": "ab,bc"}
    yield "matmul", [v(2, 1, 5, 700), v(3, 700, 4)], {"dtype": "bf16"}
    yield "matmul", [np.resize(CANCELLING, 1001), np.ones(1001)], {}
    yield "linear", [v(2, 3, 333, dtype="bf16"), v(7, 333, dtype="bf16"), v(7)], {}
    yield (
        "contract",
        [v(4, 300), v(5, 300), v(4, 1)],
        {"spec": "mk,nk->mn", "alpha": 3, "beta": 0.1},
    )
    yield "contract", [v(300), v(300), np.array(np.nan)], {"spec": "k,k", "beta": 0}
    for name in ("sum", "mean", "prod", "max", "min"):
        yield name, [v(5, 131, 3)], {"axis": (0, 1)}
        yield name, [v(5, 131, 3, dtype="bf16")], {"axis": -2, "keepdims": 1}
        yield name, [v(9, 11, dtype="i16")], {}
        yield name, [np.resize(CANCELLING, 1003)], {}
    yield "mean", [v(0, 3)], {"axis": 0}
    for name in ("argmax", "argmin"):
        yield name, [ties], {"axis": 1}
        yield name, [ties], {"axis": (0, 1), "keepdims": 1}
        yield name, [v(7, 9, dtype="i8")], {}
    for name in ("softmax", "log_softmax"):
        yield name, [v(6, 200)], {}
        yield name, [v(4, 3, 19, dtype="bf16")], {"axis": (0, 2)}
    yield "rms_norm", [v(5, 200), v(200)], {"eps": 0.25}
    yield "rms_norm", [v(200, dtype="f16")], {}
    needs_rescaling = np.array([[1], [1e30], [0], [1]], "f4") * v(4, 70) + np.float32(1.23)
    yield "layer_norm", [needs_rescaling], {}
    yield "rms_norm", [needs_rescaling], {}
    yield "layer_norm", [v(3, 4, 70, dtype="bf16"), v(4, 70), v(70)], {"axis": (1, 2)}
    yield "embedding", [rng.integers(0, 70, (3, 5)), table], {}
    yield "add", [v(5, 1, 70), v(6, 70)], {"alpha": 0.3}
    yield "mul", [v(9, 70, dtype="bf16"), 0.1], {}
    yield "where", [v(9, 70) > 0, v(70), v(9, 1)], {}
    yield "gelu", [v(9, 70)], {}
    yield "permute", [v(9, 70, 2)], {}
    for kv_heads in (9, 3, 1):
        q, k, w = v(2, 9, 5, 8), v(2, kv_heads, 30, 8), v(2, kv_heads, 30, 4)
        yield "attention", [q, k, w], {"causal": 1}
        yield "attention", [q, k, w, v(9, 1, 30)], {}
        yield "attention_with_sinks", [q, k, w, v(9)], {"softcap": 2.0}
    yield "ragged_attention", [v(7, 6, 8), v(7, 2, 8), v(7, 2, 8), np.array([0, 3, 7])], {}
    yield "cumsum", [v(9, 70)], {"axis": 1}
    yield "topk", [v(9, 70)], {"k": 3}
    yield "conv", [v(4, 3, 9), v(6, 3, 2)], {}


def apply(name, inputs, attrs):
    attrs = dict(attrs)
    first = [attrs.pop("spec")] if "spec" in attrs else []
    found = getattr(samebits, name)(*first, *inputs, **attrs)
    return found if isinstance(found, tuple) else (found,)


def operators(mesh, rng, tries, listed=cases):
    for name, inputs, attrs in listed(rng):
        expected = apply(name, inputs, attrs)
        for _ in range(tries):
            sharded = [
                x
                if isinstance(x, float)
                else spread(rng, mesh, x, any_placements(rng, mesh, len(x.shape)))
                for x in inputs
            ]
            for found, wanted in zip(apply(name, sharded, attrs), expected, strict=True):
                assert_same(found.gather(), wanted, (name, attrs, sharded))


def shares_the_work(mesh, rng):
    """No operand moves, and each rank's FLOPs are within a leaf of an even share."""
    x, w = values(rng, (6, 1000)), values(rng, (10, 1000))
    q, k = values(rng, (8, 5, 16)), values(rng, (8, 20, 16))
    for name, inputs, dims, attrs, placement in [
        ("linear", [x, w], [1, 1], {}, Partial()),
        ("linear", [x, w], [None, 0], {}, Shard(1)),
        ("sum", [x], [1], {"axis": 1}, Partial()),
        ("argmax", [x], [1], {"axis": 1}, Partial()),
        ("softmax", [x], [1], {}, Shard(1)),
        ("layer_norm", [x, w[0]], [1, 0], {}, Shard(1)),
        ("embedding", [np.arange(10), w], [None, 0], {}, Partial()),
        ("attention", [q, k, k], [0, 0, 0], {}, Shard(0)),
    ]:
        placements = [Replicate() if dim is None else Shard(dim) for dim in dims]
        sharded = list(map(distribute, inputs, [mesh] * 3, placements))
        before = mesh.counters()
        (found,) = apply(name, sharded, attrs)
        spent = mesh.counters() - before
        assert found.placements == (placement,), name
        assert spent.operand_bytes == spent.gathered_operands == 0, name
        if (name, placement) == ("linear", Partial()):
            assert abs(spent.flops / (2 * 6 * 10) - 1000 / mesh.size) <= 64
            assert mesh.all_reduce(spent.flops) == 2 * 6 * 10 * 1000
            assert found.local.shape[0] <= 2 * np.log2(1000 / 64) and spent.bytes_sent == 0
    partial = samebits.sum(distribute(np.ones((77, 3000), "f4"), mesh, Shard(0)), 0)
    before = mesh.counters()
    partial.redistribute(Replicate())
    formula = (len(partial.local) + 1) * 4 * 3000 * (mesh.size - 1) / mesh.size
    assert (mesh.counters() - before).bytes_sent == formula
    rows, columns = distribute(x, mesh, Shard(0)), distribute(w, mesh, Shard(0))
    before = mesh.counters()
    samebits.linear(rows, columns)
    assert (mesh.counters() - before).gathered_operands == (mesh.size > 1)

    square = distribute(np.ones((mesh.size * 3, mesh.size * 5), "f4"), mesh, Shard(0))
    for placement, parts in [(Shard(1), mesh.size - 1), (Replicate(), mesh.size * (mesh.size - 1))]:
        before = mesh.counters()
        moved = square.redistribute(placement)
        assert (mesh.counters() - before).bytes_sent == 4 * 15 * parts
    before = mesh.counters()
    moved.redistribute(Shard(1))
    assert (mesh.counters() - before).bytes_sent == 0


def all_of_them(seed=0, tries=2):
    rng, all_meshes = np.random.default_rng(int(seed)), meshes()
    shares_the_work(all_meshes[0], rng)
    for mesh in all_meshes:
        layouts(mesh, rng)
        operators(mesh, rng, int(tries) if len(all_meshes) < 3 else 1)


def tensor_core_cases(rng):
    """Most are wider than their factors, so that the last bits of each sum show."""
    for dtype in ("bf16", "f16"):

        def v(*shape, dtype=dtype):
            return values(rng, shape, dtype)

        for _ in range(10):
            name, inputs, attrs = random_einsum(rng, [dtype])
            yield name, inputs, attrs | {"dtype": "f32"}
        yield "einsum", [v(70, 70, 3), v(70, 5)], {"spec": "kkm,kn->mn", "dtype": "f32"}
        yield "einsum", [v(300), v(300)], {"spec": "k,k", "dtype": "f64"}
        yield "matmul", [v(2, 1, 5, 300), v(3, 300, 4)], {"dtype": "f32"}
        yield "linear", [v(2, 3, 333), v(7, 333), v(7, dtype="f32")], {"dtype": "f32"}
        yield "conv", [v(2, 9, 9), v(4, 9, 3)], {"dtype": "f32"}
        q, k, w = v(2, 6, 5, 8), v(2, 2, 140, 8), v(2, 2, 140, 8)
        yield "attention", [q, k, w], {"causal": 1, "window": 100, "scale": 0.001}
        yield "attention", [q, k, w, v(6, 1, 140, dtype="f32") > 0], {"scale": 0.001}
        yield "ragged_attention", [v(7, 6, 8), v(7, 2, 8), v(7, 2, 8), np.array([0, 3, 7])], {}
        yield "attention_backward", [v(2, 3, 9, 8) for _ in range(4)], {"scale": 0.001}


def on_tensor_cores():
    rng = np.random.default_rng(0)
    x, w = values(rng, (6, 1000), "bf16"), values(rng, (12, 1000), "bf16")
    digests = {samebits.digest(samebits.linear(x, w, dtype="f32"))}
    for arithmetic, mesh in zip(("hopper", "ampere"), itertools.cycle(meshes()), strict=False):
        with samebits.settings(arithmetic=arithmetic):
            operators(mesh, rng, 2, tensor_core_cases)
            by_depth = [Shard(1)] * len(mesh.shape)
            found = samebits.linear(*(distribute(y, mesh, by_depth) for y in (x, w)), dtype="f32")
            assert Partial() not in found.placements
            digests.add(samebits.digest(found.gather()))
    assert len(digests) == 3


def mistakes():
    mesh = Mesh()
    odd, x = mesh.rank == mesh.size - 1, np.ones((6, 200), "f4")
    rows, columns = distribute(x, mesh, Shard(0)), distribute(x, mesh, Shard(1))
    with raises(r"f32\[6,200\]:S0.*f32\[5,200\]:S0"):
        distribute(x[odd:], mesh, Shard(0))
    with raises("softmax f32.6,200.:S0.*softmax f32.6,200.:S1"):
        samebits.softmax(columns if odd else rows)
    with raises("disagree on the arguments of sum"):
        samebits.sum(rows, int(odd))
    with raises("level 3.*level 2"), samebits.settings(level=3 - odd):
        samebits.exp(rows)
    arithmetic = "hopper" if odd else "ieee"
    with raises("arithmetic ieee.*arithmetic hopper"), samebits.settings(arithmetic=arithmetic):
        samebits.exp(rows)
    with raises("on rank 0: embedding"):
        samebits.embedding(distribute([6, 0, 0], mesh, Shard(0)), x)
    with raises("index is -1"):
        samebits.embedding([-1], rows)
    with raises("do not fit"):
        samebits.matmul(rows, rows)
    with raises(f"rank {mesh.size - 1} has shape .6,199., but"):
        from_local(x[:, odd:], mesh, Shard(0))
    with raises("shards dim 2"):
        rows.redistribute(Shard(2))
    with raises("another mesh"):
        samebits.add(rows, distribute(x, Mesh(), Shard(0)))
    with raises("no array", TypeError):
        np.asarray(rows)
    assert samebits.sum(rows).gather() == x.size


def language_model(folder, *sizes):
    mesh = Mesh()
    alone, split = samebits.LLM(folder), samebits.LLM(folder, mesh=mesh)
    options = {"n": 2, "temperature": 0.8, "max_tokens": 9}
    assert split.generate("in the", **options) == alone.generate("in the", **options)
    assert split.weight_bytes < 0.7 * alone.weight_bytes
    before = mesh.counters()
    split.generate(prompt_ids=[5], max_tokens=1)
    sent = mesh.all_reduce((mesh.counters() - before).bytes_sent)
    layers, heads, hidden, width, vocabulary = map(int, sizes)
    assert sent == 4 * (layers * (heads + hidden + 2 * width) + vocabulary + width)
    with raises("disagree on the arguments of a step"):
        split.generate("ab"[mesh.rank])
    assert split.score("in the") == alone.score("in the")
    answers = []
    for arithmetic in ("ieee", "hopper", "ampere"):
        with samebits.settings(arithmetic=arithmetic):
            alone, split = (samebits.LLM(folder, dtype="bf16", mesh=on) for on in (None, mesh))
        answers.append(alone.generate("in the beginning " * 5, **options))
        assert split.generate("in the beginning " * 5, **options) == answers[-1]
    assert answers[0] != answers[1]
    with raises("arithmetic ieee.*arithmetic hopper"):  # noqa: SIM117
        with samebits.settings(arithmetic=("ieee", "hopper")[mesh.rank]):
            samebits.LLM(folder, mesh=mesh)
