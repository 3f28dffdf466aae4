"""A run as a checkpoint of sharded tensors. docs/formats.md has the names and the metadata."""

import json
import os
import tempfile
from collections.abc import Iterator
from ctypes import byref, c_int64, pointer
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn, optim

from .._dist import library as c
from .._dist.checkpoint import Checkpoint
from .._library import DTYPES, MAX_RANK, c_text
from .._tensor import LONG_DTYPES, layout_of
from . import workers
from .parameters import is_sharded, slots

_FORMAT = 1
Folder = str | os.PathLike[str]


def _follows(value: Tensor, parameter: Tensor) -> bool:
    """Whether it is the parameter, or a state with its rows, and those are sharded."""
    return is_sharded(parameter) and value.dim() > 0


def _pieces(entries: dict[str, tuple[Tensor, Tensor]]) -> Iterator[c.Piece]:
    for name, (value, parameter) in entries.items():
        shape, first = value.shape, 0
        if _follows(value, parameter):
            shape, first = slots[parameter].shape, slots[parameter].own.start
        elif workers.number():
            continue
        lengths, offsets = (c_int64 * MAX_RANK)(*shape), (c_int64 * MAX_RANK)(first)
        yield c.Piece(c_text(name), pointer(layout_of(value)), lengths, offsets)


def _groups_of(optimizer: optim.Optimizer, state: dict[str, Tensor]) -> list[dict[str, Any]]:
    names = {id(tensor): name for name, tensor in state.items()}
    return [
        group | {"params": [names[id(parameter)] for parameter in group["params"]]}
        for group in optimizer.param_groups
    ]


def _number(value: Any) -> Any:
    if getattr(value, "ndim", None) != 0:
        raise TypeError(f"a checkpoint keeps JSON, and cannot keep a {type(value).__name__}")
    return value.item()


def save(
    directory: Folder,
    model: nn.Module,
    state: dict[str, Tensor],
    optimizer: optim.Optimizer,
    progress: dict[str, int],
    extra: Any,
) -> None:
    random = torch.get_rng_state()
    entries = {f"model/{name}": (tensor, tensor) for name, tensor in state.items()}
    entries["random"] = random, random
    number, plain = c_int64(), {}
    workers.agree({"the folder": os.fspath(directory), **progress})
    with workers.together():
        path = c_text(os.fsencode(directory))
        for name, tensor in state.items():
            for key, value in optimizer.state.get(tensor, {}).items():
                if isinstance(value, Tensor):
                    entries[f"optimizer/{name}/{key}"] = value, tensor
                else:
                    plain[f"optimizer/{name}/{key}"] = value
        configs = {
            name: json.loads(getattr(model, name).to_json_string())
            for name in ("config", "generation_config")
            if hasattr(getattr(model, name, None), "to_json_string")
        }
        about = {"training": _FORMAT, **progress, "extra": extra, "class": type(model).__name__}
        about |= {"optimizer": type(optimizer).__name__, "groups": _groups_of(optimizer, state)}
        text = c_text(json.dumps(about | {"state": plain, "configs": configs}, default=_number))
        if workers.number() == 0:
            c.begin_save(path, byref(number))
    number = c_int64(workers.share(number.value)[0])
    with workers.together():
        pieces = list(_pieces(entries))
        c.write_pieces(
            path, number, workers.number(), (c.Piece * len(pieces))(*pieces), len(pieces)
        )
    with workers.together():
        if workers.number() == 0:
            c.commit_save(path, number, workers.count(), text)


def _open(directory: Folder) -> tuple[Checkpoint, dict[str, Any]]:
    checkpoint = Checkpoint(directory)
    about = checkpoint.metadata
    if not isinstance(about, dict) or "training" not in about:
        raise ValueError(f"{directory} is a checkpoint of tensors, not of a training run")
    if about["training"] > _FORMAT:
        raise ValueError(f"{directory} has format {about['training']}; it needs a newer samebits")
    return checkpoint, about


