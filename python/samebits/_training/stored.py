"""A training checkpoint, opened for reading. docs/formats.md has the names and the metadata."""

import os
from typing import Any

import torch
from torch import Tensor

from .._dist.checkpoint import Checkpoint
from .._library import DTYPES
from .._tensor import LONG_DTYPES
from .parameters import is_sharded, slots
from .rows import as_rows

FORMAT = 2
Folder = str | os.PathLike[str]


class Stored(Checkpoint):
    def __init__(self, directory: Folder) -> None:
        super().__init__(directory)
        about = self.metadata
        if not isinstance(about, dict) or "training" not in about:
            raise ValueError(f"{directory} is a checkpoint of tensors, not of a training run")
        if (version := about["training"]) > FORMAT:
            raise ValueError(f"{directory} has format {version}; it needs a newer samebits")
        self.about: dict[str, Any] = about

    def names_under(self, kind: str) -> list[str]:
        """Those of the tensors called KIND/NAME."""
        return [name.partition("/")[2] for name in self.shapes if name.startswith(f"{kind}/")]

    def tensor(self, name: str, parameter: Tensor | None = None) -> Tensor:
        """If it goes with a sharded parameter and is no scalar, only this worker's rows."""
        dtype = getattr(torch, LONG_DTYPES[DTYPES.index(self.dtypes[name])])
        shape = list(self.shapes[name])
        if not shape or parameter is None or not is_sharded(parameter):
            return self.read(name, out=torch.empty(shape, dtype=dtype))
        own = slots[parameter].own
        rows = torch.empty(own.stop - own.start, *shape[1:], dtype=dtype)
        return as_rows(self.read(name, offsets=[own.start] + [0] * (len(shape) - 1), out=rows))
