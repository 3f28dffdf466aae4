"""Work that is queued on a stream, or captured once as a graph."""

import ctypes
import weakref
from ctypes import byref, c_char_p, c_double, c_int, c_size_t, c_void_p
from types import TracebackType
from typing import Any

from . import _native, _settings
from ._library import Layout, c_integer, c_text, checked, function, tensor_bytes
from ._plans import Workspaces
from ._tensor import layout_of, refuse_lazy

_create = checked("sb_stream_create", c_void_p, c_int, c_int)
_wait = checked("sb_stream_wait", c_void_p)
_destroy = function("sb_stream_destroy", c_int, c_void_p)
_begin = checked("sb_capture_begin", c_void_p, c_void_p, c_int)
_bind = checked("sb_capture_scalar", c_void_p, c_char_p, c_int)
_end = checked("sb_capture_end", c_void_p, c_void_p)
_release = function("sb_graph_release", None, c_void_p)
_workspace = function("sb_graph_workspace", c_size_t, c_void_p)
_replay = checked("sb_graph_run", c_void_p, c_void_p, c_int, c_void_p, c_int, c_void_p, c_void_p)


def _close(address: int, held: list[object]) -> None:
    _destroy(address)
    held.clear()


class Stream:
    """Within `with stream:`, this thread's calls are queued and return at once.

    Their results are ready after `wait()`, or at the end of the block. Either raises the first
    failure. `threads` caps the workers of each task.
    """

    def __init__(self, threads: int | None = None, device: str | None = None) -> None:
        self.device = device or _settings.current_settings().device
        address = c_void_p()
        limit = 0 if threads is None else c_integer("threads", threads, 32)
        _create(byref(address), _settings.parse("device", self.device), limit)
        self._address = address.value or 0
        self._held: list[object] = []
        self._outer: list[Any] = []
        weakref.finalize(self, _close, self._address, self._held)

    def __reduce__(self) -> Any:
        raise TypeError("a samebits.Stream cannot be pickled or copied")

    def _hold(self, *used: object) -> int:
        """Keeps a task's memory alive until it has run. Returns the stream's address."""
        self._held.append(used)
        return self._address

    def wait(self) -> None:
        _wait(self._address)
        self._held.clear()

    def __enter__(self) -> "Stream":
        self._outer.append(_native.swap_stream(self))
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        _native.swap_stream(self._outer.pop())
        self.wait()


def _span(layout: Layout) -> tuple[int, int]:
    """Its lowest address, and the bytes from there."""
    size = tensor_bytes(byref(layout))
    reaches = [
        (length - 1) * step for length, step in zip(layout.shape, layout.strides, strict=True)
    ]
    below = 0 if layout.packed or not size else -sum(reach for reach in reaches if reach < 0)
    element = size // (1 + sum(map(abs, reaches))) if below else 0
    return (layout.data or 0) - below * element, size


class Graph:
    """Captures the calls of a `with` block without running them, to replay them with no planning.

    A replay reads and writes the arrays of the capture. Those that are named here may be replaced
    by others of the same layout:

        with samebits.Graph(x) as graph:
            y = samebits.softmax(samebits.linear(x, w))
        graph(other_x)    # fills y
    """

    def __init__(self, *buffers: Any) -> None:
        refuse_lazy("a buffer", buffers)
        self._buffers = buffers
        self._layouts = [layout_of(buffer) for buffer in buffers]
        self._stream: Stream | None = Stream()
        self._address: int | None = None
        self._scalars: dict[str, int] = {}
        self._held: list[object] = []

    def __reduce__(self) -> Any:
        raise TypeError("a samebits.Graph cannot be pickled or copied")

    def __enter__(self) -> "Graph":
        if not self._stream:
            raise ValueError("a graph is captured once")
        spans = [number for layout in self._layouts for number in _span(layout)]
        _begin(self._stream._address, (c_size_t * len(spans))(*spans), len(self._layouts))
        self._outer = _native.swap_stream(self._stream)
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
        _native.swap_stream(self._outer)
        stream, self._stream = self._stream, None
        assert stream
        address = c_void_p()
        _end(stream._address, None if error else byref(address))
        self._address, self._held = address.value, list(stream._held)
        if self._address:
            weakref.finalize(self, _release, self._address).atexit = False
            self._workspaces = Workspaces(_workspace(self._address), stream.device)

    def _addresses(self, buffers: tuple[Any, ...]) -> "ctypes.Array[c_void_p]":
        if len(buffers) > len(self._layouts):
            raise TypeError(f"the graph has {len(self._layouts)} buffers, not {len(buffers)}")
        refuse_lazy("a buffer", buffers)
        addresses = (c_void_p * len(buffers))()
        for index, buffer in enumerate(buffers):
            described, read_only, _ = _native.describe(buffer)
            layout, captured = Layout.from_buffer_copy(described), self._layouts[index]
            if str(layout) != str(captured):
                raise ValueError(f"buffer {index} was captured as {captured}, but is {layout}")
            if read_only and not _native.describe(self._buffers[index])[1]:
                raise ValueError(f"buffer {index} is read-only, but the captured one was not")
            addresses[index] = _span(layout)[0]
        return addresses

    def __call__(self, *buffers: Any, **scalars: float) -> None:
        """Replays it. Buffers that are left out stay as captured; give all scalars or none."""
        if not self._address:
            raise ValueError("the graph has not been captured")
        if scalars and scalars.keys() != self._scalars.keys():
            raise TypeError(f"the graph's scalars are {list(self._scalars)}, not {list(scalars)}")
        addresses = self._addresses(buffers)
        values = (c_double * len(scalars))(*(scalars[name] for name in self._scalars if scalars))
        stream = _native.current_stream()
        workspace = self._workspaces.take(stream)
        try:
            queue = stream._hold(self, buffers, workspace) if stream else None
            memory = workspace._layout.data
            _replay(self._address, addresses, len(buffers), values, len(values), memory, queue)
        finally:
            self._workspaces.give_back(workspace, stream)
