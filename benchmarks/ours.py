"""The part of samebits.h that the benchmark calls."""

import ctypes
from ctypes import POINTER, byref, c_char_p, c_double, c_int, c_int64, c_size_t, c_void_p
from dataclasses import dataclass
from functools import partial

from arrays import BF16, Array, pointer, raw
from loops import Loops
from model import OURS, OURS_LEVEL_0, BenchmarkError, Settings
from timing import Timer, looped

SB_F32, SB_BF16 = 0, 3
SB_SETTING_LEVEL, SB_SETTING_THREADS, SB_SETTING_ISA = 0, 1, 2
SB_SCOPE_PROCESS = 1
SB_ATTR_TEXT = 2
LEVELS = {OURS: 3, OURS_LEVEL_0: 0}


class Tensor(ctypes.Structure):
    array: Array  # owns the memory
    _fields_ = (
        ("data", c_void_p),
        ("dtype", c_int),
        ("device", c_int),
        ("format", c_int),
        ("rank", c_int),
        ("shape", c_int64 * 16),
        ("strides", c_int64 * 16),
        ("reserved", c_int64 * 4),
    )


class TextAttr(ctypes.Structure):
    """An sb_attr that holds text, which every kind of attribute accepts."""

    _fields_ = (("name", c_char_p), ("kind", c_int), ("count", c_int), ("text", c_char_p))


class PlanInfo(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("op", c_char_p),
        ("kernel", c_char_p),
        ("level", c_int),
        ("threads", c_int),
        ("isa", c_int),
        ("device", c_int),
        ("tasks", c_int64),
        ("flops", c_double),
        ("bytes", c_double),
        ("workspace", c_size_t),
    )


@dataclass(frozen=True)
class Entry:
    """Our side of a case."""

    timers: dict[str, Timer]  # one for each level
    tensors: list[Tensor]
    kernel: str = ""
    workspace_per_thread: float = 0.0


class Samebits:
    def __init__(self, settings: Settings, loops: Loops) -> None:
        self.loops = loops
        self.library = ctypes.CDLL(str(settings.library))
        self.library.sb_last_error.restype = c_char_p
        self.library.sb_tensor_bytes.restype = c_size_t
        self.call("sb_set", SB_SCOPE_PROCESS, SB_SETTING_THREADS, settings.threads)
        if settings.isa:
            isa = c_int()
            self.call("sb_setting_parse", SB_SETTING_ISA, settings.isa.encode(), byref(isa))
            self.call("sb_set", SB_SCOPE_PROCESS, SB_SETTING_ISA, isa)

    def call(self, name: str, *arguments: object) -> None:
        if self.library[name](*arguments) != 0:
            raise BenchmarkError(f"{name}: {self.library.sb_last_error().decode()}")

    def tensor(self, array: Array) -> Tensor:
        tensor = Tensor()
        tensor.array = array
        dtype = SB_BF16 if array.dtype == BF16 else SB_F32
        shape = (c_int64 * array.ndim)(*array.shape)
        self.call("sb_tensor_init", byref(tensor), pointer(array), dtype, array.ndim, shape)
        return tensor

    def pack(self, weight: Array) -> Tensor:
        source, packed = self.tensor(weight), Tensor()
        self.call("sb_packed_init", byref(packed), byref(source))
        packed.array = raw(self.library.sb_tensor_bytes(byref(packed)))
        packed.data = pointer(packed.array)
        self.call("sb_pack", byref(source), byref(packed), None)
        return packed

    def planned(
        self, operator: str, *operands: Array | Tensor, from_c: bool = False, **attributes: str
    ) -> Entry:
        tensors = [each if isinstance(each, Tensor) else self.tensor(each) for each in operands]
        count = len(tensors)
        described = (POINTER(Tensor) * count)(*map(ctypes.pointer, tensors))
        data = (c_void_p * count)(*(tensor.data for tensor in tensors))
        attrs = (TextAttr * len(attributes))()
        for attr, (name, text) in zip(attrs, attributes.items(), strict=True):
            attr.name, attr.kind, attr.text = name.encode(), SB_ATTR_TEXT, text.encode()
        timers, infos = {}, {}
        for name, level in LEVELS.items():
            self.call("sb_set", SB_SCOPE_PROCESS, SB_SETTING_LEVEL, level)
            plan, info = c_void_p(), PlanInfo(ctypes.sizeof(PlanInfo))
            request = (operator.encode(), described, count, attrs, len(attrs), None)
            self.call("sb_plan_op", byref(plan), *request)
            self.call("sb_plan_describe", plan, byref(info))
            arguments = (plan, data, pointer(raw(info.workspace)))
            self.call("sb_run", *arguments, None)
            if from_c:
                timers[name] = self.loops.timer("time_run", self.library.sb_run, *arguments)
            else:
                timers[name] = looped(partial(self.library.sb_run, *arguments, None))
            infos[name] = info
        workspace = max(
            info.workspace / max(1, min(info.threads, info.tasks)) for info in infos.values()
        )
        return Entry(timers, tensors, infos[OURS].kernel.decode(), workspace)

    def cached_add(self, a: Array, b: Array, out: Array) -> Entry:
        tensors = [self.tensor(array) for array in (a, b, out)]
        self.call("sb_add", *map(byref, tensors), None)
        timer = self.loops.timer("time_add", self.library.sb_add, *map(byref, tensors))

        def at_level(level: int, repeats: int) -> float:
            self.call("sb_set", SB_SCOPE_PROCESS, SB_SETTING_LEVEL, level)
            return timer(repeats)

        return Entry({name: partial(at_level, level) for name, level in LEVELS.items()}, tensors)
