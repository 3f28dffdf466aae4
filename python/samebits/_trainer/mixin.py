"""The methods of transformers' Trainer that are overridden."""

import functools
import os
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.trainer_utils import PREFIX_CHECKPOINT_DIR, get_last_checkpoint, has_length

from .._training import workers
from .._training.training import digest_of_weights
from . import converting, refusals, resuming, weights
from .dividing import Divider
from .evaluation import Evaluation
from .one_process import with_the_global_batch
from .steps import Steps


class TrainerMixin(transformers.Trainer):  # type: ignore[misc]
    """Makes a trainer end in the same weights on any number of workers.

    Name it first among the bases: `class Mine(TrainerMixin, trl.SFTTrainer)`.
    """

    _samebits_steps: Steps | None = None  # while `train` runs

    def __init__(self, *args: Any, **options: Any) -> None:
        refusals.check_class(self, TrainerMixin)
        # Some settings take effect in the constructor, such as vLLM, which it starts.
        for given in (*args, *options.values()):
            if isinstance(given, transformers.TrainingArguments):
                refusals.check_arguments(given)
        super().__init__(*args, **options)
        refusals.check_trainer(self)

    def digest(self) -> str:
        """Of the model's weights, as `Training.digest` gives it. Every worker must ask."""
        return digest_of_weights(self.model)

    def train(
        self,
        resume_from_checkpoint: str | os.PathLike[str] | bool | None = None,
        trial: Any = None,
        *args: Any,
        **options: Any,
    ) -> Any:
        """As the stock method. The checkpoint may be from any number of workers."""
        refusals.check_trainer(self)
        if trial is not None:
            refusals.refuse_setting("hyperparameter_search", "only one worker follows the trial")
        folder: Any = resume_from_checkpoint
        if folder is True:
            folder = get_last_checkpoint(self.args.output_dir)
        # The sampler takes its seed from the global generator, which TRL seeds by worker.
        transformers.set_seed(self.args.seed)
        with with_the_global_batch(self):
            stored = resuming.load(self, Path(folder)) if folder else {}
            self._samebits_steps = Steps(self, stored)
            try:
                with self._samebits_steps.hooked():
                    output = super().train(resume_from_checkpoint, None, *args, **options)
            finally:
                self._samebits_steps = None
        if workers.count() > 1:
            self.digest()  # A callback or a missing file may have parted them since the last step.
        return output

    def get_eval_dataloader(self, *args: Any, **options: Any) -> Any:
        """As the stock method, but every worker's loader has all the batches."""
        with with_the_global_batch(self):
            return super().get_eval_dataloader(*args, **options)

    def get_test_dataloader(self, *args: Any, **options: Any) -> Any:
        """As the stock method, but every worker's loader has all the batches."""
        with with_the_global_batch(self):
            return super().get_test_dataloader(*args, **options)

    def evaluation_loop(self, dataloader: Any, *args: Any, **options: Any) -> Any:
        """As the stock method. Every worker gets the predictions and metrics of one process."""
        if self._samebits_steps is None:
            refusals.check_trainer(self)
            weights.take_the_first_workers(self)
        with with_the_global_batch(self):
            evaluation = Evaluation(self, dataloader)
            with evaluation.hooked():
                return super().evaluation_loop(evaluation, *args, **options)

    def _save_checkpoint(self, model: Any, trial: Any) -> None:
        """The workers hold the same state, so one writes all of it while the others wait."""
        steps = self._samebits_steps
        with with_the_global_batch(self), workers.together():
            self.store_flos()
            if self.args.should_save:
                if steps is not None and steps.batches is not None:
                    name = f"{PREFIX_CHECKPOINT_DIR}-{self.state.global_step}"
                    resuming.save(self, steps.batches, Path(self.args.output_dir, name))
                super()._save_checkpoint(model, trial)
        self.state.best_model_checkpoint = workers.share(self.state.best_model_checkpoint)[0]

    def _load_from_checkpoint(self, resume_from_checkpoint: str, model: Any = None) -> None:
        with converting.with_skipped_weights(self, resume_from_checkpoint):
            super()._load_from_checkpoint(resume_from_checkpoint, model)

    def _load_best_model(self) -> None:
        with converting.with_skipped_weights(self, self.state.best_model_checkpoint):
            super()._load_best_model()

    def _precompute_ref_logps(self, dataset: Any, name: str, batch_size: int) -> Any:
        """DPO's own method fills the workers' last batches with repeated rows, and reuses a cache
        that another arithmetic may have written.
        """
        if not has_length(dataset):
            return super()._precompute_ref_logps(dataset, name, batch_size)  # It refuses a stream.
        score = functools.partial(self.compute_ref_log_probs, self.ref_model or self.model)
        rows = [
            range(len(dataset))[at : at + batch_size] for at in range(0, len(dataset), batch_size)
        ]
        weights.take_the_first_workers(self)
        with with_the_global_batch(self):
            scores = Divider(self, f"{self.args.seed} reference").results(
                lambda indices: score(self.data_collator([dataset[at] for at in indices])), rows
            )
        for side, parts in zip(("chosen", "rejected"), zip(*scores, strict=True), strict=True):
            dataset = dataset.add_column(f"ref_{side}_logps", torch.cat(parts).tolist())
        return dataset
