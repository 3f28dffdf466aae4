"""On a stream or in a graph, nothing is read before it is ready."""

import array
import threading

import numpy as np
import pytest
import samebits as sb
from tensors import random

X, OTHER = random((5, 6)), random((5, 6), seed=2)
BIG = random((700, 700))


def delay():
    """Queues enough work that a call which does not wait its turn runs too early."""
    with sb.settings(threads=1):
        sb.matmul(BIG, BIG)


def equal(found, expected):
    return found.shape == np.shape(expected) and (found == expected).all()


def misaligned(memory):
    return memory[1:121].view("f4").reshape(5, 6)


AWKWARD = {
    "misaligned": misaligned,
    "swapped": lambda memory: memory[:120].view(">f4").reshape(5, 6).T[::-1],
    "swapped-complex": lambda memory: memory[:120].view(">c8"),
    "uneven-complex": lambda memory: np.ndarray(9, "c8", memory, strides=12),
    "swapped-scalar": lambda memory: memory[:8].view(">f8").reshape(()),
    "swapped-empty": lambda memory: memory[:0].view(">f4"),
}


def memory_of(seed):
    """Bytes that are finite numbers however they are read."""
    return np.random.default_rng(seed).integers(50, 70, 128, np.uint8)


@pytest.mark.parametrize("kind", AWKWARD)
def test_a_graph_reads_an_awkward_array_at_each_replay(kind):
    memory, view = memory_of(0), AWKWARD[kind]
    plan = sb.Plan("neg", view(memory))
    with sb.Graph(memory) as graph:
        results = sb.neg(view(memory)), plan(view(memory))
    memory[...] = memory_of(1)
    graph()
    assert all(equal(y, -view(memory_of(1))) for y in results)
    if kind != "swapped-empty":
        graph(memory_of(2))
        assert all(equal(y, -view(memory_of(2))) for y in results)


@pytest.mark.parametrize("kind", AWKWARD)
def test_a_stream_reads_an_awkward_array_in_its_turn(kind):
    memory, view = memory_of(0), AWKWARD[kind]
    with sb.Stream():
        delay()
        sb.cast(memory_of(1), out=memory)
        y = sb.neg(view(memory))
    assert equal(y, -view(memory_of(1)))


class Copying:
    def __init__(self, values):
        self.values = values

    def __array__(self, *_, **__):
        return self.values.copy()


READERS = {
    "list": lambda b, _: sb.sum([b, b], 0),
    "nested": lambda b, _: sb.sum(([b], [b]), (0, 1)),
    "array-like": lambda b, _: sb.add(Copying(b), b),
    "attribute": lambda b, two: sb.add(b, X, alpha=two, beta=0),
    "plan": lambda b, two: sb.Plan("add", X, X)(b, X, alpha=two, beta=0),
}


@pytest.mark.parametrize("reader", READERS)
def test_what_is_read_at_once_waits_on_a_stream_and_is_refused_in_a_graph(reader):
    def compute():
        b, two = np.zeros_like(X), np.zeros((), "f4")
        delay()
        return READERS[reader](sb.neg(X, out=b), sb.add(1.0, 1.0, out=two))

    with sb.Stream():
        y = compute()
    assert equal(y, -2 * X)
    with pytest.raises(ValueError, match="only once"), sb.Graph():
        compute()


def test_a_graph_takes_lists_of_numbers_and_views_of_buffers():
    values = array.array("f", [1, 2])
    with sb.Graph() as graph:
        y = sb.sum(sb.add(values, [[10.0, np.float32(20)]]), [0], dtype="f32")
    values[0] = 5
    graph()
    assert y.tolist() == [15, 22]


def test_a_replay_waits_for_its_scalars():
    with sb.Graph() as graph:
        y = sb.add(X, X, beta=0)
        graph.scalar("alpha")
    with sb.Stream():
        delay()
        graph(alpha=sb.add(1.0, 1.0, out=np.zeros(())))
    assert equal(y, 2 * X)


def test_an_inner_stream_waits_for_the_memory_that_it_shares_with_an_outer_one():
    results = np.zeros((4, *X.shape), "f4")
    read_late, written_twice, overwritten, copied = results
    with sb.Graph(X) as graph:
        replayed = sb.neg(X)
    for queue_first, then in [
        (lambda: sb.neg(X, out=read_late), lambda: graph(read_late)),
        (lambda: sb.neg(X, out=written_twice), lambda: sb.cast(OTHER, out=written_twice)),
        (lambda: sb.add(overwritten, X, out=copied), lambda: sb.neg(X, out=overwritten)),
    ]:
        with sb.Stream():
            delay()
            queue_first()
            with sb.Stream():
                then()
    assert equal(replayed, X) and equal(written_twice, OTHER) and equal(copied, X)


def test_a_digest_waits_for_an_outer_stream():
    with sb.Stream():
        delay()
        y = sb.neg(X, out=np.zeros_like(X))
        with sb.Stream():
            assert sb.digest(y) == sb.digest(-X)


def test_nothing_runs_ahead_of_a_capture():
    with sb.Graph() as graph:
        y = sb.neg(X)
        with pytest.raises(ValueError, match="before the graph has"), sb.Stream():
            pass
        with pytest.raises(ValueError, match="no results to read"):
            sb.digest(y)
    graph()
    assert equal(y, -X)


def test_threads_share_a_stream_without_freeing_each_others_operands():
    stream, results = sb.Stream(), {}

    def work(key):
        for step in range(30):
            with stream:
                results[key, step] = sb.neg(sb.add(BIG[:99], float(step)))

    threads = [threading.Thread(target=work, args=(key,)) for key in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(results) == 90
    assert all(equal(y, -(BIG[:99] + np.float32(step))) for (_, step), y in results.items())


def test_a_buffer_that_no_call_uses_cannot_be_replaced():
    with sb.Graph(X) as graph:
        sb.neg(X.copy())
    graph(X)
    with pytest.raises(ValueError, match="no captured call uses buffer 0"):
        graph(OTHER)


def test_an_operand_in_a_buffers_gaps_is_refused():
    with pytest.raises(ValueError, match="gaps"), sb.Graph(X[:, :3]):
        sb.add(X[:, :3], X[0, 3:])
    with sb.Graph(X[:, :3]) as graph:
        y = sb.add(X[:, :3], X[1, :3])
    graph(OTHER[:, :3])
    assert equal(y, OTHER[:, :3] + OTHER[1, :3])


def test_a_mask_is_never_dropped():
    masked = np.ma.masked_less(X, 0)
    with sb.Graph(X) as graph:
        sb.neg(X)
    for call in (graph, lambda x: sb.sum([x, x])):
        with pytest.raises(TypeError, match="mask"):
            call(masked)


def test_a_graph_takes_its_own_result_only_if_it_reads_that_before_writing_it():
    x = np.arange(4, dtype="f4")
    with sb.Graph(x) as graph:
        doubled = sb.add(x, x)
        tripled = sb.add(doubled, x)
        last = sb.add(tripled, 1)
    graph(x)
    with pytest.raises(ValueError, match="pass a copy"):
        graph(doubled)
    graph(last)
    assert last.tolist() == (3 * (3 * x + 1) + 1).tolist()
