"""The harness's tensors as NumPy arrays and PyTorch tensors."""

from typing import Any

import numpy
from numpy.typing import NDArray
from samebits_shared import Code, Failure, Json

Array = NDArray[Any]

HUGE_PAGE = 2 << 20


def dtype_of(name: str) -> numpy.dtype[Any]:
    """NumPy has no bfloat16, so such an array holds the bits."""
    if name in ("bool", "bf16"):
        return numpy.dtype("?" if name == "bool" else "u2")
    return numpy.dtype(f"{name[0]}{int(name[1:]) // 8}")


class Operand:
    """Memory of its own, laid out as the harness's tensor is, and at its place in a huge page."""

    def __init__(self, layout: Json) -> None:
        # NumPy asks for huge pages from 4 MiB up.
        spare = numpy.empty(layout["bytes"] + 3 * HUGE_PAGE, numpy.uint8)
        start = -spare.ctypes.data % HUGE_PAGE + layout["phase"]
        self.memory = spare[start : start + layout["bytes"]]
        self.memory.fill(0xFF)
        self.is_bf16 = layout["dtype"] == "bf16"
        dtype = dtype_of(layout["dtype"])
        strides = [stride * dtype.itemsize for stride in layout["strides"]]
        self.array: Array = numpy.ndarray(
            layout["shape"], dtype, self.memory, layout["offset"], strides
        )

    def values(self) -> Array:
        if not self.is_bf16:
            return self.array
        return numpy.asarray(self.array.astype(numpy.uint32) << 16).view(numpy.float32)

    def tensor(self, torch: Any) -> Any:
        if any(stride < 0 for stride in self.array.strides):
            raise Failure(Code.INCOMPATIBLE, "PyTorch has no negative strides")
        tensor = torch.from_numpy(self.array)
        return tensor.view(torch.bfloat16) if self.is_bf16 else tensor

    def store(self, result: Any) -> None:
        if result is None:
            raise Failure(Code.BACKEND, "it returned None")
        if hasattr(result, "detach"):
            result = result.detach().double() if result.is_floating_point() else result
        values = numpy.asarray(result)
        if values.shape != self.array.shape:
            raise Failure(Code.BACKEND, f"it gave shape {values.shape}, not {self.array.shape}")
        if self.is_bf16:
            bits = values.astype(numpy.float32).view(numpy.uint32).astype(numpy.uint64)
            values = numpy.where(values != values, 0x7FC0, (bits + 0x7FFF + (bits >> 16 & 1)) >> 16)
        self.array[...] = values
