"""Saves and loads a run, as a checkpoint of sharded tensors."""

import collections
import dataclasses
import functools
import json
import os
from collections.abc import Iterator, Sequence
from ctypes import byref, c_int64, pointer
from typing import Any

import torch
from torch import Tensor, nn, optim

from .._dist import library as c
from .._library import DTYPES, MAX_RANK, c_text
from .._tensor import layout_of
from . import agreement, export, randomness, workers
from .optimizers import check as check_optimizer
from .optimizers import refuse_others
from .parameters import is_sharded, slots
from .rows import Rows, plain
from .stored import FORMAT, Folder, Stored
from .values import Decoder, Encoder

State = dict[str, Tensor]


def _names_in_groups(optimizer: optim.Optimizer, state: State) -> list[list[str]]:
    names = {id(tensor): name for name, tensor in state.items()}
    return [[names[id(p)] for p in group["params"]] for group in optimizer.param_groups]


def _with_extra_state(model: nn.Module) -> dict[str, nn.Module]:
    stock = nn.Module.get_extra_state
    return {name: m for name, m in model.named_modules() if type(m).get_extra_state is not stock}


class _Contents:
    """The tensors of a save, and for each that is sharded, the parameter whose rows it has."""

    def __init__(self) -> None:
        self.encoder = Encoder()
        self.tensors = self.encoder.tensors
        self.parameters: dict[str, Tensor] = {}

    def add(self, name: str, tensor: Tensor, parameter: Tensor) -> None:
        self.tensors[name] = tensor
        if is_sharded(parameter) and tensor.dim():
            self.parameters[name] = parameter

    def encode_for(self, parameter: Tensor, value: Any, path: str) -> Any:
        own = Encoder()
        node = own.encode(value, path)
        for name, tensor in own.tensors.items():
            self.add(name, tensor, parameter)
        return node

    def encode_optimizer(self, optimizer: optim.Optimizer, state: State, path: str) -> Any:
        about = {"class": type(optimizer).__name__, "params": _names_in_groups(optimizer, state)}
        if type(optimizer).state_dict is not optim.Optimizer.state_dict:
            return about | {"state_dict": self.encoder.encode(optimizer.state_dict(), path)}
        groups = [{k: v for k, v in g.items() if k != "params"} for g in optimizer.param_groups]
        shared = {k: v for k, v in optimizer.state.items() if not isinstance(k, Tensor)}
        return about | {
            "groups": self.encoder.encode(groups, f"{path}-groups"),
            "shared": self.encoder.encode(shared, f"{path}-shared"),
            "state": {
                name: self.encode_for(tensor, optimizer.state[tensor], f"{path}/{name}")
                for name, tensor in state.items()
                if tensor in optimizer.state
            },
        }

    def replicated(self) -> Iterator[tuple[str, Tensor]]:
        """Those that every worker must have alike, since only worker 0's are written. A scalar in
        `extra`, such as the last loss, may differ, and so may the random state.
        """
        for name, tensor in self.tensors.items():
            if isinstance(tensor, Rows) and name not in self.parameters:
                raise TypeError(
                    f"{name} has only this worker's rows of a sharded tensor. Keep a whole one, "
                    "as Training.full_state_dict gives"
                )
            if name.startswith(("model/", "grad/")) or (name.startswith("extra") and tensor.dim()):
                yield name, tensor

    def pieces(self) -> Iterator[c.Piece]:
        for name, tensor in self.tensors.items():
            shape, first = tensor.shape, 0
            if name in self.parameters:
                slot = slots[self.parameters[name]]
                shape, first = slot.shape, slot.own.start
            elif workers.number():
                continue
            lengths, offsets = (c_int64 * MAX_RANK)(*shape), (c_int64 * MAX_RANK)(first)
            yield c.Piece(c_text(name), pointer(layout_of(plain(tensor))), lengths, offsets)


