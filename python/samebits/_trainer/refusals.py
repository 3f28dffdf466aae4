"""Refuses the settings, trainers and releases under which the workers could reach the weights."""

import importlib.metadata
import inspect
from typing import Any, NoReturn

import transformers
from torch import nn

from .._mode import switch
from .._training import workers
from .._training.parameters import is_sharded
from . import grpo

_SHARDS = "it sums gradients in an order of its own"
_GENERATES = "its draws depend on how the prompts are batched"
# Each argument is refused if it is set, for the reason beside it.
_ARGUMENTS = {
    "deepspeed_plugin": _SHARDS,
    "fsdp": _SHARDS,
    "parallelism_config": _SHARDS,
    "auto_find_batch_size": "the batch would depend on each worker's memory",
    "enable_jit_checkpoint": "each worker would save at a moment of its own",
    "use_vllm": _GENERATES,
    "use_transformers_continuous_batching": _GENERATES,
    "use_adaptive_entropy": "it passes a sum from each micro-batch to the next",
}
_HOOKS = (
    "get_batch_samples",
    "get_resumed_dataloader",
    "training_step",
    "prediction_step",
    "evaluation_loop",
    "store_flos",
    "_save_checkpoint",
    "_load_from_checkpoint",
    "_load_best_model",
    "_issue_warnings_after_load",
)
# TRL's trainers that are supported, with the private methods and the attributes that are used.
_OF_TRL: dict[str, tuple[dict[str, list[str]], tuple[str, ...]]] = {
    "SFTTrainer": ({}, ("_metrics", "_total_train_tokens")),
    "DPOTrainer": (
        {
            "_precompute_ref_logps": ["dataset", "name", "batch_size"],
            "compute_ref_log_probs": ["model", "inputs"],
        },
        ("_metrics", "_total_train_tokens"),
    ),
    "GRPOTrainer": (grpo.HOOKS, grpo.ATTRIBUTES),
}


def refuse_setting(what: str, reason: str) -> NoReturn:
    raise ValueError(f"{what} cannot give the same weights on any number of workers: {reason}")


def _refuse_release(package: str, lacking: str) -> NoReturn:
    raise RuntimeError(
        f"samebits cannot hook the loop of {package} {importlib.metadata.version(package)}, which "
        f"lacks {lacking}. It is tested with transformers 5.27 and trl 1.21"
    )


def _classes_of_trl(trainer: Any) -> list[type]:
    return [
        kind
        for kind in type(trainer).__mro__
        if kind.__module__.startswith("trl.") and issubclass(kind, transformers.Trainer)
        if not kind.__name__.startswith(("_Base", "Base"))
    ]


def check_class(trainer: Any, mixin: type) -> None:
    for name in _HOOKS:
        if not hasattr(transformers.Trainer, name):
            _refuse_release("transformers", f"Trainer.{name}")
    order = type(trainer).__mro__
    for kind in _classes_of_trl(trainer):
        if kind.__name__ not in _OF_TRL:
            refuse_setting(kind.__name__, f"of TRL's trainers, only {', '.join(_OF_TRL)} can")
        if order.index(kind) < order.index(mixin):
            raise TypeError(f"{mixin.__name__} must come before {kind.__name__} among the bases")
        for name, arguments in _OF_TRL[kind.__name__][0].items():
            method = getattr(kind, name, None)
            found = list(inspect.signature(method).parameters)[1:] if method else []
            if found[: len(arguments)] != arguments:
                _refuse_release("trl", f"{kind.__name__}.{name}({', '.join(arguments)})")


def check_arguments(args: Any) -> None:
    for name, reason in _ARGUMENTS.items():
        if getattr(args, name, None):
            refuse_setting(name, reason)
    if args.accelerator_config.split_batches:
        refuse_setting("split_batches", "the size of a micro-batch would depend on their number")
    optimizer = getattr(args.optim, "value", args.optim)
    if "layerwise" in optimizer or "lomo" in optimizer:
        refuse_setting(f"optim={optimizer}", "it steps within the backward pass of a micro-batch")
    # Without use_cpu, accelerate takes each process on a CPU for the only one.
    is_unaware = workers.count() > 1 and args.distributed_state.backend is None
    if args.device.type != "cpu" or is_unaware:
        raise ValueError("this Trainer runs on the CPU: set use_cpu=True in its arguments")


def check_trainer(trainer: Any) -> None:
    if not switch.is_enabled():
        raise RuntimeError("this Trainer needs the mode: call samebits.torch.enable() first")
    check_arguments(trainer.args)
    for kind in _classes_of_trl(trainer):
        for name in _OF_TRL[kind.__name__][1]:
            if not hasattr(trainer, name):
                _refuse_release("trl", f"{kind.__name__}.{name}")
    if trainer.is_fsdp_enabled or trainer.is_deepspeed_enabled:
        refuse_setting("accelerate's FSDP or DeepSpeed", _SHARDS)
    model = trainer.model
    is_split = any(is_sharded(p) or hasattr(p, "device_mesh") for p in model.parameters())
    if is_split or isinstance(model, nn.parallel.DistributedDataParallel):
        raise ValueError("this Trainer takes a plain model, and not a sharded or wrapped one")
    if grpo.is_grpo(trainer) and trainer.args.eval_strategy != "no":
        size, group = trainer.args.per_device_eval_batch_size, trainer.num_generations_eval
        if size % group:
            refuse_setting(
                f"per_device_eval_batch_size={size}", f"it must hold whole groups of {group}"
            )
