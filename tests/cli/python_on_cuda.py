"""Checks of the Python package, which test_gpu_front_ends.py runs behind two simulated GPUs."""

import atexit
import ctypes
import sys
import types
from ctypes import byref, c_uint64, c_void_p

import numpy as np
import pytest
import samebits as sb

X = np.arange(12, dtype="f4").reshape(3, 4)


class Foreign:
    """Another library's tensor, which notes the streams that it is asked to be ready for."""

    def __init__(self, tensor):
        self.tensor, self.streams = tensor, set()

    def __dlpack_device__(self):
        return self.tensor.__dlpack_device__()

    def __dlpack__(self, stream=None, **options):
        self.streams.add(stream)
        return self.tensor.__dlpack__(**options)


def ordinals():
    assert [name for name in sb.devices() if name.startswith("cuda")] == ["cuda", "cuda:1"]
    first, second = sb.to_device(X, "cuda:0"), sb.to_device(X, "cuda:1")
    assert (first.device, second.device, second.__dlpack_device__()) == ("cuda", "cuda:1", (2, 1))
    doubled = sb.mul(Foreign(second), 2.0)
    assert doubled.device == sb.Plan("neg", second).info.device == "cuda:1"
    assert (np.asarray(sb.add(first, sb.to_device(doubled, "cuda"))) == 3 * X).all()
    with sb.settings(device="cuda:1") as now:
        assert now.device == sb.Stream().device == sb.uniform(shape=(3,)).device == "cuda:1"
    with pytest.raises(ValueError, match="cuda:1"):
        sb.add(first, second)
    with pytest.raises(ValueError, match="cuda:2"):
        sb.to_device(X, "cuda:2")


def driver(name, *arguments):
    assert ctypes.CDLL("libcuda.so.1")[name](*arguments) == 0, name


def callers_stream():
    x, out = Foreign(sb.to_device(X, "cuda:1")), sb.to_device(0 * X, "cuda:1")
    context, handle, graph, executable = (c_void_p() for _ in range(4))
    driver("cuDevicePrimaryCtxRetain", byref(context), 1)
    driver("cuCtxPushCurrent_v2", context)
    atexit.register(driver, "cuCtxPopCurrent_v2", None)
    driver("cuStreamCreate", byref(handle), 1)
    stream = sb.Stream.wrap(types.SimpleNamespace(cuda_stream=handle.value, device_index=1))
    assert stream is sb.Stream.wrap(handle.value, "cuda:1")
    with pytest.raises(ValueError, match="context of cuda"):
        sb.Stream.wrap(handle.value)
    with pytest.raises(TypeError, match="a CUDA stream"):
        sb.Stream.wrap("default")

    with stream:
        sb.add(out, x, out=out)
    assert x.streams == {handle.value} and (np.asarray(out) == X).all()
    indices = sb.to_device(np.array([3]), "cuda:1")
    with pytest.raises(ValueError, match=r"indices\[0\] is 3"), stream:
        sb.take(out, indices)

    driver("cuStreamBeginCapture_v2", handle, 0)
    with stream:
        sb.add(out, x, out=out)
        with pytest.raises(ValueError, match="would outlast the memory"):
            sb.neg(out)
    driver("cuStreamEndCapture", handle, byref(graph))
    driver("cuGraphInstantiateWithFlags", byref(executable), graph, c_uint64(0))
    assert (np.asarray(out) == X).all()
    for _ in range(2):
        driver("cuGraphLaunch", executable, handle)
    stream.wait()
    assert (np.asarray(out) == 3 * X).all()


if __name__ == "__main__":
    globals()[sys.argv[1]]()
