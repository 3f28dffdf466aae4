"""Loads the weights that `save_pretrained` wrote under other names than the model's.

It writes those of ViT, GPT-NeoX, a mixture of experts and many more as they were first published.
The stock Trainer reads its checkpoints back by name alone, so it skips such weights with a warning.
"""

import contextlib
import functools
from typing import Any

import torch
from transformers import PreTrainedModel

from .one_process import replaced


def _load_converted(model: PreTrainedModel, folder: str) -> set[str]:
    """Returns the names of the model's tensors that the folder has."""
    types = {x.dtype for x in model.state_dict().values() if x.is_floating_point()}
    widest = functools.reduce(torch.promote_types, types)  # so that no weight is rounded
    saved, report = type(model).from_pretrained(
        folder, config=model.config, dtype=widest, output_loading_info=True
    )
    found = {
        name: x for name, x in saved.state_dict().items() if name not in report["missing_keys"]
    }
    model.load_state_dict(found, strict=False)
    return set(found)


def with_skipped_weights(trainer: Any, folder: str) -> contextlib.AbstractContextManager[None]:
    """Around a stock method that loads the model from this checkpoint."""
    warn = trainer._issue_warnings_after_load

    def load_skipped(result: Any) -> None:
        model = trainer.accelerator.unwrap_model(trainer.model, keep_torch_compile=False)
        if result.missing_keys and result.unexpected_keys and isinstance(model, PreTrainedModel):
            found = _load_converted(model, folder)
            if found >= model.state_dict().keys():
                return
        warn(result)

    return replaced(trainer, _issue_warnings_after_load=load_skipped)
