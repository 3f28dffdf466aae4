"""The loop over a global batch's micro-batches, and what a run must remember."""

import contextlib
import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn, optim

from .. import _library, _settings
from .._mode import guard, switch
from .._tensor import digest
from . import checkpoint, clipping, rounds, workers
from .parameters import Slot, is_sharded, slots, whole_of
from .sharding import Unit, fingerprints, units_in

# Each treats every element alone, so it can step a shard.
_ELEMENTWISE = (optim.SGD, optim.Adam, optim.AdamW, optim.Adamax, optim.NAdam, optim.RAdam,
                optim.RMSprop, optim.Adagrad, optim.Adadelta)  # fmt: skip


def pad(rows: Sequence[Sequence[int]], pad_id: int = 0) -> dict[str, Tensor]:
    """Lists of token ids as a causal model's inputs, padded on the right to the longest."""
    tensors = [torch.as_tensor(row, dtype=torch.int64) for row in rows]
    labels = nn.utils.rnn.pad_sequence(tensors, batch_first=True, padding_value=-100)
    mask = labels != -100
    return {
        "input_ids": labels.where(mask, pad_id),
        "attention_mask": mask.long(),
        "labels": labels,
    }


def state_of(model: nn.Module) -> dict[str, Tensor]:
    """Its parameters and persistent buffers, with a tied one under its first name alone."""
    unique: dict[int, tuple[str, Tensor]] = {}
    for name, tensor in model.state_dict(keep_vars=True).items():
        unique.setdefault(id(tensor), (name, tensor))
    return dict(unique.values())


class Training:
    """Makes a model's training the same on any number of workers. Each of them has one.

    `step` counts the optimiser's steps, and `position` the samples that have given gradients.
    """

    def __init__(self, model: nn.Module, optimizer: optim.Optimizer, *, seed: int = 0) -> None:
        self.model, self.optimizer, self.seed = model, optimizer, seed
        self.step = self.position = 0
        self.worker, self.workers = workers.number(), workers.count()
        self._units = units_in(model)
        replicated = [p for p in model.parameters() if not is_sharded(p)]
        for parameter in replicated:
            Slot(parameter)
        self._groups = [*self._units, rounds.Group(replicated)]
        self._has_checked = False
        clipping.install()
        optimizer.register_step_post_hook(self._count_step)

    def _count_step(self, *_: object) -> None:
        self.step += 1

    def _check(self) -> None:
        """What could only go wrong later, and silently."""
        stepped = [p for group in self.optimizer.param_groups for p in group["params"]]
        if not switch.is_enabled():
            raise RuntimeError("training needs the mode: call samebits.torch.enable() first")
        if not all(parameter in slots for parameter in stepped):
            raise ValueError("the optimiser has a parameter that the model has not")
        if self._units and type(self.optimizer) not in _ELEMENTWISE:
            names = ", ".join(kind.__name__ for kind in _ELEMENTWISE)
            raise ValueError(f"a sharded model needs an elementwise optimiser: {names}")
        for name, module in self.model.named_modules():
            if module.training and getattr(module, "track_running_stats", False):
                raise ValueError(f"the running statistics of {name} would depend on the worker")

    def _facts(self, batch: Sequence[Any], size: int) -> dict[str, Any]:
        facts = {
            "the numerics version": _library.NUMERICS_VERSION,
            "PyTorch's version": str(torch.__version__).partition("+")[0],
            "the level": _settings.current_settings().level,
            "strictness": guard.is_strict,
            "the seed": self.seed,
            "the step": self.step,
            "the size of the batch": len(batch),
            "the size of a micro-batch": size,
            "the optimiser": type(self.optimizer).__name__,
            "which modules are in training mode": [m.training for m in self.model.modules()],
            "which parameters train": [p.requires_grad for p in self.model.parameters()],
        }
        for at, group in enumerate(self.optimizer.param_groups):
            facts |= {f"{key} of group {at}": repr(group[key]) for key in group if key != "params"}
        if not self._has_checked and self.workers > 1:
            named = (*self.model.named_parameters(), *self.model.named_buffers())
            facts |= fingerprints((name, x) for name, x in named if not is_sharded(x))
        return facts

    @contextlib.contextmanager
    def _round(self, index: int, has_work: bool) -> Iterator[None]:
        outer = torch.get_rng_state()
        key = hashlib.sha256(f"{self.seed} {self.step} {index}".encode()).digest()
        torch.default_generator.manual_seed(int.from_bytes(key[:8], "little"))
        Unit.is_in_a_round = True
        try:
            yield
            for group in self._groups if has_work else ():
                if not getattr(group, "has_reduced", False):
                    rounds.ask(rounds.REDUCE, group)
            rounds.finish()
        finally:
            torch.set_rng_state(outer)
            Unit.is_in_a_round = False
            for unit in self._units:
                unit.end_round()
            for group in self._groups:
                group.folded = 0
                group.waiting.clear()

    def micro_batches(
        self, batch: Sequence[Any], size: int = 1, collate: Callable[[Any], Any] | None = None
    ) -> Iterator[Any]:
        """Cuts the global batch into runs of `size`, and yields this worker's, through `collate`.

        Call backward() on each. When the loop ends, every parameter's `grad` has been given the
        tree over all the micro-batches. Every worker must run the loop to its end.
        """
        workers.agree(self._facts(batch, size))
        self._check()
        if size < 1:
            raise ValueError(f"size is {size}, but must be at least 1")
        self._has_checked = True
        parameters = list(self.model.parameters())
        earlier = [parameter.grad for parameter in parameters]
        self.model.zero_grad()
        count = -(-len(batch) // size)
        try:
            for index in range(self.worker, count + -count % self.workers, self.workers):
                with self._round(index, index < count):
                    if index < count:
                        part = batch[index * size : (index + 1) * size]
                        yield collate(part) if collate else part
            with torch.no_grad():
                totals = [slots[parameter].total_gradient(parameter) for parameter in parameters]
            self.position += len(batch) * any(total is not None for total in totals)
            for at, (grad, total) in enumerate(zip(earlier, totals, strict=True)):
                if total is not None:
                    earlier[at] = total if grad is None else grad.add_(total)
        finally:
            for parameter, grad in zip(parameters, earlier, strict=True):
                slots[parameter].forget_gradients()
                parameter.grad = grad

    def digest(self) -> str:
        """Of the model's whole weights. Every worker must ask."""
        lines = (f"{name} {digest(whole_of(x))}\n" for name, x in state_of(self.model).items())
        return digest(torch.frombuffer(bytearray("".join(lines).encode()), dtype=torch.uint8))

    def save(self, directory: str | os.PathLike[str], extra: Any = None) -> None:
        """Replaces the checkpoint there, whole or not at all. `extra` is kept as JSON."""
        progress = {"step": self.step, "position": self.position, "seed": self.seed}
        checkpoint.save(
            directory, self.model, state_of(self.model), self.optimizer, progress, extra
        )

    def load(self, directory: str | os.PathLike[str]) -> Any:
        """Goes on from a checkpoint that any number of workers saved. Returns its `extra`."""
        progress, extra = checkpoint.load(directory, state_of(self.model), self.optimizer)
        self.step, self.position, self.seed = (
            progress[key] for key in ("step", "position", "seed")
        )
        return extra
