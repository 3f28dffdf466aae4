"""Runs scripts in one process, in the current folder, and writes what they give to found.json.

Usage: samebits run -- python probe.py TASK:SCRIPT:PRECISION...
"""

import contextlib
import functools
import hashlib
import json
import runpy
import sys
from pathlib import Path
from unittest import mock

import inputs
import numpy as np
import samebits.torch
import torch
import with_accelerate
import with_transformers
import with_trl
from accelerate.state import AcceleratorState, GradientState
from safetensors.torch import load_file
from torch.optim.optimizer import register_optimizer_step_post_hook

SCRIPTS = {
    "llama": functools.partial(with_transformers.language_model, "llama"),
    "gpt2": functools.partial(with_transformers.language_model, "distilbert/distilgpt2"),
    "lora": functools.partial(with_transformers.lora, "llama"),
    "classifier": functools.partial(with_transformers.classifier, "encoder"),
    "sft": functools.partial(with_trl.sft, "llama"),
    "dpo": functools.partial(with_trl.dpo, "llama"),
    "grpo": functools.partial(with_trl.grpo, "llama"),
}
PRECISIONS = {
    "f32": {"dtype": "float32", "bf16": False},
    "autocast": {"dtype": "float32", "bf16": True},  # TRL's default
    "bf16": {"dtype": "bfloat16", "bf16": False},
}
LEARNING_RATE = 3e-3  # enough for six steps to move the loss


def digest_of(weights):
    digests = [samebits.digest(weight) for _, weight in sorted(weights.items())]
    return hashlib.sha256(repr(digests).encode()).hexdigest()


def train(script, precision, checkpoint=None, **arguments):
    AcceleratorState._reset_state(reset_partial_state=True)  # as in a new process
    GradientState._reset_state()
    arguments |= PRECISIONS[precision] | {"learning_rate": LEARNING_RATE}
    steps = []
    counting = register_optimizer_step_post_hook(lambda optimizer, *_: steps.append(optimizer))
    if script == "accelerate":
        model, log = with_accelerate.loop("llama", **arguments)
    else:
        trainer = SCRIPTS[script](logging_steps=1, **arguments)
        trainer.train(resume_from_checkpoint=checkpoint)
        model, log = trainer.model, [row for row in trainer.state.log_history if "loss" in row]
    counting.remove()
    curves = {name: [row[name] for row in log] for name in ("loss", "grad_norm")}
    return {"digest": digest_of(model.state_dict()), "steps_taken": len(steps), **curves}


def resume(script, precision):
    """The whole run, and one that goes on from the middle of its second epoch."""
    runs, folder = [], f"{script}-{precision}"
    for checkpoint in (None, f"{folder}/checkpoint-3"):
        np.random.seed(0)  # which splits the data, as `samebits run` would in a new process
        runs.append(train(script, precision, checkpoint, output_dir=folder, save_steps=3))
    return runs


@contextlib.contextmanager
def numpys_draws():
    """The mode's random numbers are not stock PyTorch's, so this gives both the same ones."""
    draws = np.random.default_rng(0)

    def like(x, values):
        return torch.from_numpy(values).to(x.dtype)

    def normal(x, mean=0, std=1, **_):
        return x.copy_(like(x, draws.normal(mean, std, x.shape)))

    def uniform(x, low=0, high=1, **_):
        return x.copy_(like(x, draws.uniform(low, high, x.shape)))

    def dropout(x, p=0.5, training=True, inplace=False):
        return x * like(x, draws.random(x.shape) >= p) / (1 - p) if training and p else x

    def multinomial(weights, num_samples):
        return (weights / like(weights, draws.exponential(size=weights.shape))).argmax(-1, True)

    attention = torch.nn.functional.scaled_dot_product_attention
    with (
        mock.patch.multiple(torch.Tensor, normal_=normal, uniform_=uniform),
        mock.patch.multiple(
            torch,
            multinomial=multinomial,
            randperm=lambda n, **_: torch.from_numpy(draws.permutation(n)),
        ),
        mock.patch.multiple(
            torch.nn.functional,
            dropout=dropout,
            scaled_dot_product_attention=lambda *x, **named: attention(
                *x, **named | {"dropout_p": 0}
            ),
        ),
    ):
        np.random.seed(0)
        yield


def beside_stock(script, precision):
    with numpys_draws():
        ours = train(script, precision)
    samebits.torch.disable()
    with numpys_draws():
        stock = train(script, precision)
    samebits.torch.enable()
    return ours, stock


def page(name):
    """The first script of a page in docs."""
    text = (Path(__file__).parents[3] / "docs" / f"{name}.md").read_text()
    Path("train.py").write_text(text.split("```python\n")[1].partition("```")[0])
    AcceleratorState._reset_state(reset_partial_state=True)
    runpy.run_path("train.py", run_name="__main__")
    folders = "distilbert/distilgpt2", "tuned"
    return [digest_of(load_file(f"{folder}/model.safetensors")) for folder in folders]


if __name__ == "__main__":
    inputs.write_data()
    inputs.write_models()
    tasks = {task.__name__: task for task in (train, resume, beside_stock, page)}
    found = {}
    for case in sys.argv[1:]:
        task, *words = case.split(":")
        found[case] = tasks[task](*words)
    Path("found.json").write_text(json.dumps(found))
