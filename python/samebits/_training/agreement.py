"""What the workers compare, so that a difference between them cannot reach the weights unseen."""

import dataclasses
import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn, optim

from .. import _library, _settings
from .._mode import guard
from .._tensor import digest
from .rows import Rows

_SCALARS = {int, float, bool, str, bytes, range, type(None)}


def bytes_of(tensor: Tensor) -> Tensor:
    """The elements in row-major order. Unlike the library's digest, this takes every dtype."""
    dense = tensor.detach().to_dense().resolve_conj().resolve_neg()
    flat = dense.contiguous().view(-1)
    return flat.as_strided(flat.shape, (1,)).view(torch.uint8)


def _digest_of_tensor(tensor: Tensor) -> str:
    """A sparse one, such as a graph's edges, may be far too large to make dense."""
    if tensor.layout is torch.strided:
        return digest(bytes_of(tensor))
    entries = tensor.detach().to_sparse()
    return digest(bytes_of(entries._indices())) + digest(bytes_of(entries._values()))


def values_of(named: Iterable[tuple[str, Tensor]]) -> dict[str, str]:
    """A digest of each tensor that is not sharded, as facts for `workers.agree`."""
    return {
        f"the values of {name}": _digest_of_tensor(tensor)
        for name, tensor in named
        if not isinstance(tensor, Rows)
    }


def _describe(value: Any) -> Iterator[str]:
    """Texts that are equal for equal contents. Of an unknown object, there is only its type."""
    yield type(value).__name__
    if type(value) in _SCALARS or isinstance(value, np.generic):
        yield repr(value)
    elif isinstance(value, Tensor) and not value.is_nested:
        yield _digest_of_tensor(value)
    elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
        yield digest(np.frombuffer(value.tobytes(), np.uint8))
    elif isinstance(value, np.ndarray):
        yield from _describe(value.tolist())
    elif isinstance(value, list | tuple) and _SCALARS.issuperset(map(type, value)):
        yield repr(value)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _describe(item)
    elif isinstance(value, Mapping | set | frozenset):
        items = value.items() if isinstance(value, Mapping) else value
        yield from sorted(map(digest_of, items))
    elif dataclasses.is_dataclass(value):
        fields = dataclasses.fields(value)
        yield from _describe(
            [getattr(value, field.name, None) for field in fields if field.compare]
        )


def digest_of(value: Any) -> str:
    text = "\n".join(_describe(value))
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:32]


def facts_of(
    model: nn.Module, optimizers: Sequence[optim.Optimizer], batch: Sequence[Any], size: int
) -> dict[str, Any]:
    facts = {
        "the numerics version": _library.NUMERICS_VERSION,
        "PyTorch's version": str(torch.__version__).partition("+")[0],
        "the level": _settings.current_settings().level,
        "the arithmetic": _settings.current_settings().arithmetic,
        "strictness": guard.is_strict,
        "the size of the batch": len(batch),
        "the size of a micro-batch": size,
        "the contents of the batch": digest_of(batch),
        "the optimisers": [type(optimizer).__name__ for optimizer in optimizers],
        "which modules are in training mode": [module.training for module in model.modules()],
        "which parameters train": [parameter.requires_grad for parameter in model.parameters()],
    }
    groups = (group for optimizer in optimizers for group in optimizer.param_groups)
    for at, group in enumerate(groups):
        facts |= {f"{key} of group {at}": repr(group[key]) for key in group if key != "params"}
    return facts