def _read(checkpoint: Checkpoint, name: str, parameter: Tensor | None = None) -> Tensor:
    dtype = getattr(torch, LONG_DTYPES[DTYPES.index(checkpoint.dtypes[name])])
    shape = list(checkpoint.shapes[name])
    offsets = [0] * len(shape)
    if shape and parameter is not None and is_sharded(parameter):
        shape[0], offsets[0] = len(parameter), slots[parameter].own.start
    return checkpoint.read(name, offsets=offsets, out=torch.empty(shape, dtype=dtype))


def _check_fit(
    checkpoint: Checkpoint,
    about: dict[str, Any],
    state: dict[str, Tensor],
    optimizer: optim.Optimizer,
) -> None:
    def spell(dtype: str, shape: Any) -> str:
        return f"{dtype}{list(shape)}"

    ours = {
        f"model/{name}": spell(
            DTYPES[layout_of(x).dtype], slots[x].shape if x in slots else x.shape
        )
        for name, x in state.items()
    }
    theirs = {
        name: spell(checkpoint.dtypes[name], shape)
        for name, shape in checkpoint.shapes.items()
        if name.startswith("model/")
    }
    for name in ours | theirs:
        if ours.get(name) != theirs.get(name):
            raise ValueError(
                f"{name} is {theirs.get(name, 'absent')} in the checkpoint, "
                f"but {ours.get(name, 'absent')} in the model"
            )
    groups = [group["params"] for group in _groups_of(optimizer, state)]
    if (type(optimizer).__name__, groups) != (
        about["optimizer"],
        [g["params"] for g in about["groups"]],
    ):
        raise ValueError(
            f"the checkpoint's {about['optimizer']} is another optimiser, or has other groups"
        )


def load(
    directory: Folder, state: dict[str, Tensor], optimizer: optim.Optimizer
) -> tuple[dict[str, int], Any]:
    with workers.together():
        checkpoint, about = _open(directory)
        _check_fit(checkpoint, about, state, optimizer)
    workers.agree({"the checkpoint's step": about["step"]})
    with workers.together(), torch.no_grad():
        optimizer.state.clear()
        for name in (*checkpoint.shapes, *about["state"]):
            kind, _, rest = name.partition("/")
            if kind == "model":
                state[rest].copy_(_read(checkpoint, name, state[rest]))
            elif kind == "optimizer":
                owner, _, key = rest.rpartition("/")
                is_plain = name in about["state"]
                value = about["state"][name] if is_plain else _read(checkpoint, name, state[owner])
                optimizer.state[state[owner]][key] = value
        for group, saved in zip(optimizer.param_groups, about["groups"], strict=True):
            for key, value in saved.items():
                if key != "params":
                    group[key] = tuple(value) if isinstance(group.get(key), tuple) else value
        torch.set_rng_state(_read(checkpoint, "random"))
    return about, about["extra"]


def export(directory: Folder, folder: Folder) -> None:
    """Writes a training checkpoint's model as a Hugging Face folder, from one process."""
    from safetensors.torch import save_file

    checkpoint, about = _open(directory)
    if "config" not in about["configs"]:
        raise ValueError(f"{directory} holds a {about['class']}, which is no transformers model")
    names = [name for name in checkpoint.shapes if name.startswith("model/")]
    tensors = {name.removeprefix("model/"): _read(checkpoint, name) for name in names}
    dtype = next(x.dtype for x in tensors.values() if x.is_floating_point())
    about["configs"]["config"] |= {"architectures": [about["class"]], "dtype": str(dtype)[6:]}
    Path(folder).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as staging:
        save_file(tensors, Path(staging, "model.safetensors"), {"format": "pt"})
        for name, config in about["configs"].items():
            Path(staging, f"{name}.json").write_text(json.dumps(config, indent=2) + "\n")
        for file in list(Path(staging).iterdir()):
            file.replace(Path(folder, file.name))
