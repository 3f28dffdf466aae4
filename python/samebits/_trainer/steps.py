"""Hooks the stock training loop, so that `Training` runs and sums each step's micro-batches."""

import contextlib
from collections.abc import Iterator
from typing import Any

from accelerate.optimizer import AcceleratedOptimizer
from transformers import TrainerCallback
from transformers.trainer_utils import has_length

from .._mode import collectives
from .._training import randomness, sums
from .._training.training import Training
from . import grpo, resuming, weights
from .ahead import Ahead, Work, refuse_loop
from .loading import Batches
from .one_process import alone, replaced
from .outcomes import Outcome, Recorder


class Steps(TrainerCallback):  # type: ignore[misc]
    """The hooks of one call of `train`. `stored` is what its checkpoint held for them."""

    def __init__(self, trainer: Any, stored: dict[str, Any]) -> None:
        self._trainer, self._stored = trainer, stored
        self._make_loader, self._fetch = trainer.get_train_dataloader, trainer.get_batch_samples
        self._training_step = Ahead(trainer, trainer.training_step, self._run_step)
        self._recorder = Recorder(trainer)
        self._training: Training | None = None
        self.batches: Batches | None = None

    @contextlib.contextmanager
    def hooked(self) -> Iterator[None]:
        self._trainer.callback_handler.callbacks.insert(0, self)
        saving = resuming.SaveAfterTheEpochsEvaluation()
        self._trainer.add_callback(saving)
        collectives.for_any_workers.add(self)
        try:
            with replaced(
                self._trainer,
                get_train_dataloader=self._get_train_dataloader,
                get_resumed_dataloader=self._get_resumed_dataloader,
                get_batch_samples=self._get_batch_samples,
                training_step=self._training_step,
            ):
                yield
        finally:
            self._trainer.remove_callback(self)
            self._trainer.remove_callback(saving)
            # The optimiser keeps the Training alive, but the program may now sum as it likes.
            collectives.for_any_workers.difference_update(filter(None, (self, self._training)))

    def _get_train_dataloader(self) -> Batches:
        # The stock loader seeds its processes by the worker's number.
        with alone(self._trainer):
            batches = Batches(self._trainer, self._make_loader(), "data")
        if self.batches is None:  # A later call is a callback's, and not the loop's.
            self.batches = batches
        return batches

    def _get_resumed_dataloader(self, dataloader: Batches, num_batches: int) -> Batches:
        if self._stored and not has_length(dataloader):
            # The stock loop does not know how often a stream has ended and begun again.
            dataloader.skip(self._stored["position"], self._stored["epoch"])
        else:
            dataloader.skip(num_batches)
        return dataloader

    def _get_batch_samples(self, *args: Any, **options: Any) -> Any:
        batches, item_count = self._fetch(*args, **options)
        self._training_step.expect(batches)
        return batches, item_count

    def on_train_begin(self, *_: Any, **__: Any) -> None:
        weights.take_the_first_workers(self._trainer)

    def on_step_begin(self, args: Any, state: Any, *_: Any, **__: Any) -> None:
        """What callbacks and optimisers draw must not depend on the worker or on a restart."""
        randomness.seed_from(f"{args.seed} {state.global_step} step")

    def on_pre_optimizer_step(self, *_: Any, **__: Any) -> None:
        if self.batches is None or not self._training_step.has_finished:
            refuse_loop("steps without get_train_dataloader, get_batch_samples and training_step")

    def _run_step(self, work: Work, batches: list[Any]) -> list[Outcome]:
        trainer = self._trainer
        if self._training is None:
            optimizer = trainer.optimizer
            while isinstance(optimizer, AcceleratedOptimizer):
                optimizer = optimizer.optimizer
            self._training = Training(trainer.model, optimizer, seed=trainer.args.seed)
        self._training._begin_step(trainer.state.global_step)
        # training_step does both of these too, but a worker may have no micro-batch.
        trainer.model.train()
        if callable(getattr(trainer.optimizer, "train", None)):
            trainer.optimizer.train()
        if grpo.is_grpo(trainer):
            return grpo.run_step(trainer, batches, lambda ready: self._sum(work, ready))
        return self._sum(work, batches)

    def _sum(self, work: Work, batches: list[Any]) -> list[Outcome]:
        """Gives each parameter the tree over the gradients of the micro-batches."""
        assert self._training is not None
        accelerator, kept, own = self._trainer.accelerator, vars(self._trainer), []

        # Training watches the generators and modules that it can reach from this function.
        def only(part: list[Any], _reached: Any = kept) -> Any:
            return part[0]

        loop = self._training.micro_batches(list(enumerate(batches)), 1, only)
        with contextlib.closing(loop):  # type: ignore[type-var]
            for index, batch in loop:
                accelerator.sync_gradients = index == len(batches) - 1
                own.append(self._recorder.run(work, batch))
        accelerator.sync_gradients = len(batches) == 1
        return sums.gather(own)
