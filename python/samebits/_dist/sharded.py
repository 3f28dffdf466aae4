"""Tensors that lie across a mesh."""

import weakref
from collections.abc import Sequence
from ctypes import byref, c_void_p
from typing import Any

import numpy as np

from .. import _calls, _native, _tensor
from .._library import DTYPES, Layout, c_integer
from .._tensor import Operand, as_operand, in_place, layout_of, wait_for_stream
from .._torch_tensors import Pin, is_torch
from . import library as c
from .mesh import Mesh, writable
from .placements import Placement, Placements, from_c, to_c


class ShardedTensor(_calls.Spread):
    """`distribute`, `from_local`, `Checkpoint.load` and the operators make them."""

    def __init__(self, mesh: Mesh, address: int | None, viewed: object = None) -> None:
        assert address
        self.mesh, self._address, self._viewed = mesh, address, viewed
        self._pin = Pin(viewed) if is_torch(viewed) else None
        weakref.finalize(self, c.release, address).atexit = False
        self._shown = c.Sharded.from_address(address)
        self.shape: tuple[int, ...] = self._shown.whole.shape
        self.dtype: str = DTYPES[self._shown.whole.dtype]
        self.offsets: tuple[int, ...] = tuple(self._shown.offsets[: len(self.shape)])
        placements = self._shown.placements[: len(mesh.shape)]
        self.placements: tuple[Placement, ...] = tuple(map(from_c, placements))

    def _check_view(self) -> None:
        if self._pin:
            self._pin.check()

    @property
    def _open_address(self) -> int:
        self._check_view()
        return self._address

    def __repr__(self) -> str:
        return f"<samebits.dist.ShardedTensor {self.dtype}{list(self.shape)} {self.placements}>"

    def __reduce__(self) -> Any:
        raise TypeError("a sharded tensor cannot be pickled or copied; see samebits.dist.save")

    def __array__(self, *_: object, **__: object) -> Any:
        raise TypeError("a sharded tensor is no array; take its .local, or .gather() it")

    @property
    def local(self) -> Any:
        """A view of this rank's part. If the tensor is partial, its first axis is of subtrees."""
        self._check_view()
        may_write = self._viewed is None or not _native.describe(self._viewed)[1]
        return _tensor.view_of(self._shown.local, self, may_write)

    def gather(self, root: int | None = None, *, out: Any = None) -> Any:
        """The whole tensor, on every rank; or on `root` alone, with None on the others."""
        with self.mesh._preparing():
            wait_for_stream()
            self._check_view()
            number = c.EVERY_RANK if root is None else c_integer("root", root, 32)
            if out is None and root in (None, self.mesh.rank):
                out = _calls.allocate(self._shown.whole, None, None)
            place = None if out is None else byref(writable(out))
        c.gather(self._address, number, place)
        return out

    def redistribute(self, placements: Placements) -> "ShardedTensor":
        """A copy in another layout."""
        with self.mesh._preparing():
            wait_for_stream()
            self._check_view()
            wanted, made = to_c(placements, [*self.mesh.shape]), c_void_p()
        c.redistribute(self._address, wanted, byref(made))
        return ShardedTensor(self.mesh, made.value)

    def _apply(
        self, name: str, inputs: Sequence[Any], out: Any, dtype: Any, attrs: dict[str, Any]
    ) -> Any:
        """An operator, with this among its inputs. Arrays and numbers count as replicated."""
        with self.mesh._preparing():
            wait_for_stream()
            if out is not None:
                raise TypeError(f"{name}: an operator on sharded tensors takes no out")
            for x in inputs:
                if isinstance(x, ShardedTensor):
                    x._check_view()
            wholes = [
                _tensor.Borrowed(x._shown.whole, x) if isinstance(x, ShardedTensor) else x
                for x in inputs
            ]
            wanted = None if dtype is None else _tensor.dtype_number(dtype)
            operands, stand_ins = _calls.prepare(wholes, wanted == DTYPES.index("f64"))
            usual = _calls.infer(name, stand_ins, attrs)[0].dtype
        sharded = [
            x if isinstance(x, ShardedTensor) else from_local(operand, self.mesh, {})
            for x, operand in zip(inputs, operands, strict=True)
        ]
        addresses = tuple(x._address for x in sharded)
        made = _native.call_sharded(name, addresses, usual if wanted is None else wanted, **attrs)
        outputs = tuple(ShardedTensor(self.mesh, address) for address in made)
        return outputs[0] if len(outputs) == 1 else outputs


def distribute(
    x: Operand | None, mesh: Mesh, placements: Placements, *, root: int | None = None
) -> ShardedTensor:
    """Copies each rank's part out of its own x; or with `root`, out of that rank's alone."""
    with mesh._preparing() as address:
        wait_for_stream()
        number = c.EVERY_RANK if root is None else c_integer("root", root, 32)
        wanted, made = to_c(placements, [*mesh.shape]), c_void_p()
        operand = as_operand(x) if root in (None, mesh.rank) else None
        layout = Layout() if operand is None else layout_of(operand)
    if root is not None:  # the others learn its dtype and shape
        told = np.frombuffer(memoryview(layout), np.uint8)
        c.broadcast(address, byref(layout_of(told)), number, None)
    c.distribute(address, byref(layout), number, wanted, byref(made))
    return ShardedTensor(mesh, made.value)


def from_local(local: Operand, mesh: Mesh, placements: Placements) -> ShardedTensor:
    """A view of the ranks' parts, of any lengths. Along partial axes it is their sum."""
    with mesh._preparing() as address:
        operand, made = as_operand(in_place("the local part", local)), c_void_p()
        is_changeable = isinstance(local, np.ndarray) and local.flags.writeable
        if is_changeable and not _tensor.is_readable(np.asarray(local)):
            raise ValueError(
                "the local part is misaligned or byte-swapped, so it cannot be viewed; pass an "
                "aligned copy in the machine's byte order"
            )
        arguments = byref(layout_of(operand)), to_c(placements, [*mesh.shape])
    c.from_local(address, *arguments, byref(made))
    return ShardedTensor(mesh, made.value, operand)
