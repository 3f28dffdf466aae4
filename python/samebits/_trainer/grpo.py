"""TRL's GRPO, whose micro-batches are made from completions that it first generates and scores.

Every worker prepares the whole generation batch as one process would, so the padded lengths, the
reward statistics, the shuffle and the loss's normaliser are those of one process. Only the model's
work is divided, in runs of `per_device_train_batch_size` rows.
"""

import inspect
import sys
import time
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .._training import randomness, workers
from .dividing import Divider
from .one_process import as_the_first_worker, replaced
from .outcomes import Outcome

# The private methods that are hooked, and the arguments that each must begin with.
HOOKS = {
    "_prepare_inputs": ["generation_batch"],
    "_generate_single_turn": ["prompt_ids", "images", "num_generations"],
    "_get_per_token_logps_and_entropies": ["model", "input_ids", "attention_mask"],
    "_calculate_rewards": ["inputs", "prompts", "completions"],
}
ATTRIBUTES = ("_step", "_buffered_inputs", "_pending_metrics", "_pending_extra_logs", "_metrics")
# Of the arguments of the methods that run the model, these have an entry for each row.
_BY_ROW = ("prompt_ids", "input_ids", "attention_mask", "images", "sampling_mask")


def is_grpo(trainer: Any) -> bool:
    module = sys.modules.get("trl.trainer.grpo_trainer")
    return module is not None and isinstance(trainer, module.GRPOTrainer)


def _joined(parts: tuple[Any, ...]) -> Any:
    if parts[0] is None:
        return None
    return torch.cat(parts) if isinstance(parts[0], Tensor) else [x for part in parts for x in part]


def _by_rows(trainer: Any, name: str, divider: Divider) -> Callable[..., Any]:
    """The method, which takes and returns values for each row, with its rows divided."""
    method, size = getattr(trainer, name), trainer.args.per_device_train_batch_size
    stock = getattr(sys.modules["trl.trainer.grpo_trainer"].GRPOTrainer, name)

    def divided(*args: Any, **options: Any) -> Any:
        if workers.is_in_a_loop:  # A reward function or another divided method has called it.
            return method(*args, **options)
        given = inspect.signature(stock).bind(trainer, *args, **options).arguments
        del given["self"]
        rows = {key: given[key] for key in _BY_ROW if given.get(key) is not None}
        runs = [
            {key: values[start : start + size] for key, values in rows.items()}
            for start in range(0, len(next(iter(rows.values()))), size)
        ]
        results = divider.results(lambda run: method(**given | run), runs)
        return tuple(map(_joined, zip(*results, strict=True)))

    return divided


def _on_the_first_worker(trainer: Any, divider: Divider) -> Callable[..., Any]:
    """A reward function may compare rows or keep a state, so it is given the whole batch, once."""
    method = trainer._calculate_rewards

    def score(*args: Any, **options: Any) -> Any:
        def work() -> Any:
            return method(*args, **options), trainer._pending_metrics, trainer._pending_extra_logs

        scored = divider.on_the_first_worker(work)
        rewards, trainer._pending_metrics, trainer._pending_extra_logs = scored
        return rewards

    return score


def _prepared(trainer: Any, batches: list[Any]) -> list[Any]:
    """The step's micro-batches. The weights do not change within a step, so all can come first."""
    key = f"{trainer.args.seed} {trainer.state.global_step} generation"
    divider, ready = Divider(trainer, key), []
    on_the_model = ("_generate_single_turn", "_get_per_token_logps_and_entropies")
    hooks = {name: _by_rows(trainer, name, divider) for name in on_the_model}
    hooks["_calculate_rewards"] = _on_the_first_worker(trainer, divider)
    with replaced(trainer, **hooks), as_the_first_worker(trainer), randomness.keyed(key):
        for batch in batches:
            ready.append(trainer._prepare_inputs(batch))
            trainer._step += 1
    return ready


def run_step(
    trainer: Any, batches: list[Any], train_on: Callable[[list[Any]], list[Outcome]]
) -> list[Outcome]:
    start = time.perf_counter()
    ready = _prepared(trainer, batches)
    with replaced(trainer, _prepare_inputs=lambda inputs: inputs):
        outcomes = train_on(ready)
    for outcome in outcomes:
        outcome.records["_metrics"]["train"].pop("step_time", None)
    trainer._metrics["train"]["step_time"].append(time.perf_counter() - start)
    return outcomes


def state_of(trainer: Any) -> dict[str, Any]:
    """Completions that are still to be trained on came from weights that a checkpoint lacks."""
    is_used_up = trainer._step % (trainer.args.steps_per_generation * trainer.num_iterations) == 0
    waiting = [] if is_used_up else trainer._buffered_inputs
    if any(inputs.get("images") for inputs in waiting):
        raise ValueError(
            "a checkpoint cannot hold the images of completions that are still to be trained on. "
            "Save only at steps that use up a generation batch"
        )
    return {"step": trainer._step, "completions": waiting}


def restore(trainer: Any, state: dict[str, Any]) -> None:
    trainer._step, trainer._buffered_inputs = state["step"], state["completions"]