def save(
    directory: Folder,
    model: nn.Module,
    state: State,
    optimizers: Sequence[optim.Optimizer],
    progress: dict[str, int],
    extra: Any,
) -> None:
    workers.agree({"the folder": os.fspath(directory), **progress})
    contents = _Contents()
    with workers.together():  # whatever is refused here leaves the folder untouched
        refuse_others(model)
        for name, tensor in state.items():
            contents.add(f"model/{name}", tensor, tensor)
            if tensor.is_leaf and tensor.grad is not None:
                grad = tensor.grad.to_dense() if tensor.grad.is_sparse else tensor.grad
                contents.add(f"grad/{name}", grad, tensor)
        about = {"training": FORMAT, **progress, **export.describe(model), "optimizers": []}
        for at, optimizer in enumerate(optimizers):
            check_optimizer(optimizer, model)
            path = f"optimizer-{at}" if at else "optimizer"
            about["optimizers"].append(contents.encode_optimizer(optimizer, state, path))
        modules = {name: m.get_extra_state() for name, m in _with_extra_state(model).items()}
        rest = {"extra": extra, "modules": modules, "random": randomness.get_states()}
        about |= {name: contents.encoder.encode(value, name) for name, value in rest.items()}
        path_text, text = c_text(os.fsencode(directory)), c_text(json.dumps(about, default=int))
        replicated, pieces = list(contents.replicated()), list(contents.pieces())
    if workers.count() > 1:
        workers.agree(agreement.values_of(replicated))
    _write(path_text, pieces, text)


def _write(path: bytes, pieces: list[c.Piece], metadata: bytes) -> None:
    number, me = c_int64(), workers.number()
    with workers.together():
        if me == 0:
            c.begin_save(path, byref(number))
    number = c_int64(workers.share(number.value)[0])
    with workers.together():
        c.write_pieces(path, number, me, (c.Piece * len(pieces))(*pieces), len(pieces))
    with workers.together():
        if me == 0:
            c.commit_save(path, number, workers.count(), metadata)


def _check_model(stored: Stored, state: State) -> None:
    def spell(dtype: str, shape: Any) -> str:
        return f"{dtype}{list(shape)}"

    ours = {
        name: spell(DTYPES[layout_of(plain(x)).dtype], slots[x].shape if x in slots else x.shape)
        for name, x in state.items()
    }
    theirs = {
        name: spell(stored.dtypes[f"model/{name}"], stored.shapes[f"model/{name}"])
        for name in stored.names_under("model")
    }
    for name in ours | theirs:
        if ours.get(name) != theirs.get(name):
            raise ValueError(
                f"model/{name} is {theirs.get(name, 'absent')} in the checkpoint, "
                f"but {ours.get(name, 'absent')} in the model"
            )


def _are_alike(a: Any, b: Any) -> bool:
    return (
        isinstance(a, Tensor) and isinstance(b, Tensor) and (a.shape, a.dtype) == (b.shape, b.dtype)
    )


@dataclasses.dataclass
class _SavedOptimizer:
    name: str
    params: list[list[str]]
    groups: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    state: dict[Any, Any] = dataclasses.field(default_factory=dict)
    state_dict: Any = None  # in place of those two, for a class that has a state_dict of its own

    def restore(self, optimizer: optim.Optimizer) -> None:
        if self.state_dict is not None:
            optimizer.load_state_dict(self.state_dict)
            return
        optimizer.state.clear()
        optimizer.state.update(self.state)
        # The program may hold a setting that is a tensor, such as lr, and change it in place.
        taken: dict[int, Tensor] = {}
        for group, saved in zip(optimizer.param_groups, self.groups, strict=True):
            for key, value in saved.items():
                held = group.get(key)
                if _are_alike(held, value) and taken.setdefault(id(held), value) is value:
                    held.copy_(value)
                else:
                    group[key] = value


def _read_optimizer(stored: Stored, about: Any, state: State, decoder: Decoder) -> _SavedOptimizer:
    saved = _SavedOptimizer(about["class"], about["params"])
    if "state_dict" in about:
        saved.state_dict = decoder.decode(about["state_dict"])
        return saved
    saved.groups, saved.state = decoder.decode([about["groups"], about["shared"]])
    for name, node in about["state"].items():
        read = functools.partial(stored.tensor, parameter=state[name])
        saved.state[state[name]] = Decoder(read).decode(node)
    return saved


