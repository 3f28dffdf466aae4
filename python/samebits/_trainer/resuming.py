"""What a checkpoint needs beyond Hugging Face's files, so that a run goes on unchanged."""

from pathlib import Path
from typing import Any

import torch
from transformers import TrainerCallback

from . import grpo
from .loading import Batches
from .outcomes import TOKENS

_NAME, _FORMAT = "samebits_state.pt", 1


class SaveAfterTheEpochsEvaluation(TrainerCallback):  # type: ignore[misc]
    """Puts off a checkpoint that falls on an epoch's last step. It must be the last callback.

    A resumed run starts with the next epoch, so it would miss the evaluation, which a scheduler
    may act on.
    """

    _is_due = False

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if control.should_save and args.eval_strategy == "epoch" and state.epoch % 1 == 0:
            self._is_due, control.should_save = True, False

    def on_epoch_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if self._is_due:
            self._is_due, control.should_save = False, True


def _global_batch(args: Any) -> dict[str, int]:
    """The arguments are those of one process here, so they count the micro-batches of all."""
    return {
        "per_device_train_batch_size": args.per_device_train_batch_size,
        "workers x gradient_accumulation_steps": args.gradient_accumulation_steps,
        "generation_batch_size": getattr(args, "generation_batch_size", 0),
    }


def save(trainer: Any, batches: Batches, folder: Path) -> None:
    state: dict[str, Any] = {"format": _FORMAT, "global_batch": _global_batch(trainer.args)}
    state |= {"epoch": batches.epoch, "position": batches.position}
    state["tokens"] = getattr(trainer, TOKENS, 0)
    if grpo.is_grpo(trainer):
        state["grpo"] = grpo.state_of(trainer)
    if getattr(trainer.args, "sync_ref_model", False):
        state["reference"] = trainer.ref_model.state_dict()
    folder.mkdir(parents=True, exist_ok=True)
    torch.save(state, folder / _NAME)


def load(trainer: Any, folder: Path) -> dict[str, Any]:
    """Returns what was saved, which is nothing if the stock Trainer wrote the checkpoint."""
    path = folder / _NAME
    if not path.exists():
        return {}
    state: dict[str, Any] = torch.load(path, weights_only=True)
    if state["format"] > _FORMAT:
        raise ValueError(f"{path} is of format {state['format']}, which needs a later samebits")
    if not trainer.args.ignore_data_skip:
        for name, value in _global_batch(trainer.args).items():
            if value != state["global_batch"][name]:
                raise ValueError(
                    f"{name} is {value}, but was {state['global_batch'][name]} when {folder} was "
                    "saved, so the run would go on from another place in its data. Keep it the "
                    "same, or set ignore_data_skip=True to start the epoch again"
                )
        if "grpo" in state:
            grpo.restore(trainer, state["grpo"])
    if hasattr(trainer, TOKENS):
        setattr(trainer, TOKENS, state["tokens"])
    if "reference" in state and getattr(trainer.args, "sync_ref_model", False):
        trainer.ref_model.load_state_dict(state["reference"])
    return state
