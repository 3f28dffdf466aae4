"""fully_shard, as in FSDP: a module's parameters are whole only while it runs."""

from typing import Any, NoReturn, TypeVar

import torch
from torch import Tensor, nn
from torch.utils import _pytree

from . import agreement, rounds, workers
from .parameters import Slot, Whole, is_sharded, refuse_change, slots

Module = TypeVar("Module", bound=nn.Module)
_allows_rows = False


class Unit(rounds.Group):
    """The parameters of one call of fully_shard, and the places where modules keep them."""

    def __init__(self, module: nn.Module, parameters: list[nn.Parameter], reshards: bool) -> None:
        super().__init__(parameters)
        self._wholes = [slot.whole for slot in self.slots if slot.whole is not None]
        whole_by_id = dict(zip(map(id, parameters), self._wholes, strict=True))
        self._places = [
            (inner._parameters, name, parameter, whole_by_id[id(parameter)])
            for inner in module.modules()
            for name, parameter in inner._parameters.items()
            if id(parameter) in whole_by_id
        ]
        self.place_count = len(self._places)
        self._reshards = reshards
        self._is_whole = self._is_in_backward = False
        self._hooked: set[int] = set()
        self._versions: list[int] = []
        module.register_forward_pre_hook(self._before_forward, prepend=True)
        module.register_forward_hook(self._after_forward, always_call=True)
        for inner in module.modules():
            if any(id(parameter) in whole_by_id for parameter in inner._parameters.values()):
                inner.register_state_dict_pre_hook(_refuse_state_dict)

    def __reduce_ex__(self, protocol: Any) -> NoReturn:
        raise RuntimeError(
            "a sharded model cannot be copied or pickled, since a worker has only some of its "
            "rows. Copy it before fully_shard, and store it with Training.save"
        )

    def _unshard(self) -> None:
        # Between loops, the rows may have changed since they were last gathered.
        if not self._is_whole or not workers.is_in_a_loop:
            rounds.request(rounds.ALL_GATHER, self)
            self._is_whole = True

    def _show(self, wholes: bool) -> None:
        for keeper, name, parameter, whole in self._places:
            if keeper.get(name) is (parameter if wholes else whole):
                keeper[name] = whole if wholes else parameter

    def _reshard(self) -> None:
        self._show(wholes=False)
        for slot in self.slots:
            slot.release()
        self._is_whole = self._is_in_backward = False

    def _before_forward(self, module: nn.Module, inputs: Any) -> None:
        self._versions = [whole._version for whole in self._wholes]
        self._unshard()
        self._show(wholes=True)
        for parameter, whole in zip(self.parameters, self._wholes, strict=True):
            whole.requires_grad_(parameter.requires_grad)
            if whole.requires_grad and id(whole) not in self._hooked:
                self._hooked.add(id(whole))
                self._hook(parameter, whole)

    def _hook(self, parameter: nn.Parameter, whole: Whole) -> None:
        """The hooks that the program gave the parameter act on the whole, as on one worker."""

        def before_accumulating(grad: Tensor) -> Tensor:
            for hook in list((parameter._backward_hooks or {}).values()):
                grad = grad if (changed := hook(grad)) is None else changed
            return grad

        def after_accumulating(whole: Whole) -> None:
            whole.has_had_gradient = True
            for hook in list((parameter._post_accumulate_grad_hooks or {}).values()):
                hook(whole)
            self._after_gradient()

        whole.register_hook(before_accumulating)
        whole.register_post_accumulate_grad_hook(after_accumulating)

    def _after_forward(self, module: nn.Module, inputs: Any, output: Any) -> None:
        if self._is_in_backward:  # an activation checkpoint is being recomputed
            return
        self._show(wholes=False)
        if self._versions != [whole._version for whole in self._wholes]:
            refuse_change()
        results = [x for x in _pytree.tree_leaves(output) if isinstance(x, Tensor)]
        for x in (x for x in results if x.requires_grad):
            x.register_hook(self._before_backward)
        # Gradients could reach the parameters through an output that cannot be seen into.
        is_seen = not torch.is_grad_enabled() or any(x.requires_grad for x in results)
        wholes = {whole.data_ptr() for whole in self._wholes}
        is_viewed = any(x.untyped_storage().data_ptr() in wholes for x in results if x.numel())
        keeps = not self._reshards and torch.is_grad_enabled()
        if is_seen and not is_viewed and not keeps:
            self._reshard()

    def _before_backward(self, grad: Tensor) -> None:
        if not workers.is_in_a_loop:
            raise RuntimeError("a sharded model runs backward only within Training.micro_batches")
        self._unshard()
        self._show(wholes=True)  # a checkpoint may call forward() itself, which runs no hooks
        self._is_in_backward = True
        torch.autograd.Variable._execution_engine.queue_callback(self._after_backward)

    def _after_backward(self) -> None:
        self._show(wholes=False)
        self._is_in_backward = False

    def _after_gradient(self) -> None:
        if not self.is_training:
            raise RuntimeError(
                "a gradient reached a sharded model outside the micro_batches of its own Training. "
                "Freeze it there, with requires_grad_(False)"
            )
        if self.has_reduced:
            raise RuntimeError("a sharded model takes one backward() for each micro-batch")
        pairs = zip(self.parameters, self.has_gradients(), strict=True)
        if all(has for parameter, has in pairs if parameter.requires_grad):
            # A frozen parameter may still be needed for the gradient of an input.
            if all(parameter.requires_grad for parameter in self.parameters):
                self._reshard()
            rounds.request(rounds.REDUCE_SCATTER, self)

    def reset(self) -> None:
        super().reset()
        if self._is_whole:
            self._reshard()
        for whole in self._wholes:
            whole.grad, whole.has_had_gradient = None, False


def _refuse_state_dict(*_: object) -> None:
    if not _allows_rows:
        raise RuntimeError(
            "the state_dict() of a sharded model would have only this worker's rows. On every "
            "worker, call Training.full_state_dict for whole weights, or Training.save and then "
            "samebits.torch.export"
        )


def local_state_dict(model: nn.Module) -> dict[str, Any]:
    """The model's state_dict, with the parameters themselves, even if they are sharded."""
    global _allows_rows
    _allows_rows = True
    try:
        return dict(model.state_dict(keep_vars=True))
    finally:
        _allows_rows = False


def units_in(module: nn.Module) -> list[Unit]:
    return [inner._samebits_unit for inner in module.modules() if "_samebits_unit" in vars(inner)]


def fully_shard(module: Module, *, reshard_after_forward: bool = True) -> Module:
    """Keeps only this worker's rows of the module's parameters, gradients and optimiser state.

    Call it on each layer and then on the whole model, on every worker, with the same weights. A
    call takes the parameters that no earlier one took. On one worker it changes nothing.
    """
    if workers.count() == 1 or "_samebits_unit" in vars(module):
        return module
    named = [(name, p) for name, p in module.named_parameters() if p.dim() and not is_sharded(p)]
    if any(parameter in slots for _, parameter in named):
        raise ValueError("call fully_shard before the model is given to Training")
    workers.agree(agreement.values_of(named))
    for _, parameter in named:
        Slot(parameter).shard(parameter)
    if named:
        module._samebits_unit = Unit(module, [p for _, p in named], reshard_after_forward)
    places = [p for m in module.modules() for p in m._parameters.values() if p is not None]
    if sum(p.dim() > 0 for p in places) != sum(unit.place_count for unit in units_in(module)):
        raise ValueError("modules that share a parameter must be in one call of fully_shard")
    return module
