"""Meshes of ranks, and their collectives."""

import contextlib
import ctypes
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from ctypes import byref, c_char_p, c_int64, c_void_p
from typing import Any

from .. import _calls, _native, _tensor
from .._library import CPU, Layout, c_integer, c_text
from .._queueing import announce, await_numbers, queued_operand
from .._tensor import Operand, as_output, in_place, layout_of, wait_for_stream
from .._torch_tensors import mark_written
from . import library as c

Lengths = Sequence[int] | None
_INVALID = 1


def unavailable() -> str | None:
    """None if MPI can be used, or else what this build or machine lacks."""
    return None if c.available() else str(c.last_error().decode(errors="replace"))


@dataclasses.dataclass(frozen=True)
class Counters:
    """One rank's totals, as in sb_mesh_counters. Subtract two to get those of a stretch."""

    bytes_sent: int
    bytes_received: int
    messages_sent: int
    flops: int
    operand_bytes: int
    gathered_operands: int

    def __sub__(self, earlier: "Counters") -> "Counters":
        return Counters(*(value - vars(earlier)[name] for name, value in vars(self).items()))


def _output_layout(out: Any) -> Layout:
    described, is_read_only, _ = _native.describe(as_output("the output", out))
    if is_read_only:
        raise ValueError("the output is read-only")
    return Layout.from_buffer_copy(described)


def writable(out: Any) -> Layout:
    """The layout of an output that the caller is about to write, on no stream."""
    wait_for_stream()
    layout = _output_layout(out)
    mark_written((out,))
    return layout


def _integer(name: str, value: Any) -> int:
    await_numbers({name: value})
    return c_integer(name, value, 32)


def _like(x: Any, axis: int = 0, length: int | None = None, dtype: Any = None) -> Any:
    """A new tensor of x's library. An axis that x lacks is left for the library to refuse."""
    layout = layout_of(x)
    shape = list(layout.shape)
    if length is not None and -len(shape) <= axis < len(shape):
        shape[axis] = length
    number = layout.dtype if dtype is None else _tensor.dtype_number(dtype)
    wanted = _tensor.row_major(shape, number, CPU)
    return _calls.allocate(wanted, _calls.leader_of([x]), _calls.numpy_bf16([x], dtype))


def _length(x: Any, axis: int) -> int:
    shape = layout_of(x).shape
    return shape[axis] if -len(shape) <= axis < len(shape) else 0


