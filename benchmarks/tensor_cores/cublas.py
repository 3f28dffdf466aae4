"""cuBLAS in its default mode: f32 without TF32, and bf16 on the tensor cores."""

import ctypes
import functools
import os
from ctypes import byref, c_float, c_size_t, c_void_p
from typing import Any

import samebits
from cuda import Queue
from races import Unavailable

_TYPES = {"f32": 0, "bf16": 14}
_COMPUTE_32F, _ANY_ALGORITHM = 68, -1
_WORKSPACE_BYTES = 32 << 20  # what NVIDIA advises for Hopper


def _load() -> ctypes.CDLL:
    for folder in (os.environ.get("SAMEBITS_PEER_LIBS", ""), "/usr/local/cuda/lib64"):
        for file in ("libcublas.so.13", "libcublas.so.12"):
            try:
                return ctypes.CDLL(os.path.join(folder, file))
            except OSError:
                continue
    raise Unavailable("there is no libcublas; SAMEBITS_PEER_LIBS names its folder")


def _address(x: Any) -> c_void_p:
    return c_void_p(x._layout.data)


class Cublas:
    def __init__(self, queue: Queue) -> None:
        self._library, self._handle = _load(), c_void_p()
        if status := self._library.cublasCreate_v2(byref(self._handle)):
            raise Unavailable(f"cublasCreate gave status {status}")
        self._call("cublasSetStream_v2", c_void_p(queue.handle))
        # Without a workspace of its own, it would allocate one in each replay of a graph.
        self._workspace = samebits.empty(_WORKSPACE_BYTES, "u8", queue.device)
        self._call("cublasSetWorkspace_v2", _address(self._workspace), c_size_t(_WORKSPACE_BYTES))

    def _call(self, name: str, *arguments: object) -> None:
        if status := self._library[name](self._handle, *arguments):
            raise RuntimeError(f"{name} gave status {status}")

    def einsum(self, spec: str, a: Any, b: Any, *, out: Any) -> None:
        """Of row-major matrices. cuBLAS stores by columns, so it multiplies b by a."""
        a_labels, b_labels, out_labels = spec.replace("->", ",").split(",")
        a_is_transposed, b_is_transposed = (
            a_labels[0] != out_labels[0],
            b_labels[0] == out_labels[1],
        )
        depth, kind = a.shape[not a_is_transposed], _TYPES[out.dtype]
        self._call(
            "cublasGemmEx",
            *(int(b_is_transposed), int(a_is_transposed), out.shape[1], out.shape[0], depth),
            byref(c_float(1)),
            *(_address(b), kind, b.shape[1]),
            *(_address(a), kind, a.shape[1]),
            byref(c_float(0)),
            *(_address(out), kind, out.shape[1]),
            *(_COMPUTE_32F, _ANY_ALGORITHM),
        )


opened = functools.cache(Cublas)
