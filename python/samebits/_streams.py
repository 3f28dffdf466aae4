"""Work that is queued on a stream, or captured once as a graph."""

import weakref
from ctypes import byref, c_char_p, c_double, c_int, c_size_t, c_void_p
from types import TracebackType
from typing import Any

from . import _cuda_queues, _native, _settings
from ._footprints import Footprint, Region, union
from ._library import Layout, c_integer, c_text, checked, device_name, function
from ._plans import Workspaces
from ._queueing import Block, await_numbers
from ._tensor import as_output, in_place, layout_of
from ._torch_tensors import refuse_tracing, uncompiled

_create = checked("sb_stream_create", c_void_p, c_int, c_int)
_wrap = checked("sb_stream_wrap", c_void_p, c_int, c_void_p)
_wait = checked("sb_stream_wait", c_void_p)
_destroy = function("sb_stream_destroy", c_int, c_void_p)
_begin = checked("sb_capture_begin", c_void_p, c_void_p, c_int)
_bind = checked("sb_capture_scalar", c_void_p, c_char_p, c_int)
_end = checked("sb_capture_end", c_void_p, c_void_p)
_release = function("sb_graph_release", None, c_void_p)
_workspace = function("sb_graph_workspace", c_size_t, c_void_p)
_replay = checked("sb_graph_run", c_void_p, c_void_p, c_int, c_void_p, c_int, c_void_p, c_void_p)


def _close(address: int, held: dict[int, list[Footprint]]) -> None:
    _destroy(address)
    held.clear()


class Stream:
    """Within `with stream:`, this thread's calls are queued and return at once.

    Their results are ready after `wait()`, or at the end of the block. Either raises the first
    failure. `threads` caps the workers of each task.
    """

    _queue: int | None = None  # the caller's CUstream

    def __init__(self, threads: int | None = None, device: str | None = None) -> None:
        self._device = _settings.parse("device", device or _settings.current_settings().device)
        address = c_void_p()
        limit = 0 if threads is None else c_integer("threads", threads, 32)
        _create(byref(address), self._device, limit)
        self._adopt(address)

    def _adopt(self, address: c_void_p) -> None:
        self.device = device_name(self._device)
        self._address = address.value or 0
        # The tasks of each open block. They outlive it if an interrupt keeps it from waiting.
        self._held: dict[int, list[Footprint]] = {}
        self._closer = weakref.finalize(self, _close, self._address, self._held)

    @staticmethod
    def wrap(queue: Any, device: str | None = None) -> "Stream":
        """The stream whose kernels go on a CUDA stream of the caller's, in order with the rest.

        `queue` is such as `torch.cuda.current_stream()`, or its address. While the caller captures
        it in a CUDA graph, a block does not wait at its end.
        """
        key = _cuda_queues.device_of(queue, device), _cuda_queues.handle_of(queue)
        if key not in _wrapped:
            stream, address = Stream.__new__(Stream), c_void_p()
            stream._device, stream._queue = key
            _wrap(byref(address), *key)
            stream._adopt(address)
            stream._closer.atexit = False  # the queue may be gone by then
            _wrapped.setdefault(key, stream)
        return _wrapped[key]

    def _is_in_callers_capture(self) -> bool:
        return self._queue is not None and _cuda_queues.is_capturing(self._queue)

    def __reduce__(self) -> Any:
        raise TypeError("a samebits.Stream cannot be pickled or copied")

    def wait(self) -> None:
        current = _native.current_stream()
        blocks = [one for one in (current.and_outer() if current else ()) if one.stream is self]
        if not blocks:
            _wait(self._address)
        for block in blocks:
            block.wait()

    def __enter__(self) -> "Stream":
        block = Block(self, is_capturing=False)
        if block.outer and block.outer.is_capturing:
            raise ValueError(
                "a stream within a graph's block would run before the graph has; open it outside, "
                "and replay the graph on it"
            )
        self._held[id(block.pending)] = block.pending
        _native.swap_stream(block)
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        block = _leave(self)
        try:
            if self._is_in_callers_capture():
                block.pending.clear()
            else:
                block.wait()
        finally:
            if not block.pending:
                del self._held[id(block.pending)]


# They last as long as the process, since the caller's graphs use their workspaces.
_wrapped: dict[tuple[int, int], Stream] = {}


def _leave(stream: Stream) -> Block:
    """Ends this thread's innermost block on the stream. A generator may leave it out of order."""
    blocks: list[Block] = _native.current_stream().and_outer()
    depth = [block.stream for block in blocks].index(stream)
    if depth:
        blocks[depth - 1].outer = blocks[depth].outer
    else:
        _native.swap_stream(blocks[0].outer)
    return blocks[depth]


@uncompiled
def _split_by_buffer(captured: Footprint, buffers: list[Region]) -> list[Footprint]:
    """The operands that move with each buffer, and last those that stay as captured."""
    reads: list[list[Any]] = [[] for _ in range(len(buffers) + 1)]
    writes: list[list[Any]] = [[] for _ in range(len(buffers) + 1)]
    for operands, lists in ((captured.reads, reads), (captured.writes, writes)):
        for operand in operands:
            region = Region.of(operand)
            index = next((at for at, one in enumerate(buffers) if one.spans(region)), len(buffers))
            if index < len(buffers) and not buffers[index].owns(region):
                raise ValueError(
                    f"an operand lies in the gaps between the elements of buffer {index}, and "
                    "would move with it; make a contiguous array the buffer"
                )
            lists[index].append(operand)
    return [Footprint(*pair, captured) for pair in zip(reads, writes, strict=True)]


