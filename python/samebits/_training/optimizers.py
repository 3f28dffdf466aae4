"""Refuses an optimiser's step that would depend on the workers, or that a checkpoint would miss."""

import functools
import weakref
from collections.abc import Iterable, Iterator
from typing import Any, NoReturn

from torch import Tensor, nn, optim
from torch.optim.optimizer import register_optimizer_step_pre_hook
from torch.utils.weak import WeakIdKeyDictionary

from . import workers
from .parameters import is_sharded
from .rows import Rows, unguarded

# Each treats every element alone, so it can step a shard.
_ELEMENTWISE = (optim.SGD, optim.Adam, optim.AdamW, optim.Adamax, optim.NAdam, optim.RAdam,
                optim.RMSprop, optim.Adagrad, optim.Adadelta)  # fmt: skip
_given: "weakref.WeakSet[optim.Optimizer]" = weakref.WeakSet()
# Those that have stepped although no Training has them.
_not_given: "weakref.WeakSet[optim.Optimizer]" = weakref.WeakSet()
# Those whose last loop is still running, or stopped short of its end.
awaiting_gradients: "weakref.WeakSet[optim.Optimizer]" = weakref.WeakSet()
# These two are sets of gradients: those that a loop summed over all the micro-batches, and those
# that it left with the sum over only this worker's.
_summed, _unsummed = WeakIdKeyDictionary(), WeakIdKeyDictionary()


def _parameters_of(optimizer: optim.Optimizer) -> Iterator[Tensor]:
    return (parameter for group in optimizer.param_groups for parameter in group["params"])


def _refuse_not_given(optimizer: optim.Optimizer) -> NoReturn:
    raise ValueError(
        f"this {type(optimizer).__name__} steps a model whose Training was not given it, so a "
        "checkpoint would lose its state. Give it all of them: Training(model, [one, another])"
    )


def _others_with_state(model: nn.Module) -> list[optim.Optimizer]:
    return [one for one in _not_given if any(one.state.get(p) for p in model.parameters())]


def forget_others(model: nn.Module) -> None:
    """Optimisers that stepped the model before its Training was made are no part of the run."""
    _not_given.difference_update(_others_with_state(model))


def refuse_others(model: nn.Module) -> None:
    """A step shows itself only if it takes a loop's own gradients. This finds the rest."""
    for optimizer in _others_with_state(model):
        _refuse_not_given(optimizer)


def _before_any_step(optimizer: optim.Optimizer, *_: object) -> None:
    name, parameters = type(optimizer).__name__, list(_parameters_of(optimizer))
    if optimizer in awaiting_gradients:
        workers.refuse_in_a_loop(f"{name}.step")
        raise RuntimeError(
            "the last loop over micro_batches did not run to its end, so its gradients were not "
            "summed. Shorten the batch instead of leaving the loop"
        )
    with unguarded():
        grads = [parameter.grad for parameter in parameters if parameter.grad is not None]
        if any(grad in _unsummed and grad.any() for grad in grads):
            raise ValueError(
                f"{name} has a parameter that got a gradient in the micro_batches of a Training "
                "whose model it is not in, so that only this worker's were summed. Make it part "
                "of the model, or clear that gradient"
            )
    # An optimiser that wraps another often shares its state with it.
    if any(optimizer.state is given.state for given in _given):
        return
    if any(grad in _summed for grad in grads) or any(map(is_sharded, parameters)):
        _refuse_not_given(optimizer)
    _not_given.add(optimizer)


def _before_state_dict(optimizer: optim.Optimizer) -> None:
    if any(map(is_sharded, _parameters_of(optimizer))):
        raise RuntimeError(
            "the state_dict() of a sharded model's optimiser would have only this worker's rows. "
            "Training.save stores all of them"
        )


@functools.cache
def _watch_every_optimizer() -> None:
    register_optimizer_step_pre_hook(_before_any_step)


def adopt(optimizer: optim.Optimizer) -> None:
    if not isinstance(optimizer, optim.Optimizer):
        raise TypeError(f"Training takes optimisers, not a {type(optimizer).__name__}")
    _watch_every_optimizer()
    _given.add(optimizer)
    optimizer.register_state_dict_pre_hook(_before_state_dict)


def check(optimizer: optim.Optimizer, model: nn.Module) -> None:
    name, parameters = type(optimizer).__name__, list(_parameters_of(optimizer))
    if not {*map(id, parameters)} <= {*map(id, model.parameters())}:
        raise ValueError(f"the optimiser {name} has a parameter that the model has not")
    if type(optimizer) not in _ELEMENTWISE and any(map(is_sharded, parameters)):
        names = ", ".join(kind.__name__ for kind in _ELEMENTWISE)
        raise ValueError(
            f"a sharded model needs an elementwise optimiser ({names}). For {name}, leave out "
            "fully_shard"
        )


def note_summed(grad: Tensor) -> None:
    _summed[grad] = True


class Outsiders:
    """Trainable tensors that are not in the model, and whose gradients a loop does not sum.

    A loop may well reach them, as a generator's loss reaches the discriminator. The mistake would
    be to step with those gradients.
    """

    def __init__(self, found: Iterable[Any], model: nn.Module) -> None:
        own = {*map(id, model.parameters())}
        tensors = (x for x in found if isinstance(x, Tensor) and not isinstance(x, Rows))
        self._before = [
            (x, x.grad, x.grad is not None and x.grad._version)
            for x in tensors
            if id(x) not in own and x.requires_grad and x.is_leaf
        ]
        for grad in [grad for grad in _unsummed if not grad.any()]:  # zero_grad() has cleared it
            del _unsummed[grad]

    def note_gradients(self) -> None:
        for x, grad, version in self._before:
            if x.grad is not None and (x.grad is not grad or x.grad._version != version):
                _unsummed[x.grad] = True
