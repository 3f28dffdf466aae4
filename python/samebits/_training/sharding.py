"""fully_shard: a module's parameters are whole only while it runs, forward or backward."""

from collections.abc import Iterable
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.utils import _pytree

from .._tensor import digest
from . import rounds, workers
from .parameters import Slot, slots

Module = TypeVar("Module", bound=nn.Module)


class Unit(rounds.Group):
    """The parameters of one call of fully_shard, and the places where modules keep them."""

    is_in_a_round = False

    def __init__(self, module: nn.Module, parameters: list[nn.Parameter], reshards: bool) -> None:
        super().__init__(parameters)
        own = dict(zip(map(id, parameters), self.slots, strict=True))
        self._places = [
            (inner._parameters, name, parameter, own[id(parameter)].whole)
            for inner in module.modules()
            for name, parameter in inner._parameters.items()
            if id(parameter) in own
        ]
        self.place_count = len(self._places)
        self._reshards = reshards
        self._is_in_backward = self.has_reduced = False
        self._hooked: set[int] = set()
        module.register_forward_pre_hook(self._before_forward, prepend=True)
        module.register_forward_hook(self._after_forward, always_call=True)

    def _unshard(self) -> None:
        if not self.is_whole:
            rounds.ask(rounds.GATHER, self)
            self.is_whole = True

    def _show(self, wholes: bool) -> None:
        for keeper, name, parameter, whole in self._places:
            keeper[name] = whole if wholes else parameter

    def _reshard(self) -> None:
        self._show(wholes=False)
        for slot in self.slots:
            slot.release()
        self.is_whole = self._is_in_backward = False

    def _before_forward(self, module: nn.Module, inputs: Any) -> None:
        self._unshard()
        self._show(wholes=True)
        for *_, parameter, whole in self._places:
            assert whole is not None
            whole.requires_grad_(parameter.requires_grad)
            if whole.requires_grad and id(whole) not in self._hooked:
                self._hooked.add(id(whole))
                whole.register_post_accumulate_grad_hook(self._after_gradient)

    def _after_forward(self, module: nn.Module, inputs: Any, output: Any) -> None:
        if self._is_in_backward:  # an activation checkpoint is being recomputed
            return
        self._show(wholes=False)
        results = [x for x in _pytree.tree_leaves(output) if isinstance(x, Tensor)]
        for x in (x for x in results if x.requires_grad):
            x.register_hook(self._before_backward)
        # Gradients could reach the parameters through an output that cannot be seen into.
        is_seen = not torch.is_grad_enabled() or any(x.requires_grad for x in results)
        wholes = {whole.data_ptr() for *_, whole in self._places if whole is not None}
        is_viewed = any(x.untyped_storage().data_ptr() in wholes for x in results if x.numel())
        keeps = not self._reshards and torch.is_grad_enabled()
        if is_seen and not is_viewed and not keeps:
            self._reshard()

    def _before_backward(self, grad: Tensor) -> None:
        if not Unit.is_in_a_round:
            raise RuntimeError("a sharded model runs backward only within Training.micro_batches")
        self._unshard()
        self._show(wholes=True)  # a checkpoint may call forward() itself, which runs no hooks
        self._is_in_backward = True

    def _after_gradient(self, whole: Tensor) -> None:
        if self.has_reduced:
            raise RuntimeError("a sharded model takes one backward() for each micro-batch")
        pairs = zip(self.parameters, self.present(), strict=True)
        if all(has for parameter, has in pairs if parameter.requires_grad):
            # A frozen parameter may still be needed for the gradient of an input.
            if all(parameter.requires_grad for parameter in self.parameters):
                self._reshard()
            self.has_reduced = True
            rounds.ask(rounds.REDUCE, self)

    def end_round(self) -> None:
        self._reshard()
        self.has_reduced = False


def units_in(module: nn.Module) -> list[Unit]:
    return [inner._samebits_unit for inner in module.modules() if "_samebits_unit" in vars(inner)]


def fingerprints(named: Iterable[tuple[str, Tensor]]) -> dict[str, str]:
    return {f"the values of {name}": digest(tensor) for name, tensor in named}


def fully_shard(module: Module, *, reshard_after_forward: bool = True) -> Module:
    """Keeps only this worker's rows of the module's parameters, gradients and optimiser state.

    Call it on each layer and then on the whole model, on every worker, with the same weights. A
    call takes the parameters that no earlier one took. On one worker it changes nothing.
    """
    if workers.count() == 1 or "_samebits_unit" in vars(module):
        return module
    named = [(name, p) for name, p in module.named_parameters() if p not in slots and p.dim()]
    workers.agree(fingerprints(named))
    for _, parameter in named:
        Slot(parameter).shard(parameter)
    if named:
        module._samebits_unit = Unit(module, [p for _, p in named], reshard_after_forward)
    places = [p for m in module.modules() for p in m._parameters.values() if p is not None]
    if sum(p.dim() > 0 for p in places) != sum(unit.place_count for unit in units_in(module)):
        raise ValueError("modules that share a parameter must be in one call of fully_shard")
    return module
