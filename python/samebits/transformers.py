"""transformers' Trainer and TRL's, ending in the same weights on any number of workers.

Importing this turns the PyTorch mode on, so import it before the model is built.
`SFTTrainer`, `DPOTrainer` and `GRPOTrainer` are here too, if TRL is installed.
"""

import importlib

from . import torch as _torch
from ._trainer import seeding as _seeding
from ._trainer.mixin import TrainerMixin

__all__ = ["Trainer", "TrainerMixin"]

# These are made when they are first asked for, since TRL is slow to import and may be absent.
_PACKAGES = {
    "Seq2SeqTrainer": "transformers",
    "SFTTrainer": "trl",
    "DPOTrainer": "trl",
    "GRPOTrainer": "trl",
}


class Trainer(TrainerMixin):
    """Takes the arguments of `transformers.Trainer`."""


def __getattr__(name: str) -> type:
    if name not in _PACKAGES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    stock = getattr(importlib.import_module(_PACKAGES[name]), name)
    about = {
        "__module__": __name__,
        "__doc__": f"Takes the arguments of `{_PACKAGES[name]}.{name}`.",
    }
    made = globals()[name] = type(name, (TrainerMixin, stock), about)
    return made


if not _torch.is_enabled():
    _torch.enable()
# Scripts often draw a new head, or split their data, before the Trainer seeds the generators.
_seeding.seed_if_unseeded()
