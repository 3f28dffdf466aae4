"""Timers over loops.c."""

import ctypes
from ctypes import c_double, c_int64, c_size_t, c_void_p

from arrays import Array, pointer
from model import BenchmarkError, Settings
from timing import Timer


class Loops:
    def __init__(self, settings: Settings) -> None:
        self.library = ctypes.CDLL(str(settings.loops))
        self.threads = settings.threads

    def timer(self, name: str, *arguments: object) -> Timer:
        function = self.library[name]
        function.restype = c_double

        def timer(repeats: int) -> float:
            seconds: float = function(*arguments, c_int64(repeats))
            if seconds < 0:
                raise BenchmarkError(f"{name} failed")
            return seconds

        return timer

    def peak(self, flops: float, bf16: bool) -> Timer:
        return self.timer("time_peak", c_double(flops), int(bf16), self.threads)

    def read(self, arrays: list[Array]) -> Timer:
        """Reads a case's own operands, so that one that fits a cache gets that cache's ceiling."""
        buffers = (c_void_p * len(arrays))(*map(pointer, arrays))
        sizes = (c_size_t * len(arrays))(*(array.nbytes for array in arrays))
        return self.timer("time_read", buffers, sizes, len(arrays), self.threads)

    def copy(self, source: Array, out: Array) -> Timer:
        size = c_size_t(out.nbytes)
        return self.timer("time_copy", pointer(out), pointer(source), size, self.threads)
