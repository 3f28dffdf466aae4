"""The loop over a global batch's micro-batches, and what a run must remember."""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn, optim

from .._mode import collectives, switch
from .._tensor import digest
from . import (
    agreement,
    checkpoint,
    clipping,
    mutation,
    optimizers,
    randomness,
    reachable,
    rounds,
    workers,
)
from .parameters import Slot, is_sharded, slots, whole_of
from .rows import as_rows
from .sharding import local_state_dict, units_in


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
    for name, tensor in local_state_dict(model).items():
        if isinstance(tensor, Tensor):
            unique.setdefault(id(tensor), (name, tensor))
    return dict(unique.values())


def digest_of_weights(model: nn.Module) -> str:
    """Every worker must ask, and all raise if their weights differ."""
    workers.refuse_in_a_loop("digest")
    digests = {name: digest(whole_of(x)) for name, x in state_of(model).items()}
    workers.agree({f"the values of {name}": found for name, found in digests.items()})
    text = "".join(f"{name} {found}\n" for name, found in digests.items())
    return digest(torch.frombuffer(bytearray(text.encode()), dtype=torch.uint8))


class Training:
    """Makes a model's training the same on any number of workers. Each of them has one.

    It takes every optimiser that steps the model: one, or a list. `step` counts the steps of the
    first, which is `optimizer`, and `position` the samples that have given gradients.
    """

    def __init__(
        self,
        model: nn.Module,
        optimizer: optim.Optimizer | Sequence[optim.Optimizer],
        *,
        seed: int = 0,
    ) -> None:
        self.optimizers = list(optimizer) if isinstance(optimizer, Sequence) else [optimizer]
        if not self.optimizers:
            raise ValueError("Training needs an optimiser")
        self.model, self.optimizer, self.seed = model, self.optimizers[0], seed
        self.step = self.position = 0
        collectives.for_any_workers.add(self)
        self.worker, self.workers = workers.number(), workers.count()
        self._drawing_loops = 0  # of this step: those in which a micro-batch drew a random number
        self._drawing_evaluations = 0  # those of them that ran in eval() mode and gave no gradient
        self._attributes = mutation.Attributes(model.named_modules)
        replicated = [p for p in model.parameters() if not is_sharded(p)]
        for parameter in replicated:
            Slot(parameter)
        self._groups = [*units_in(model), rounds.Group(replicated)]
        self._slots = {
            id(parameter): slot
            for group in self._groups
            for parameter, slot in zip(group.parameters, group.slots, strict=True)
        }
        clipping.install()
        optimizers.forget_others(model)
        for one in self.optimizers:
            optimizers.adopt(one)
        self.optimizer.register_step_post_hook(self._count_step)

    def _count_step(self, *_: object) -> None:
        self._begin_step(self.step + 1)

    def _begin_step(self, step: int) -> None:
        self.step = step
        self._drawing_loops = self._drawing_evaluations = 0

    def _progress(self) -> dict[str, int]:
        progress = {"seed": self.seed, "step": self.step, "position": self.position}
        return progress | {
            "drawing_loops": self._drawing_loops,
            "drawing_evaluations": self._drawing_evaluations,
        }

    def _check(self, size: int) -> None:
        """What could only go wrong later, and silently."""
        if not switch.is_enabled():
            raise RuntimeError("training needs the mode: call samebits.torch.enable() first")
        if size < 1:
            raise ValueError(f"size is {size}, but must be at least 1")
        for name, parameter in self.model.named_parameters():
            if id(parameter) not in self._slots:
                raise ValueError(
                    f"{name} was added after the Training was made, or was sharded with a module "
                    "outside its model. Make a Training of the whole model"
                )
        for optimizer in self.optimizers:
            optimizers.check(optimizer, self.model)
        optimizers.refuse_others(self.model)
        mutation.refuse_running_statistics(self.model)

    @contextlib.contextmanager
    def _watching(self, *roots: Any) -> Iterator[None]:
        """Around a loop: refuses what one micro-batch would pass on to the worker's next."""
        values = mutation.values_in(self.model)
        workers.agree(values)
        found = reachable.find((Tensor, *randomness.GENERATORS), self.model, *slots, *roots)
        generators = randomness.OwnGenerators(found)
        outsiders = optimizers.Outsiders(found, self.model)
        buffers = mutation.OtherBuffers(found, self.model)
        del found
        yield
        outsiders.note_gradients()
        with workers.together():
            generators.check()
            mutation.check_values(self.model, values)
            buffers.check()

    @contextlib.contextmanager
    def _summing_gradients(self, samples: int) -> Iterator[None]:
        """Around a loop. If it fails, every gradient is as it was before."""
        parameters = list(self.model.parameters())
        own = [self._slots[id(parameter)] for parameter in parameters]
        grads = [parameter.grad for parameter in parameters]
        self.model.zero_grad()
        optimizers.awaiting_gradients.update(self.optimizers)
        try:
            yield
            with torch.no_grad():
                totals = [slot.total_gradient(p) for slot, p in zip(own, parameters, strict=True)]
                for at, (grad, total) in enumerate(zip(grads, totals, strict=True)):
                    if total is not None:
                        total = as_rows(total) if is_sharded(parameters[at]) else total
                        grads[at] = total if grad is None else grad.add_(total)
                        optimizers.note_summed(grads[at])
            optimizers.awaiting_gradients.difference_update(self.optimizers)
            self.position += samples * any(total is not None for total in totals)
        finally:
            for parameter, slot, grad in zip(parameters, own, grads, strict=True):
                slot.forget_gradients()
                parameter.grad = grad

    @contextlib.contextmanager
    def _drawing(self, index: int, earlier_loops: int, drew: list[bool]) -> Iterator[None]:
        """Around a micro-batch: keys the random numbers, and appends whether it drew any."""
        key = f"{self.seed} {self.step} {index}" + (f" {earlier_loops}" if earlier_loops else "")
        with randomness.keyed(key):
            fresh = randomness.comparable(randomness.get_states())
            yield
            drew.append(randomness.comparable(randomness.get_states()) != fresh)

    def micro_batches(
        self, batch: Sequence[Any], size: int = 1, collate: Callable[[Any], Any] | None = None
    ) -> Iterator[Any]:
        """Cuts the global batch into runs of `size`, and yields this worker's, through `collate`.

        Call backward() on each. When the loop ends, every parameter's `grad` has been given the
        tree over all the micro-batches. Every worker must run the loop to its end.
        """
        workers.refuse_in_a_loop("micro_batches")
        if self.workers > 1:
            facts = {f"the {name}": value for name, value in self._progress().items()}
            workers.agree(facts | agreement.facts_of(self.model, self.optimizers, batch, size))
        self._check(size)
        count = -(-len(batch) // size)
        drew: list[bool] = []
        position, is_training = self.position, self.model.training
        # A resumed program often skips the evaluation that followed its save, so that must not
        # move the numbers of training.
        earlier_loops = self._drawing_loops - self._drawing_evaluations * is_training
        with self._summing_gradients(len(batch)), self._watching(batch, collate), workers.looping():
            for index in range(self.worker, count + -count % self.workers, self.workers):
                with rounds.running(self._groups, has_micro_batch=index < count):
                    if index < count:
                        with self._drawing(index, earlier_loops, drew), self._attributes.watching():
                            part = batch[index * size : (index + 1) * size]
                            yield collate(part) if collate else part
        if any(workers.share(any(drew))):
            self._drawing_loops += 1
            self._drawing_evaluations += not is_training and self.position == position

    def full_state_dict(self) -> dict[str, Any]:
        """A copy of the model's state_dict, whole even if it is sharded. Every worker must ask."""
        workers.refuse_in_a_loop("full_state_dict")
        state = state_of(self.model)
        if self.workers > 1:
            workers.agree(agreement.values_of(state.items()))
        wholes = {
            id(x): whole_of(x) if is_sharded(x) else x.detach().clone() for x in state.values()
        }
        return {name: wholes.get(id(x), x) for name, x in local_state_dict(self.model).items()}

    def digest(self) -> str:
        """Of the model's whole weights. Every worker must ask."""
        return digest_of_weights(self.model)

    def save(self, directory: str | os.PathLike[str], extra: Any = None) -> None:
        """Replaces the checkpoint there, whole or not at all.

        `extra` is any plain data, such as a scheduler's state_dict(). Worker 0's is kept.
        """
        workers.refuse_in_a_loop("save")
        state = state_of(self.model)
        checkpoint.save(directory, self.model, state, self.optimizers, self._progress(), extra)

    def load(self, directory: str | os.PathLike[str]) -> Any:
        """Goes on from a checkpoint that any number of workers saved. Returns its `extra`."""
        workers.refuse_in_a_loop("load")
        state = state_of(self.model)
        about, extra = checkpoint.load(directory, self.model, state, self.optimizers)
        self.step, self.position, self.seed = about["step"], about["position"], about["seed"]
        self._drawing_loops = about["drawing_loops"]
        self._drawing_evaluations = about.get("drawing_evaluations", 0)
        optimizers.awaiting_gradients.difference_update(self.optimizers)
        return extra
