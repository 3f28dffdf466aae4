"""Trains small models on whatever workers it is started on. Worker 0 prints the results as JSON.

Usage: training_probe.py FUNCTION [ARGUMENT...]
"""

import json
import sys

import numpy as np
import pytest
import samebits.torch
import torch
import torch.distributed as dist
import transformers as hf
from samebits.torch import DisagreementError, Training, fully_shard, pad, tree_sum

SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "vocab_size": 50}
SIZES |= {"bos_token_id": 0, "eos_token_id": 0}
MAKERS = {
    "gpt2": lambda: hf.GPT2LMHeadModel(hf.GPT2Config(**SIZES, n_positions=16)),
    "llama": lambda: hf.LlamaForCausalLM(
        hf.LlamaConfig(**SIZES, intermediate_size=70, num_key_value_heads=2)
    ),
    "bert": lambda: hf.BertForMaskedLM(
        hf.BertConfig(**SIZES, intermediate_size=70, max_position_embeddings=16)
    ),
}


def make(name, is_sharded=False, seed=0):
    torch.manual_seed(seed)
    model = MAKERS[name]().train()
    for module in model.modules() if is_sharded else ():
        if isinstance(module, hf.GradientCheckpointingLayer):
            fully_shard(module)
    return fully_shard(model) if is_sharded else model


def batch_at(position, size=9):
    rng = np.random.default_rng(position)
    return [rng.integers(1, 50, rng.integers(3, 12)).tolist() for _ in range(size)]


def train(training, steps):
    while training.step < steps:
        losses = []
        for inputs in training.micro_batches(batch_at(training.position), 2, pad):
            losses.append(training.model(**inputs).loss)
            losses[-1].backward()
        norm = torch.nn.utils.clip_grad_norm_(training.model.parameters(), 0.5)
        training.optimizer.step()
        training.optimizer.zero_grad()
        training.optimizer.param_groups[0]["lr"] *= 0.9
    return [training.digest(), tree_sum(losses).item(), norm.item(), training.position]


def adamw(model):
    return Training(model, torch.optim.AdamW(model.parameters(), 1e-2, betas=(0.8, 0.9)), seed=5)


class Odd(torch.nn.Module):
    """Fewer rows than workers, a scalar, frozen and unused parts, and a path chosen by data."""

    def __init__(self):
        super().__init__()
        self.layers = torch.nn.ModuleList(torch.nn.Linear(2, 2) for _ in range(4))
        self.scale = torch.nn.Parameter(torch.tensor(2.0))
        self.layers[1].weight.requires_grad_(False)

    def forward(self, number):
        x = self.layers[0](torch.rand(2))
        for _ in range(number % 3):
            x = self.layers[1](x).tanh()
        return (self.layers[2](x) if number == 1 else x).sum() * self.scale


def odd(is_sharded, folder=None):
    torch.manual_seed(0)
    model = Odd()
    for module in (*model.layers, model) if is_sharded else ():
        fully_shard(module)
    training = adamw(model)
    for _ in range(2):
        for (number,) in training.micro_batches(range(5)):
            model(number).backward()
        assert model.layers[3].weight.grad is None
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1, norm_type="inf")
        training.optimizer.step()  # and the gradients accumulate
    if folder:
        training.save(folder)
    return training.digest()


def all_ways():
    found = {}
    for is_sharded in (False, True):
        results = {name: train(adamw(make(name, is_sharded)), 2) for name in MAKERS}
        model = make("llama", is_sharded)
        model.gradient_checkpointing_enable()
        results["sgd"] = train(Training(model, torch.optim.SGD(model.parameters(), 0.1, 0.9)), 2)
        with torch.autocast("cpu", cache_enabled=False):
            results["autocast"] = train(adamw(make("llama", is_sharded)), 1)
        found["sharded" if is_sharded else "replicated"] = results | {"odd": odd(is_sharded)}
    return found


def resume(steps, how, source, target):
    training = adamw(make("gpt2", how == "sharded", seed=source != "-"))
    if source != "-":
        assert training.load(source) == {"note": "kept"}
    found = train(training, int(steps))
    training.save(target, {"note": "kept"})
    return [*found, torch.rand(()).item()]


def mistakes():
    worker = adamw(make("gpt2")).worker
    with pytest.raises(DisagreementError, match=r"the values of transformer\.wte\.weight"):
        train(adamw(make("gpt2", seed=worker)), 1)
    with pytest.raises(DisagreementError, match=r"the values of attn\.c_attn\.weight"):
        make("gpt2", is_sharded=True, seed=worker)
    differing = pytest.raises(DisagreementError, match="level: worker 0 has 3, but worker 1 has 2")
    with differing, samebits.settings(level=3 - worker):
        train(adamw(make("gpt2")), 1)
    model = make("gpt2", is_sharded=True)
    with pytest.raises(DisagreementError, match="lr of group 0"):
        train(Training(model, torch.optim.SGD(model.parameters(), 1 + worker)), 1)
    with pytest.raises(ValueError, match="elementwise optimiser"):
        train(Training(model, torch.optim.Adafactor(model.parameters())), 1)
    with pytest.raises(ValueError, match="share a parameter"):
        model = make("gpt2")
        fully_shard(model.lm_head)
        fully_shard(model)
    with pytest.raises(ValueError, match=r"gave \[0, 1\] values"):
        tree_sum([1.0] * worker)
    with pytest.raises(samebits.torch.NotReproducibleError, match=r"c10d::allreduce_.*tree_sum"):
        dist.all_reduce(torch.ones(3))
    count = torch.ones(3, dtype=torch.int64)
    dist.all_reduce(count)
    with samebits.torch.mode(strict=False):
        dist.all_reduce(torch.ones(3))
    assert count.tolist() == [2] * 3 and samebits.torch.report() == {"c10d::allreduce_": 1}
    return tree_sum([1e16, -1e16] if worker == 0 else [1.0, 1.0]).item()


if __name__ == "__main__":
    samebits.torch.enable()
    result = globals()[sys.argv[1]](*sys.argv[2:])
    if not dist.is_initialized() or dist.get_rank() == 0:
        print(json.dumps(result))
