"""Checkpoints of sharded tensors."""

import json
import os
import threading
import weakref
from collections.abc import Mapping, Sequence
from ctypes import POINTER, byref, c_char_p, c_int64, c_void_p
from typing import Any

from .. import _calls
from .._library import DTYPES, MAX_RANK, Layout, c_integer, c_text
from .._tensor import layout_of, wait_for_stream
from . import library as c
from .mesh import Mesh, writable
from .placements import Placements, to_c
from .sharded import ShardedTensor


def save(
    directory: str | os.PathLike[str], tensors: Mapping[str, ShardedTensor], metadata: Any = None
) -> None:
    """Replaces the checkpoint there, whole or not at all. Rank 0's `metadata` is kept, as JSON."""
    mesh = next((x.mesh for x in tensors.values() if isinstance(x, ShardedTensor)), None)
    if mesh is None:
        raise ValueError("a checkpoint needs a sharded tensor")
    with mesh._preparing() as address:
        wait_for_stream()
        for name, x in tensors.items():
            if not isinstance(x, ShardedTensor):
                raise TypeError(f"{name!r} is a {type(x).__name__}; distribute it first")
        names = (c_char_p * len(tensors))(*map(c_text, tensors))
        addresses = (c_void_p * len(tensors))(*(x._open_address for x in tensors.values()))
        path, text = c_text(os.fsencode(directory)), c_text(json.dumps(metadata))
    c.save(address, path, names, addresses, len(tensors), text)


class Checkpoint:
    """One that any number of ranks saved. Only `load` needs MPI."""

    def __init__(self, directory: str | os.PathLike[str]) -> None:
        self._address = POINTER(c.Checkpoint)()
        c.open_checkpoint(byref(self._address), c_text(os.fsencode(directory)))
        weakref.finalize(self, c.close_checkpoint, self._address).atexit = False
        self._lock = threading.Lock()
        shown = self._address.contents
        self._layouts: dict[str, Layout] = {
            shown.names[at].decode(): Layout.from_buffer_copy(shown.tensors[at])
            for at in range(shown.count)
        }
        self.shapes = {name: layout.shape for name, layout in self._layouts.items()}
        self.dtypes = {name: DTYPES[layout.dtype] for name, layout in self._layouts.items()}
        self.metadata_text: str = shown.metadata.decode()

    @property
    def metadata(self) -> Any:
        """What `save` was given. A C program may have saved a text that is not JSON."""
        return json.loads(self.metadata_text or "null")

    def read(self, name: str, *, offsets: Sequence[int] | None = None, out: Any = None) -> Any:
        """The whole tensor; or the part that starts at `offsets` and fills `out`."""
        if out is None:
            out = _calls.allocate(self._layouts.get(name, Layout()), None, None)
        rank = layout_of(out).rank
        if offsets is not None and len(offsets) != rank:
            raise ValueError(f"there are {len(offsets)} offsets for {rank} dims")
        starts = (c_int64 * MAX_RANK)(*(c_integer("an offset", at) for at in offsets or ()))
        with self._lock:
            c.read(self._address, c_text(name), starts, byref(writable(out)))
        return out

    def load(self, name: str, mesh: Mesh, placements: Placements) -> ShardedTensor:
        """Each rank reads only its part."""
        with mesh._preparing() as address:
            arguments, made = (c_text(name), to_c(placements, [*mesh.shape])), c_void_p()
        with self._lock:
            c.load(address, self._address, *arguments, byref(made))
        return ShardedTensor(mesh, made.value)