@uncompiled
def _written_too_early(tasks: list[Footprint], buffer: Footprint, fixed: Footprint) -> list[Region]:
    """The captured arrays that a replay overwrites before its last read of that buffer."""
    reads, writes = set(map(id, buffer.reads)), set(map(id, fixed.writes))
    readers = (at for at, task in enumerate(tasks) if not reads.isdisjoint(map(id, task.reads)))
    earlier = tasks[: max(readers, default=0)]
    return [Region.of(x) for task in earlier for x in task.writes if id(x) in writes]


class Graph:
    """Captures the calls of a `with` block without running them, to replay them with no planning.

    A replay reads and writes the arrays of the capture. Those that are named here may be replaced
    by others of the same layout:

        with samebits.Graph(x) as graph:
            y = samebits.softmax(samebits.linear(x, w))
        graph(other_x)  # fills y
    """

    def __init__(self, *buffers: Any) -> None:
        self._buffers = buffers
        self._layouts = [layout_of(in_place("a buffer", buffer)) for buffer in buffers]
        self._regions = [Region(layout) for layout in self._layouts]
        self._read_only = [_native.describe(buffer)[1] for buffer in buffers]
        self._stream: Stream | None = Stream()
        self._address: int | None = None
        self._scalars: dict[str, int] = {}

    def __reduce__(self) -> Any:
        raise TypeError("a samebits.Graph cannot be pickled or copied")

    def __enter__(self) -> "Graph":
        if not self._stream:
            raise ValueError("a graph is captured once")
        spans = [number for one in self._regions for number in (one.low, one.high - one.low)]
        _begin(self._stream._address, (c_size_t * len(spans))(*spans), len(self._layouts))
        _native.swap_stream(Block(self._stream, is_capturing=True))
        return self

    def scalar(self, attribute: str, name: str | None = None) -> None:
        """Lets each replay set that scalar of the call just captured, by the keyword `name`."""
        if not self._stream:
            raise ValueError("scalars are named during the capture")
        name = name or attribute
        slot = [*self._scalars, name].index(name)
        _bind(self._stream._address, c_text(attribute), slot)
        self._scalars[name] = slot

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        stream, self._stream = self._stream, None
        assert stream
        block, address = _leave(stream), c_void_p()
        _end(stream._address, None if error else byref(address))
        if address.value:
            weakref.finalize(self, _release, address.value).atexit = False
            self._footprints = _split_by_buffer(union(block.pending), self._regions)
            *moving, fixed = self._footprints
            self._too_early = [_written_too_early(block.pending, one, fixed) for one in moving]
            self._workspaces = Workspaces(_workspace(address.value), stream.device)
            self._address = address.value

    def _replace(self, index: int, buffer: Any) -> tuple[int, Footprint]:
        """The lowest address of a buffer's replacement, and what the replay does with it."""
        used = self._footprints[index]
        in_place("a buffer", as_output("a buffer", buffer) if used.writes else buffer)
        described, read_only, _ = _native.describe(buffer)
        layout, captured = Layout.from_buffer_copy(described), self._layouts[index]
        if str(layout) != str(captured):
            raise ValueError(f"buffer {index} was captured as {captured}, but is {layout}")
        if read_only and not self._read_only[index]:
            raise ValueError(f"buffer {index} is read-only, but the captured one was not")
        region, moved_by = self._regions[index], (layout.data or 0) - (captured.data or 0)
        if moved_by and region.low < region.high and not (used.reads or used.writes):
            raise ValueError(
                f"no captured call uses buffer {index}, so replacing it would change nothing. A "
                "graph captures only samebits' calls, not copies or arithmetic of other libraries"
            )
        low, high = region.low + moved_by, region.high + moved_by
        for early in self._too_early[index] if moved_by else ():
            if low < early.high and early.low < high and early.shares_bytes_with(Region(layout)):
                raise ValueError(
                    f"buffer {index} is a result of this graph, which would overwrite it before "
                    "it has finished reading it; pass a copy"
                )
        return low, Footprint((buffer,), (buffer,) if used.writes else ())

    @uncompiled
    def __call__(self, *buffers: Any, **scalars: float) -> None:
        """Replays it. Buffers that are left out stay as captured; give all scalars or none."""
        if not self._address:
            raise ValueError("the graph has not been captured")
        if scalars and scalars.keys() != self._scalars.keys():
            raise TypeError(f"the graph's scalars are {list(self._scalars)}, not {list(scalars)}")
        if len(buffers) > len(self._layouts):
            raise TypeError(f"the graph has {len(self._layouts)} buffers, not {len(buffers)}")
        addresses, footprints = (c_void_p * len(buffers))(), self._footprints.copy()
        for index, buffer in enumerate(buffers):
            addresses[index], footprints[index] = self._replace(index, buffer)
        for footprint in footprints[len(buffers) :]:
            if footprint.pins:
                refuse_tracing()
            for pin in footprint.pins:
                pin.check()
        await_numbers(scalars)
        values = (c_double * len(scalars))(*(scalars[name] for name in self._scalars if scalars))
        workspace, queue = self._workspaces.take(), None
        try:
            if block := _native.current_stream():
                queue = block.admit([*footprints, Footprint((), (), (self, workspace))])
            else:
                for footprint in footprints:
                    footprint.mark_written()
            memory = workspace._layout.data
            _replay(self._address, addresses, len(buffers), values, len(values), memory, queue)
        finally:
            self._workspaces.give_back(workspace)
