"""Plans, streams, graphs, profiles and dumps."""

import copy
import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import samebits as sb
from tensors import random

X, OTHER, W = random((5, 300)), random((5, 300), seed=2), random((70, 300), seed=1)


def same(a, b):
    return a.shape == b.shape and sb.digest(a) == sb.digest(b)


def test_a_plan_keeps_its_settings_and_takes_new_scalars():
    with sb.settings(threads=3, isa="scalar"):
        plan = sb.Plan("contract", X, W, spec="mk,nk->mn")
    assert (plan.info.threads, plan.info.isa, plan.info.flops) == (3, "scalar", 2 * 5 * 300 * 70)
    out = np.empty((5, 70), "f4")
    assert plan(OTHER, W, out=out, alpha=2) is out
    assert same(out, 2 * sb.linear(OTHER, W))
    assert same(plan(X, W), sb.linear(X, W))


def test_threads_share_a_plan():
    rows = [random((3, 40_000), seed=seed) for seed in range(16)]
    plan = sb.Plan("linear", rows[0], rows[1])
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda x: plan(x, rows[1]), rows))
    assert all(same(y, sb.linear(x, rows[1])) for x, y in zip(rows, results, strict=True))


def test_a_plan_refuses_other_operands():
    plan = sb.Plan("linear", X, W)
    for x in (X[:2], np.asfortranarray(X), X.astype("f8")):
        with pytest.raises(ValueError, match="it was planned for"):
            plan(x, W)
    with pytest.raises(TypeError, match="cannot change axis"):
        plan(X, W, axis=1)
    with pytest.raises(ValueError, match="lineal"):
        sb.Plan("lineal", X, W)


def test_repeated_calls_hit_the_cache():
    sb.exp(X)
    before = sb.cache_info()
    sb.exp(OTHER)
    assert (sb.cache_info().hits, sb.cache_info().misses) == (before.hits + 1, before.misses)


def test_a_stream_keeps_temporaries_alive():
    plan = sb.Plan("linear", X, W)
    with sb.Stream(threads=2):
        results = [sb.softmax(plan(sb.add(X, float(step)), W)) for step in range(50)]
        gc.collect()
    for step, result in enumerate(results):
        assert same(result, sb.softmax(sb.linear(X + np.float32(step), W)))


def test_a_stream_raises_its_failure_at_the_end():
    with pytest.raises(FloatingPointError, match="log"), sb.settings(overflow=True), sb.Stream():
        sb.log(X)
    assert same(sb.neg(X), -X)


def test_a_graph_replays_with_other_buffers_and_scalars():
    with sb.Graph(X) as graph:
        product = sb.contract("mk,nk->mn", X, W)
        graph.scalar("alpha", "scale")
        y = sb.softmax(product)
    before = sb.cache_info()
    graph(OTHER, scale=0.5)
    assert sb.cache_info() == before
    assert same(y, sb.softmax(sb.linear(OTHER, W) / 2))
    graph()
    assert same(y, sb.softmax(sb.linear(X, W)))
    with pytest.raises(ValueError, match="buffer 0 was captured as"):
        graph(W)
    with pytest.raises(TypeError, match="scalars are"):
        graph(alpha=1)


def test_a_graph_follows_a_buffer_that_runs_backwards():
    with sb.Graph(X[::-1]) as graph:
        y = sb.neg(X[::-1])
    graph(OTHER[::-1])
    assert same(y, -OTHER[::-1])


def test_a_capture_that_fails_leaves_calls_working():
    with pytest.raises(ValueError, match="length"), sb.Graph() as graph:
        sb.matmul(X, W)
    with pytest.raises(ValueError, match="not been captured"):
        graph()
    assert same(sb.neg(X), -X)


@pytest.mark.parametrize(
    "make", [sb.Stream, sb.Graph, lambda: sb.Plan("exp", X), lambda: sb.pack(W)]
)
def test_native_objects_are_not_copied(make):
    with pytest.raises(TypeError, match="cannot be pickled or copied"):
        copy.copy(make())


def test_a_profile_has_the_ranges(tmp_path):
    with sb.profile(tmp_path) as profile, sb.named("block é"):
        sb.linear(X, W)
    sb.softmax(X)
    assert profile.export()["tasks"] == 1
    assert "block é" in (tmp_path / "op_summary.csv").read_text("utf-8")


def test_dumps_show_where_runs_part(tmp_path):
    changed = W.copy()
    changed[3, 4] += 1
    for name, weight, threads in (("a", W, 1), ("b", W, 3), ("c", changed, 1)):
        with sb.dump(tmp_path / name, tensors="all"), sb.settings(threads=threads):
            sb.linear(sb.exp(X), weight)
    assert sb.diff(tmp_path / "a", tmp_path / "b")["equal"]
    found = sb.diff(tmp_path / "a", tmp_path / "c")
    assert (found["cause"], found["a"]["op"]) == ("inputs", "linear")
    assert found["differences"][0]["element"]["index"] == [3, 4]
    with pytest.raises(ValueError, match="missing"):
        sb.diff(tmp_path / "a", tmp_path / "missing")


def test_a_recording_that_cannot_start_says_why(tmp_path):
    with pytest.raises(OSError, match="/dev/null"), sb.dump("/dev/null/x"):
        pass
    with pytest.raises(ValueError, match="l0, l1 or l2"), sb.profile(tmp_path, "l3"):
        pass
