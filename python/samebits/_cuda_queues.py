"""A caller's CUDA stream, as other libraries hand one over."""

import ctypes
import functools
from typing import Any

from . import _settings
from ._library import CUDA, device_kind

_CAPTURE_STATUS_NONE = 0


def handle_of(queue: Any) -> int:
    if hasattr(queue, "__cuda_stream__"):
        return int(queue.__cuda_stream__()[1])
    handle = getattr(queue, "cuda_stream", queue)
    if type(handle) is not int or not 0 <= handle < 1 << 64:
        raise TypeError(f"queue must be a CUDA stream, or the address of one, not {queue!r}")
    return handle


def device_of(queue: Any, named: str | None) -> int:
    """PyTorch's streams know theirs. Any other is on the GPU in force, or else on the first."""
    if named:
        return _settings.parse("device", named)
    if hasattr(queue, "device_index"):
        return _settings.parse("device", f"cuda:{queue.device_index}")
    in_force = _settings.parse("device", _settings.current_settings().device)
    return in_force if device_kind(in_force) == CUDA else CUDA


@functools.cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def is_capturing(handle: int) -> bool:
    """The default stream, which is 0, cannot be captured."""
    status = ctypes.c_int(_CAPTURE_STATUS_NONE)
    if handle:
        _driver().cuStreamIsCapturing(ctypes.c_void_p(handle), ctypes.byref(status))
    return status.value != _CAPTURE_STATUS_NONE
