"""The two phases: plan once, run often."""

import ctypes
import dataclasses
import weakref
from ctypes import byref, c_char_p, c_double, c_int, c_int64, c_size_t, c_void_p
from typing import Any

from . import _calls, _native, _settings
from ._library import DTYPES, ISAS, Layout, checked, device_name, function, scalars_of
from ._queueing import announce, await_numbers, queued_operand
from ._tensor import Operand, Tensor, empty, layout_of
from ._torch_tensors import uncompiled

_release = function("sb_plan_release", None, c_void_p)
_describe = checked("sb_plan_describe", c_void_p, c_void_p)
_describe_cache = checked("sb_cache_describe", c_void_p)


class _Info(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("op", c_char_p),
        ("kernel", c_char_p),
        *((name, c_int) for name in ("level", "threads", "isa", "device")),
        ("tasks", c_int64),
        ("flops", c_double),
        ("bytes", c_double),
        ("workspace", c_size_t),
        ("arithmetic", c_int),
    )


@dataclasses.dataclass(frozen=True)
class CacheInfo:
    hits: int
    misses: int
    evictions: int
    plans: int
    capacity: int


def cache_info() -> CacheInfo:
    """The counts of the plan cache, in which each call of an operator is a hit or a miss."""
    numbers = (c_int64 * (1 + len(dataclasses.fields(CacheInfo))))()
    numbers[0] = ctypes.sizeof(numbers)
    _describe_cache(numbers)
    return CacheInfo(*numbers[1:])


@dataclasses.dataclass(frozen=True)
class PlanInfo:
    op: str
    kernel: str
    level: int
    threads: int
    isa: str
    device: str
    tasks: int
    flops: float
    bytes: float
    workspace: int
    arithmetic: str


class Workspaces:
    """One for each run in progress. A stream's runs go in order, so they share one."""

    def __init__(self, size: int, device: str) -> None:
        self._size, self._device = size, device
        self._idle: list[Tensor] = []
        self._of_streams: weakref.WeakKeyDictionary[Any, Tensor] = weakref.WeakKeyDictionary()

    def take(self) -> Tensor:
        block = _native.current_stream()
        try:
            return self._of_streams[block.stream] if block else self._idle.pop()
        except LookupError:
            return empty(self._size, "u8", self._device)

    def give_back(self, workspace: Tensor) -> None:
        if block := _native.current_stream():
            self._of_streams[block.stream] = workspace
        else:
            self._idle.append(workspace)


class Plan:
    """An operator, checked and tiled for operands of given dtypes, shapes and strides.

    It keeps the settings that were in force when it was made, and any thread may call it.

        plan = samebits.Plan("einsum", x, w, spec="mk,nk->mn")
        y = plan(x, w, alpha=2)
    """

    @uncompiled
    def __init__(
        self, operator: str, *inputs: Operand, out: Any = None, dtype: Any = None, **attrs: Any
    ) -> None:
        operands, outputs = _calls.resolve(operator, inputs, out, dtype, attrs)
        self._address = _native.plan(operator, operands, outputs, **attrs)
        weakref.finalize(self, _release, self._address).atexit = False
        self._planned = [layout_of(operand) for operand in operands + outputs]
        self._layouts = b"".join(map(bytes, self._planned))
        self._input_count = len(operands)
        self._attrs = attrs
        self._scalars = {
            name: usual if attrs.get(name) is None else float(attrs[name])
            for name, usual in scalars_of(operator).items()
        }
        found = _Info(ctypes.sizeof(_Info))
        _describe(self._address, byref(found))
        self.info = PlanInfo(
            found.op.decode(),
            found.kernel.decode(),
            found.level,
            found.threads,
            ISAS[found.isa],
            device_name(found.device),
            found.tasks,
            found.flops,
            found.bytes,
            found.workspace,
            _settings.name_of("arithmetic", found.arithmetic),
        )
        self._dtype = DTYPES[self._planned[len(operands)].dtype] if dtype is None else dtype
        self._workspaces = Workspaces(found.workspace, self.info.device)

    def __repr__(self) -> str:
        return f"<samebits.Plan {self.info.op}: {self.info.kernel}>"

    def __reduce__(self) -> Any:
        raise TypeError("a samebits.Plan cannot be pickled or copied")

    @uncompiled
    def __call__(self, *inputs: Operand, out: Any = None, **scalars: float) -> Any:
        """Runs it on operands laid out like the planned ones, with any new scalars."""
        if scalars and not scalars.keys() <= self._scalars.keys():
            unknown = ", ".join(scalars.keys() - self._scalars.keys())
            known = ", ".join(self._scalars) or "none"
            raise TypeError(
                f"{self.info.op}: a run cannot change {unknown}; its scalars are {known}"
            )
        await_numbers(scalars)
        values = (self._scalars | scalars).values() if scalars else ()
        if out is None or not all(hasattr(value, "__dlpack__") for value in inputs):
            operands, outputs = _calls.resolve(self.info.op, inputs, out, self._dtype, self._attrs)
        else:
            operands, outputs = tuple(map(queued_operand, inputs)), _calls.outputs_in(out)
        workspace = self._workspaces.take()
        try:
            queue = announce(operands, outputs, workspace)
            memory = workspace._layout.data
            ran = _native.run(
                self._address, operands, outputs, self._layouts, memory, queue, *values
            )
        finally:
            self._workspaces.give_back(workspace)
        if not ran:
            raise ValueError(self._name_mismatch(operands, outputs))
        return _calls.hand_over(outputs, inputs) if out is None else out

    def _name_mismatch(self, inputs: tuple[Any, ...], outputs: tuple[Any, ...]) -> str:
        def spell(layouts: list[Layout], count: int) -> str:
            texts = [str(layout) for layout in layouts]
            return f"({'; '.join(texts[:count])}) -> {'; '.join(texts[count:])}"

        given = [layout_of(operand) for operand in inputs + outputs]
        return (
            f"{self.info.op}: it was planned for {spell(self._planned, self._input_count)}, "
            f"but given {spell(given, len(inputs))}"
        )
