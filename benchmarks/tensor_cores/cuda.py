"""One CUDA stream, through the driver alone, on which every contender is captured and timed."""

import atexit
import ctypes
import itertools
import weakref
from collections.abc import Callable, Sequence
from ctypes import byref, c_float, c_int, c_uint64, c_void_p

import samebits

Replay = Callable[[], object]

_NON_BLOCKING, _CAPTURE_RELAXED, _CAPABILITY_MAJOR = 1, 2, 75


class Queue:
    def __init__(self, device: str) -> None:
        self._driver, self.device = ctypes.CDLL("libcuda.so.1"), device
        self.ordinal = int(device.partition(":")[2] or 0)
        gpu, major, context, self._stream = c_int(), c_int(), c_void_p(), c_void_p()
        self._call("cuInit", 0)
        self._call("cuDeviceGet", byref(gpu), self.ordinal)
        self._call("cuDeviceGetAttribute", byref(major), _CAPABILITY_MAJOR, gpu)
        self._call("cuDevicePrimaryCtxRetain", byref(context), gpu)
        self._call("cuCtxPushCurrent_v2", context)
        atexit.register(self._driver.cuCtxPopCurrent_v2, None)
        self._call("cuStreamCreate", byref(self._stream), _NON_BLOCKING)
        self.handle = self._stream.value or 0
        self.native_arithmetic = "hopper" if major.value >= 9 else "ampere"
        self._ours = samebits.Stream.wrap(self.handle, device)

    def _call(self, name: str, *arguments: object) -> None:
        if code := self._driver[name](*arguments):
            raise RuntimeError(f"{name} gave CUDA's error {code}")

    def capture(self, enqueue: Callable[[], object]) -> Replay:
        """As a CUDA graph. `enqueue` first runs once, to load its kernels and take its memory."""
        graph, executable = c_void_p(), c_void_p()
        with self._ours:
            enqueue()
            self._ours.wait()
            self._call("cuStreamBeginCapture_v2", self._stream, _CAPTURE_RELAXED)
            try:
                enqueue()
            finally:
                self._call("cuStreamEndCapture", self._stream, byref(graph))
        self._call("cuGraphInstantiateWithFlags", byref(executable), graph, c_uint64(0))
        self._call("cuGraphDestroy", graph)

        def replay() -> None:
            self._call("cuGraphLaunch", executable, self._stream)

        weakref.finalize(replay, self._driver.cuGraphExecDestroy, executable).atexit = False
        return replay

    def time(self, replays: Sequence[Replay]) -> list[float]:
        """The GPU's seconds for each. All are queued before the wait, so that it never idles."""
        events = [c_void_p() for _ in range(len(replays) + 1)]
        for event in events:
            self._call("cuEventCreate", byref(event), 0)
        self._call("cuEventRecord", events[0], self._stream)
        for replay, end in zip(replays, events[1:], strict=True):
            replay()
            self._call("cuEventRecord", end, self._stream)
        self._call("cuStreamSynchronize", self._stream)
        seconds, milliseconds = [], c_float()
        for start, end in itertools.pairwise(events):
            self._call("cuEventElapsedTime", byref(milliseconds), start, end)
            seconds.append(milliseconds.value / 1e3)
        for event in events:
            self._call("cuEventDestroy_v2", event)
        return seconds