def _read_run(stored: Stored, state: State) -> dict[str, Any]:
    about, decoder = stored.about, Decoder(stored.tensor)
    optimizers = [_read_optimizer(stored, one, state, decoder) for one in about["optimizers"]]
    values = {name: decoder.decode(about[name]) for name in ("extra", "modules", "random")}
    return about | values | {"optimizers": optimizers}


def _restore_milestones(value: Any) -> Any:
    """JSON turned the steps of a MultiStepLR into texts, which no step would ever equal."""
    if isinstance(value, list):
        return list(map(_restore_milestones, value))
    if not isinstance(value, dict):
        return value
    found = {key: _restore_milestones(item) for key, item in value.items()}
    if "last_epoch" in found and isinstance(steps := found.get("milestones"), dict):
        found["milestones"] = collections.Counter({json.loads(k): n for k, n in steps.items()})
    return found


def _read_run_of_format_1(
    stored: Stored, state: State, optimizer: optim.Optimizer
) -> dict[str, Any]:
    """It has one optimiser and PyTorch's random state alone, and its values are plain JSON."""
    about = stored.about
    saved = _SavedOptimizer(about["optimizer"], [group.pop("params") for group in about["groups"]])
    tuples = {key for key, value in optimizer.param_groups[0].items() if isinstance(value, tuple)}
    saved.groups = [
        {key: tuple(value) if key in tuples else value for key, value in group.items()}
        for group in about["groups"]
    ]
    for name in (*stored.shapes, *about["state"]):
        if name.startswith("optimizer/"):
            owner, _, key = name.removeprefix("optimizer/").rpartition("/")
            is_json = name in about["state"]
            value = about["state"][name] if is_json else stored.tensor(name, state[owner])
            saved.state.setdefault(state[owner], {})[key] = value
    random = randomness.get_states() | {"torch": stored.tensor("random")}
    run = {"optimizers": [saved], "modules": {}, "random": random, "drawing_loops": 0}
    return about | run | {"extra": _restore_milestones(about["extra"])}


def _check_optimizers(
    saved: list[_SavedOptimizer], optimizers: Sequence[optim.Optimizer], state: State
) -> None:
    if len(saved) != len(optimizers):
        raise ValueError(
            f"the checkpoint has the optimisers {[one.name for one in saved]}, but the Training "
            f"has {[type(one).__name__ for one in optimizers]}"
        )
    for one, optimizer in zip(saved, optimizers, strict=True):
        if (one.name, one.params) != (type(optimizer).__name__, _names_in_groups(optimizer, state)):
            raise ValueError(
                f"the checkpoint's {one.name} is another optimiser, or has other groups"
            )


def load(
    directory: Folder, model: nn.Module, state: State, optimizers: Sequence[optim.Optimizer]
) -> tuple[dict[str, Any], Any]:
    """Every worker reads all of its share first, so that a refusal leaves the run as it was."""
    with workers.together():
        stored = Stored(directory)
        _check_model(stored, state)
        for optimizer in optimizers:
            check_optimizer(optimizer, model)
        if stored.about["training"] == 1:
            run = _read_run_of_format_1(stored, state, optimizers[0])
        else:
            run = _read_run(stored, state)
        _check_optimizers(run["optimizers"], optimizers, state)
        weights, grads = (
            {
                name: stored.tensor(f"{kind}/{name}", state[name])
                for name in stored.names_under(kind)
            }
            for kind in ("model", "grad")
        )
    workers.agree({"the checkpoint's step": run["step"]})
    with workers.together(), torch.no_grad():
        for name, tensor in state.items():
            tensor.copy_(weights.pop(name))
            tensor.grad = grads.get(name)
        for saved, optimizer in zip(run["optimizers"], optimizers, strict=True):
            saved.restore(optimizer)
        for name, value in run["modules"].items():
            model.get_submodule(name).set_extra_state(value)
        randomness.set_states(run["random"])
    return run, run["extra"]
