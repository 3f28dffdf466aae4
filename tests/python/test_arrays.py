"""Operators on NumPy arrays, numbers and DLPack tensors."""

import json
import subprocess
import sys
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import samebits as sb
from tensors import NUMPY_DTYPES, BFloat16, random

X, W = random((5, 300)), random((70, 300), seed=1)


class Foreign:
    """Another library's tensor, which offers DLPack and nothing else."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


def test_every_operator_has_a_documented_function(command):
    table = json.loads(command("ops", "--json").stdout)
    assert len(table) > 80
    for operator in table:
        assert getattr(sb, operator["name"]).__doc__.startswith(operator["summary"])


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (lambda: sb.matmul(X, W.T), lambda: X @ W.T),
        (lambda: sb.einsum("mk,nk->nm", X, W), lambda: W @ X.T),
        (lambda: sb.linear(X, W, W[:, 0]), lambda: X @ W.T + W[:, 0]),
        (lambda: sb.linear(X, sb.pack(W)), lambda: X @ W.T),
        (lambda: sb.sum(X), lambda: X.sum()),
        (lambda: sb.sum(X, 0), lambda: X.sum(0)),
        (lambda: sb.mean(X, axis=(0, 1), keepdims=True), lambda: X.mean(keepdims=True)),
        (lambda: sb.argmax(X, axis=-1), lambda: X.argmax(-1)),
        (lambda: sb.softmax(X, axis=0), lambda: np.exp(X) / np.exp(X).sum(0)),
        (lambda: sb.concat([X, W], axis=0), lambda: np.concatenate([X, W])),
        (lambda: sb.topk(X, 3)[1], lambda: np.argsort(-X)[:, :3]),
        (lambda: sb.mul(X, 0.1), lambda: X * 0.1),
        (lambda: sb.sub(1, X), lambda: 1 - X),
        (lambda: sb.add([1, 2], 3), lambda: np.add([1, 2], 3)),
        (lambda: sb.add(X.astype("f2"), 0.5), lambda: X.astype("f2") + 0.5),
        (lambda: sb.layer_norm(X, bias=W[0]), lambda: sb.layer_norm(X) + W[0]),
    ],
)
def test_results_are_numpys(ours, theirs):
    result, expected = ours(), np.asarray(theirs())
    assert (type(result), result.dtype, result.shape) == (
        np.ndarray,
        expected.dtype,
        expected.shape,
    )
    np.testing.assert_allclose(result, expected, rtol=1e-4, atol=1e-4)


def test_the_bits_and_digest_are_the_commands(command, tmp_path):
    np.save(tmp_path / "x.npy", X)
    np.save(tmp_path / "w.npy", W)
    assert sb.digest(sb.linear(X, W)) in command("op", "linear", "x.npy", "w.npy").stdout


def test_settings_and_layouts_leave_the_bits():
    expected = sb.linear(X, W)
    for isa in sb.instruction_sets():
        with sb.settings(threads=3, isa=isa):
            assert sb.linear(X[2], W).tobytes() == expected[2].tobytes()
    unaligned = np.frombuffer(b"." + X.tobytes(), "f4", offset=1).reshape(X.shape)
    for x in (np.asfortranarray(X), X[::-1].copy()[::-1], X.astype(">f4"), unaligned):
        assert sb.digest(x) == sb.digest(X)
        assert sb.linear(x, W).tobytes() == expected.tobytes()


@pytest.mark.parametrize("dtype", NUMPY_DTYPES)
def test_each_dtype_goes_there_and_back(dtype):
    x = random((3, 4), dtype)
    for back in (sb.cast(x), np.asarray(sb.to_device(x.T, "cpu")).T):
        assert (back.dtype, back.tobytes()) == (x.dtype, x.tobytes())


def test_bf16_lives_in_a_tensor():
    x = sb.cast(X, dtype="bf16")
    assert (x.shape, x.dtype, x.device) == (X.shape, "bf16", "cpu")
    assert sb.digest(x) == sb.digest(BFloat16.rounded(X).bits)
    assert np.asarray(sb.add(x, x)).tobytes() == (2 * BFloat16.rounded(X).widened()).tobytes()


def test_dlpack_tensors_are_read_and_written_where_they_lie():
    out = np.zeros_like(X)
    sb.neg(Foreign(X), out=Foreign(out[::-1]))
    assert np.array_equal(out[::-1], -X)
    result = sb.neg(Foreign(X))
    view = np.from_dlpack(result)
    sb.neg(result, out=result)
    del result
    assert np.array_equal(view, X)


def test_a_call_with_out_copies_nothing():
    x = random((1000, 1000))
    out = np.empty_like(x)
    tracemalloc.start()
    assert sb.add(x.T, Foreign(x[::-1]), out=out) is out
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 10
    assert np.array_equal(out, x.T + x[::-1])


def test_another_thread_runs_during_a_call():
    """With switches all but off, only a call that lets go of the GIL lets this thread in."""
    x, events, interval = random((600, 600)), [], sys.getswitchinterval()

    def work():
        with sb.settings(threads=1):
            events.append("started")
            while len(events) == 1 and time.monotonic() < deadline:
                sb.matmul(x, x)
            events.append("finished")

    deadline, worker = time.monotonic() + 30, threading.Thread(target=work)
    sys.setswitchinterval(1000)
    try:
        worker.start()
        events.append("meanwhile")
        worker.join()
    finally:
        sys.setswitchinterval(interval)
    assert events[-1] == "finished"


def test_settings_belong_to_a_thread_and_configure_to_all():
    before = sb.current_settings()
    with ThreadPoolExecutor(1) as pool:
        with sb.settings(level=1, threads=5, isa="scalar") as inside:
            assert inside == sb.Settings(1, 5, "scalar", "cpu")
            assert pool.submit(sb.current_settings).result() == before
        sb.configure(threads=9)
        assert pool.submit(sb.current_settings).result().threads == 9
        sb.configure(threads=before.threads)
    with pytest.raises(ValueError, match="mmx"), sb.settings(threads=7, isa="mmx"):
        pass
    assert sb.current_settings() == before


def test_the_overflow_switch_raises():
    with sb.settings(overflow=True), pytest.raises(FloatingPointError, match="sqrt: it made NaN"):
        sb.sqrt(X)


def test_random_numbers_need_no_input():
    drawn = sb.normal(shape=(4, 5), seed=3, dtype=np.float64)
    assert (drawn.shape, drawn.dtype) == ((4, 5), np.float64)
    assert sb.digest(drawn) == sb.digest(sb.normal(shape=(4, 5), seed=3, dtype="f64"))
    assert sb.digest(drawn) != sb.digest(sb.normal(shape=(4, 5), seed=4, dtype="f64"))


@pytest.mark.parametrize(
    ("mistake", "kind", "message"),
    [
        (lambda: sb.matmul(X, W), ValueError, "length 300 in the first and 70 in the second"),
        (lambda: sb.sum(X, axis=2), ValueError, "axis"),
        (lambda: sb.sum(X, axis=[0.5]), TypeError, "axis must hold integers"),
        (lambda: sb.sum(X, axis=2**70), ValueError, "64 bits"),
        (lambda: sb.einsum("i$", X), ValueError, "wrong at character 2"),
        (lambda: sb.einsum("ij\0", X), ValueError, "zero character"),
        (lambda: sb.exp(X.astype(complex)), TypeError, "c128 is not supported"),
        (lambda: sb.softmax(X.astype(int)), TypeError, "i64"),
        (lambda: sb.exp("text"), TypeError, "not supported"),
        (lambda: sb.exp(np.ma.array(X)), TypeError, "mask"),
        (lambda: sb.exp(np.ones((1,) * 17)), ValueError, "16 axes"),
        (lambda: sb.exp(X, out=np.broadcast_to(X, X.shape)), ValueError, "read-only"),
        (lambda: sb.exp(X, out=W.copy()), ValueError, "70"),
        (lambda: sb.exp(X, out=[]), TypeError, "not list"),
        (lambda: sb.exp(X, out=X.copy(), dtype="f64"), TypeError, "but out is f32"),
        (lambda: sb.exp(X, dtype="f8x"), ValueError, "f8x"),
        (lambda: sb.matmul(y := np.eye(3), y, out=y), ValueError, "overlaps"),
        (lambda: sb.add(X, 2**70), ValueError, "64 bits"),
        (lambda: sb.concat([X] * 40), ValueError, "at most 16 inputs"),
        (lambda: np.asarray(sb.pack(W)), ValueError, "packed"),
    ],
)
def test_a_mistake_is_named(mistake, kind, message):
    with pytest.raises(kind, match=message):
        mistake()


def test_a_device_that_is_missing_says_why():
    assert sb.devices()["cpu"] is None
    for device, lack in sb.devices().items():
        if lack:
            with pytest.raises((ValueError, RuntimeError)) as raised:
                sb.to_device(X, device)
            assert lack in str(raised.value)
        else:
            assert sb.digest(sb.exp(sb.to_device(X, device))) == sb.digest(sb.exp(X))


def test_importing_loads_no_optional_package():
    program = "import samebits, sys; print({'torch', 'jinja2'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
