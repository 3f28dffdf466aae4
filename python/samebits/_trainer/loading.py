"""A data loader's batches, with random numbers that depend only on a batch's place in its epoch."""

import contextlib
import functools
import hashlib
import itertools
import random
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, IterableDataset
from transformers import DataCollatorForLanguageModeling
from transformers.trainer_utils import has_length

from .._training import randomness, reachable
from .one_process import alone, replaced

_END = object()
_OPTIONS = (
    "num_workers",
    "prefetch_factor",
    "multiprocessing_context",
    "worker_init_fn",
    "timeout",
)


def _reseed(generator: Any, key: str, undo: contextlib.ExitStack) -> None:
    """Seeds a generator of the program's own from the key and from the state that it has."""
    text = f"{key} {randomness.state_of(generator)}"
    seed = int.from_bytes(hashlib.sha256(text.encode()).digest()[:8], "little")
    if isinstance(generator, np.random.Generator):
        generator = generator.bit_generator
    if isinstance(generator, torch.Generator):
        undo.callback(generator.set_state, generator.get_state())
        generator.manual_seed(seed)
    elif isinstance(generator, random.Random):
        undo.callback(random.Random.setstate, generator, random.Random.getstate(generator))
        random.Random.seed(generator, seed)
    elif isinstance(generator, np.random.RandomState):
        undo.callback(generator.set_state, generator.get_state(legacy=False))
        generator.seed(divmod(seed, 2**32))
    else:
        undo.callback(setattr, generator, "state", generator.state)
        generator.state = type(generator)(seed).state


class _Source:
    """A data set and its collator, which a loader's process may have a copy of.

    It is indexed by a key for the random numbers and the indices of a batch.
    """

    def __init__(self, dataset: Any, collate: Any) -> None:
        self._dataset, self._collate = dataset, collate

    def __getstate__(self) -> dict[str, Any]:
        return {"_dataset": self._dataset, "_collate": self._collate}

    @functools.cached_property
    def _generators(self) -> list[Any]:
        kinds, dataset = randomness.GENERATORS, self._dataset
        found = [x for x in reachable.near(kinds, self._collate, dataset) if isinstance(x, kinds)]
        if isinstance(dataset, IterableDataset) and type(dataset).__module__.startswith(
            "datasets."
        ):
            # It shuffles with copies of its generators, and so carries nothing over.
            copied = {*map(id, reachable.near(kinds, dataset))}
            return [generator for generator in found if id(generator) not in copied]
        return found

    @contextlib.contextmanager
    def keyed(self, key: str) -> Iterator[None]:
        collator = getattr(self._collate, "data_collator", self._collate)
        with contextlib.ExitStack() as undo:
            if isinstance(collator, DataCollatorForLanguageModeling) and collator.seed is not None:
                # It would make a generator in each process. Without a seed it uses the global one.
                key = f"{key} {collator.seed}"
                undo.enter_context(replaced(collator, seed=None, generator=None))
            for generator in self._generators:
                _reseed(generator, key, undo)
            with randomness.keyed(key):
                yield

    def __getitem__(self, request: tuple[str, list[Any]]) -> Any:
        key, indices = request
        with self.keyed(key):
            if fetch_all := getattr(self._dataset, "__getitems__", None):
                return self._collate(fetch_all(indices))
            return self._collate([self._dataset[index] for index in indices])


def _unchanged(batch: Any) -> Any:
    return batch


class Batches:
    """Stands in for a loader. Every worker gets every batch, in the order of one process.

    `epoch` and `position` say which batch is next.
    """

    def __init__(self, trainer: Any, loader: Any, purpose: str) -> None:
        args = trainer.args
        self._trainer, self._loader = trainer, loader
        self._key = f"{args.seed if args.data_seed is None else args.data_seed} {purpose}"
        self._source = _Source(
            getattr(loader, "dataset", None), getattr(loader, "collate_fn", None)
        )
        self.epoch = self.position = 0
        self._skipped_epochs = self._skipped_batches = self._sampled_epochs = 0

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_loader"), name)

    def __len__(self) -> int:
        return len(self._loader)

    def set_epoch(self, epoch: int) -> None:
        self.epoch = self._skipped_epochs + epoch

    def skip(self, batches: int, epochs: int = 0) -> None:
        self._skipped_batches, self._skipped_epochs = batches, epochs

    def _tell_epoch(self, epoch: int) -> None:
        if hasattr(self._loader, "set_epoch"):
            self._loader.set_epoch(epoch)

    def _by_index(self, start: int) -> Iterator[Any]:
        # A sampler may have a generator of its own, so a resumed run draws the earlier orders too.
        for epoch in range(min(self._sampled_epochs, self.epoch), self.epoch + 1):
            with randomness.keyed(f"{self._key} {epoch}"):
                self._tell_epoch(epoch)
                order = list(self._loader.batch_sampler)
        self._sampled_epochs = self.epoch + 1
        requests = [(f"{self._key} {self.epoch} {at}", rows) for at, rows in enumerate(order)]
        loader = DataLoader(
            self._source,
            batch_size=None,
            sampler=requests[start:],
            collate_fn=_unchanged,
            generator=torch.Generator(),  # It would draw its processes' seeds from the global one.
            **{name: getattr(self._loader, name) for name in _OPTIONS},
        )
        yield from loader

    def _streamed(self) -> Iterator[Any]:
        """A stream has no indices, so a resumed run reads it again from its start."""
        with self._source.keyed(f"{self._key} {self.epoch}"):
            self._tell_epoch(self.epoch)
            batches = iter(self._loader)
        for at in itertools.count():
            with self._source.keyed(f"{self._key} {self.epoch} {at}"):
                batch = next(batches, _END)
            if batch is _END:
                return
            yield batch

    def __iter__(self) -> Iterator[Any]:
        loader, start = self._loader, self._skipped_batches
        self.position, self._skipped_batches = start, 0
        has_indices = (
            isinstance(loader, DataLoader)
            and not isinstance(loader.dataset, IterableDataset)
            and has_length(loader.batch_sampler)
        )
        if has_indices:
            batches = self._by_index(start)
        else:
            batches = itertools.islice(self._streamed(), start, None)
        while True:
            # A loader or a data set that knew of other workers would leave some batches to them.
            with alone(self._trainer):
                batch = next(batches, _END)
            if batch is _END:
                return
            self.position += 1
            yield batch
