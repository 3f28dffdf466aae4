"""The ways in which OpenBLAS, MKL and oneDNN can compute out[M,N] = a[M,K] b[K,N].

`b` is row-major or the transpose of a row-major array. A timer's name is "peer" or "peer/way".
"""

import ctypes
from ctypes import byref, c_char, c_char_p, c_float, c_int, c_int64, c_size_t, c_void_p
from functools import cache, partial
from pathlib import Path

from arrays import BF16, Array, pointer, raw
from model import BenchmarkError, Settings
from timing import Timer, looped

FILES = {"openblas": "libopenblas.so", "mkl": "libmkl_rt.so", "onednn": "libdnnl.so"}
ONE, ZERO = c_float(1), c_float(0)

CBLAS_ROW_MAJOR, CBLAS_NO_TRANS, CBLAS_TRANS = 101, 111, 112
CBLAS_PACKED, CBLAS_B_MATRIX = 151, 162

DNNL_CPU, DNNL_STREAM_IN_ORDER, DNNL_FORMAT_TAG_ANY, DNNL_UNIMPLEMENTED = 1, 1, 1, 3
DNNL_BF16, DNNL_F32 = 2, 3
DNNL_ARG_SRC, DNNL_ARG_DST, DNNL_ARG_WEIGHTS = 1, 17, 33
DNNL_QUERY_IMPL_INFO_STR, DNNL_QUERY_WEIGHTS_MD = 8, 131


@cache
def load(conda: Path, peer: str) -> ctypes.CDLL:
    path = conda / "lib" / FILES[peer]
    if not path.exists():
        raise BenchmarkError(
            f"no {path}; run 'benchmarks/run --setup', set SAMEBITS_PEERS_CONDA, "
            f"or leave {peer} out of --peers"
        )
    return ctypes.CDLL(str(path))


def timed(library: ctypes.CDLL, name: str, *arguments: object) -> Timer:
    prebuilt = [c_int(each) if isinstance(each, int) else each for each in arguments]
    return looped(partial(library[name], *prebuilt))


def cblas_timers(conda: Path, peer: str, a: Array, b: Array, out: Array) -> dict[str, Timer]:
    library = load(conda, peer)
    (m, k), n = a.shape, b.shape[1]
    transpose, stride = (CBLAS_NO_TRANS, n) if b.flags.c_contiguous else (CBLAS_TRANS, k)
    gemm = (CBLAS_ROW_MAJOR, CBLAS_NO_TRANS, transpose, m, n, k, ONE, pointer(a), k, pointer(b))
    timers = {peer: timed(library, "cblas_sgemm", *gemm, stride, ZERO, pointer(out), n)}
    if m == 1 and transpose == CBLAS_TRANS:
        gemv = (CBLAS_ROW_MAJOR, CBLAS_NO_TRANS, n, k, ONE, pointer(b), k, pointer(a), 1)
        timers[f"{peer}/gemv"] = timed(library, "cblas_sgemv", *gemv, ZERO, pointer(out), 1)
    return timers


def mkl_packed_timer(conda: Path, a: Array, b: Array, out: Array) -> Timer:
    library = load(conda, "mkl")
    (m, k), n = a.shape, b.shape[1]
    transpose, stride = (CBLAS_NO_TRANS, n) if b.flags.c_contiguous else (CBLAS_TRANS, k)
    library.cblas_sgemm_pack_get_size.restype = c_size_t
    packed = pointer(raw(library.cblas_sgemm_pack_get_size(CBLAS_B_MATRIX, m, n, k)))
    library.cblas_sgemm_pack(
        CBLAS_ROW_MAJOR, CBLAS_B_MATRIX, transpose, m, n, k, ONE, pointer(b), stride, packed
    )
    compute = (CBLAS_ROW_MAJOR, CBLAS_NO_TRANS, CBLAS_PACKED, m, n, k, pointer(a), k, packed)
    return timed(library, "cblas_sgemm_compute", *compute, stride, ZERO, pointer(out), n)


class Argument(ctypes.Structure):
    _fields_ = (("role", c_int), ("memory", c_void_p))