class Mesh:
    """The ranks of a job, or of mpi4py's `comm`, along named axes: `Mesh({"dp": 2, "tp": -1})`.

    One length may be -1. By default there is one axis. `mesh["tp"]` is the sub-mesh along that.
    Within `with samebits.Stream():`, the collectives are queued.
    """

    def __init__(self, shape: Mapping[str, int] | None = None, comm: Any = None) -> None:
        shape = {"ranks": -1} if shape is None else shape
        names = (c_char_p * len(shape))(*map(c_text, shape))
        lengths = (c_int64 * len(shape))(*(c_integer("a length", n) for n in shape.values()))
        address = c_void_p()
        communicator = c.WORLD if comm is None else comm.py2f()
        c.create_mesh(byref(address), communicator, len(shape), names, lengths)
        self._adopt(address, self)

    def _adopt(self, address: c_void_p, root: "Mesh") -> None:
        self._open_address, self._root, self._is_closed = address, root, False
        info = c.describe(address).contents
        axes = [name.decode() for name in info.names[: info.axis_count]]
        self.size: int = info.size
        self.rank: int = info.rank
        self.shape: dict[str, int] = dict(zip(axes, info.lengths, strict=False))
        self.coordinates: dict[str, int] = dict(zip(axes, info.coordinates, strict=False))

    @property
    def _address(self) -> c_void_p:
        if self._root._is_closed:
            raise ValueError("the mesh has been closed")
        return self._open_address

    def __getitem__(self, axes: str | tuple[str, ...]) -> "Mesh":
        names = (axes,) if isinstance(axes, str) else axes
        address, sub_mesh = c_void_p(), object.__new__(Mesh)
        array = (c_char_p * len(names))(*map(c_text, names))
        c.along(self._address, array, len(names), byref(address))
        sub_mesh._adopt(address, self._root)
        return sub_mesh

    def __repr__(self) -> str:
        return f"<samebits.dist.Mesh {self.shape}, rank {self.rank}>"

    def __reduce__(self) -> Any:
        raise TypeError("a mesh cannot be pickled or copied")

    def close(self) -> None:
        """Waits until every rank has closed it or ended. Otherwise it lasts as long as MPI."""
        if self._root is self and not self._is_closed:
            self._is_closed = True
            c.close_mesh(self._open_address)

    def __enter__(self) -> "Mesh":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def counters(self) -> Counters:
        numbers = (c_int64 * (1 + len(dataclasses.fields(Counters))))()
        numbers[0] = ctypes.sizeof(numbers)
        c.count(self._address, numbers)
        return Counters(*numbers[1:])

    def agree(self, what: str, value: bytes = b"") -> None:
        """A barrier, which raises on every rank unless all give the same."""
        _native.check(c.agree(self._address, 0, c_text(what), value, len(value)))

    @contextlib.contextmanager
    def _preparing(self) -> Iterator[c_void_p]:
        """Around the Python that comes before a call: the other ranks hear of its failure."""
        address = self._address
        try:
            yield address
        except Exception as error:
            message = str(error).encode(errors="replace").replace(b"%", b"%%")
            c.agree(address, c.fail(_INVALID, message), None, None, 0)
            raise

    def _lengths(self, lengths: Lengths) -> "ctypes.Array[c_int64] | None":
        if lengths is None:
            return None
        await_numbers({"lengths": lengths})
        if len(lengths) != self.size:
            raise ValueError(f"there are {len(lengths)} lengths for {self.size} ranks")
        return (c_int64 * self.size)(*(c_integer("a length", length) for length in lengths))

    def _own_share(self, length: int, lengths: Lengths) -> int:
        even = length // self.size + (self.rank < length % self.size)
        return even if lengths is None else lengths[self.rank]

    def all_reduce(
        self, x: Operand, reduction: str = "sum", *, dtype: Any = None, out: Any = None
    ) -> Any:
        """The "sum", "mean", "prod", "max" or "min" of the ranks' x. `out` may be x."""
        with self._preparing() as mesh:
            x = queued_operand(x)
            out = _like(x, dtype=dtype) if out is None else out
            arguments = c_text(reduction), byref(layout_of(x)), byref(_output_layout(out))
        c.all_reduce(mesh, *arguments, announce((x,), (out,)))
        return out

    def reduce_scatter(
        self,
        x: Operand,
        reduction: str = "sum",
        *,
        axis: int = 0,
        lengths: Lengths = None,
        dtype: Any = None,
        out: Any = None,
    ) -> Any:
        """This rank's share of the all-reduce. By default, the shares are as in `array_split`."""
        with self._preparing() as mesh:
            x, shares, axis = queued_operand(x), self._lengths(lengths), _integer("axis", axis)
            if out is None:
                out = _like(x, axis, self._own_share(_length(x, axis), lengths), dtype)
            arguments = (
                c_text(reduction),
                byref(layout_of(x)),
                axis,
                shares,
                byref(_output_layout(out)),
            )
        c.reduce_scatter(mesh, *arguments, announce((x,), (out,)))
        return out

    def all_gather(
        self, x: Operand, *, axis: int = 0, lengths: Lengths = None, out: Any = None
    ) -> Any:
        """The ranks' x, joined along `axis`. Unless they are equally long, give `lengths`."""
        with self._preparing() as mesh:
            x, shares, axis = queued_operand(x), self._lengths(lengths), _integer("axis", axis)
            if out is None:
                out = _like(x, axis, sum(shares) if shares else self.size * _length(x, axis))
            arguments = byref(layout_of(x)), axis, shares, byref(_output_layout(out))
        c.all_gather(mesh, *arguments, announce((x,), (out,)))
        return out

    def all_to_all(
        self,
        x: Operand,
        *,
        axis: int = 0,
        sent_lengths: Lengths = None,
        received_lengths: Lengths = None,
        out: Any = None,
    ) -> Any:
        """Share r of x goes to rank r, and share r of the result comes from it."""
        with self._preparing() as mesh:
            x, axis = queued_operand(x), _integer("axis", axis)
            sent, received = self._lengths(sent_lengths), self._lengths(received_lengths)
            if out is None:
                even = self.size * self._own_share(_length(x, axis), sent_lengths)
                out = _like(x, axis, sum(received) if received else even)
            arguments = byref(layout_of(x)), axis, sent, received, byref(_output_layout(out))
        c.all_to_all(mesh, *arguments, announce((x,), (out,)))
        return out

    def broadcast(self, x: Any, root: int = 0) -> Any:
        """Overwrites x with the root's, and returns it."""
        with self._preparing() as mesh:
            root = _integer("root", root)
            is_root = root == self.rank
            layout = layout_of(in_place("x", x)) if is_root else _output_layout(x)
        c.broadcast(mesh, byref(layout), root, announce((x,), () if is_root else (x,)))
        return x

    def send(self, x: Operand, to: int) -> None:
        """It waits for the receiver, unless it is on a stream."""
        x = queued_operand(x)
        c.send(self._address, byref(layout_of(x)), _integer("to", to), announce((x,), ()))

    def receive(self, out: Any, source: int) -> Any:
        receiving = byref(_output_layout(out)), _integer("source", source)
        c.receive(self._address, *receiving, announce((), (out,)))
        return out

    def send_receive(self, x: Operand, to: int, source: int, *, out: Any = None) -> Any:
        """Both at once, as a ring needs. By default, what is received is shaped like x."""
        x = queued_operand(x)
        out = _like(x) if out is None else out
        sending = byref(layout_of(x)), _integer("to", to)
        receiving = byref(_output_layout(out)), _integer("source", source)
        c.send_receive(self._address, *sending, *receiving, announce((x,), (out,)))
        return out
