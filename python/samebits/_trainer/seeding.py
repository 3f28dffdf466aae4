"""One start for every worker's global generators, where the program has chosen none."""

import os
import random
from typing import Any

import numpy as np
import torch

from .._training.randomness import state_of


def _seed_of_launch() -> int | None:
    """The seed that `samebits run` gave this process: its rank."""
    rank = os.environ.get("RANK", "")
    is_seeded = os.environ.get("SAMEBITS_SEEDED") == f"rank {rank}"
    return int(rank) if is_seeded and rank.isdecimal() else None


def seed_if_unseeded() -> None:
    """Seeds each with 0, unless the program has seeded it.

    Left alone, PyTorch takes 53 bits or more from the system, and NumPy keeps the SeedSequence that
    it was made from. Python's generator shows no such sign.
    """
    launch, seed = _seed_of_launch(), torch.initial_seed()
    # torch.manual_seed also leaves its seed for CUDA to take when it starts.
    is_chosen = torch.cuda._lazy_seed_tracker.manual_seed_all_cb is not None
    if not is_chosen and (seed >= 2**32 or seed == launch):
        torch.default_generator.manual_seed(0)
    numpys: Any = np.random.mtrand._rand
    if launch is None:
        if numpys._bit_generator.seed_seq is not None:
            np.random.seed(0)
        return
    if state_of(numpys) == state_of(np.random.RandomState(launch)):
        np.random.seed(0)
    if random.getstate() == random.Random(launch).getstate():
        random.seed(0)