class OneDnn:
    """oneDNN's handles are small, and are left for the end of the process to free."""

    def __init__(self, conda: Path) -> None:
        self.library = load(conda, "onednn")
        self.library.dnnl_primitive_desc_query_md.restype = c_void_p
        self.library.dnnl_memory_desc_get_size.restype = c_size_t
        self.engine = self.create("engine_create", DNNL_CPU, c_size_t(0))
        self.stream = self.create("stream_create", self.engine, DNNL_STREAM_IN_ORDER)

    def create(self, name: str, *arguments: object) -> c_void_p:
        handle = c_void_p()
        status = self.library[f"dnnl_{name}"](byref(handle), *arguments)
        if status == DNNL_UNIMPLEMENTED:
            raise NotImplementedError(f"dnnl_{name}")
        if status != 0:
            raise BenchmarkError(f"dnnl_{name} failed with status {status}")
        return handle

    def layout(self, array: Array, any_format: bool = False) -> c_void_p:
        shape = (c_int64 * 12)(*array.shape)
        dtype = DNNL_BF16 if array.dtype == BF16 else DNNL_F32
        if any_format:
            return self.create("memory_desc_create_with_tag", 2, shape, dtype, DNNL_FORMAT_TAG_ANY)
        strides = (c_int64 * 12)(*(stride // array.itemsize for stride in array.strides))
        return self.create("memory_desc_create_with_strides", 2, shape, dtype, strides)

    def bind(self, descriptor: c_void_p, operands: dict[int, tuple[c_void_p, Array]]) -> Timer:
        """On a CPU a primitive is done when the call returns, so the stream needs no wait."""
        arguments = (Argument * len(operands))()
        for slot, (role, (layout, array)) in zip(arguments, operands.items(), strict=True):
            slot.role = role
            slot.memory = self.create("memory_create", layout, self.engine, pointer(array))
        call = (self.create("primitive_create", descriptor), self.stream, len(operands), arguments)
        timer = timed(self.library, "dnnl_primitive_execute", *call)
        vars(timer)["operands"] = operands  # oneDNN holds only their addresses
        return timer

    def describe_matmul(self, a: Array, b: Array, out: Array, packed: bool) -> c_void_p:
        layouts = (self.layout(a), self.layout(b, packed), None, self.layout(out))
        return self.create("matmul_primitive_desc_create", self.engine, *layouts, None)

    def has_tuned_matmul(self, a: Array, b: Array, out: Array) -> bool:
        try:
            descriptor = self.describe_matmul(a, b, out, packed=True)
        except NotImplementedError:
            return False
        name = c_char_p()
        self.library.dnnl_primitive_desc_query(descriptor, DNNL_QUERY_IMPL_INFO_STR, 0, byref(name))
        return not (name.value or b"ref").startswith(b"ref")

    def matmul(self, a: Array, b: Array, out: Array, packed: bool) -> Timer:
        descriptor = self.describe_matmul(a, b, out, packed)
        weights = (self.layout(b), b)
        if packed:
            query = self.library.dnnl_primitive_desc_query_md
            layout = c_void_p(query(descriptor, DNNL_QUERY_WEIGHTS_MD, 0))
            plain, weights = weights, (layout, raw(self.library.dnnl_memory_desc_get_size(layout)))
            reorder = self.create(
                "reorder_primitive_desc_create", plain[0], self.engine, layout, self.engine, None
            )
            self.bind(reorder, {DNNL_ARG_SRC: plain, DNNL_ARG_DST: weights})(1)
        source, result = (self.layout(a), a), (self.layout(out), out)
        return self.bind(
            descriptor, {DNNL_ARG_SRC: source, DNNL_ARG_WEIGHTS: weights, DNNL_ARG_DST: result}
        )

    def sgemm(self, a: Array, b: Array, out: Array) -> Timer:
        m, k, n = map(c_int64, (*a.shape, b.shape[1]))
        transpose, stride = (b"N", n) if b.flags.c_contiguous else (b"T", k)
        gemm = (c_char(b"N"), c_char(transpose), m, n, k, ONE, pointer(a), k, pointer(b), stride)
        return timed(self.library, "dnnl_sgemm", *gemm, ZERO, pointer(out), n)


def timers(settings: Settings, a: Array, b: Array, out: Array, packed: bool) -> dict[str, Timer]:
    """With `packed`, the packed forms join the others, since those are sometimes faster."""
    found: dict[str, Timer] = {}
    f32 = a.dtype != BF16
    for peer in ("openblas", "mkl"):
        if f32 and peer in settings.peers:
            found |= cblas_timers(settings.conda, peer, a, b, out)
    if f32 and packed and "mkl" in settings.peers:
        found["mkl/packed"] = mkl_packed_timer(settings.conda, a, b, out)
    if "onednn" in settings.peers:
        onednn = OneDnn(settings.conda)
        found["onednn"] = onednn.matmul(a, b, out, packed=False)
        if f32:
            found["onednn/sgemm"] = onednn.sgemm(a, b, out)
        if packed:
            found["onednn/packed"] = onednn.matmul(a, b, out, packed=True)
    return found
