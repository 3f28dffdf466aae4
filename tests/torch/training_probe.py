"""Trains small models on whatever workers it is started on. Worker 0 prints the results as JSON.

Usage: training_probe.py FUNCTION [ARGUMENT...]
"""

import collections
import copy
import json
import math
import random
import sys
import tempfile

import numpy as np
import pytest
import samebits.torch
import torch
import torch.distributed as dist
import torch.distributed.checkpoint
import transformers as hf
from samebits.torch import DisagreementError, Training, fully_shard, gather, pad, tree_sum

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


def noisy(is_sharded=False, seed=0):
    """A model with hooks and a frozen part, under two optimisers."""
    torch.manual_seed(seed), random.seed(seed), np.random.seed(seed)
    layers = [torch.nn.Embedding(5, 4), torch.nn.Linear(4, 3), torch.nn.Linear(3, 2)]
    model = torch.nn.Sequential(layers[0], torch.nn.Dropout(0.3), *layers[1:])
    layers[0].weight.register_hook(lambda grad: grad * torch.arange(5)[:, None])
    layers[1].bias.requires_grad_(False)
    for module in (*layers, model) if is_sharded else ():
        fully_shard(module, reshard_after_forward=False)

    def normalize(parameter):
        parameter.grad /= parameter.grad.norm()

    layers[1].weight.register_post_accumulate_grad_hook(normalize)
    adam = torch.optim.AdamW(model[:3].parameters(), 0.1, foreach=True)
    return Training(model, [adam, torch.optim.SGD(layers[2].parameters(), 0.1, 0.9)], seed=5)


def add_noisy_gradients(training):
    for ids in training.micro_batches(torch.tensor(random.choices(range(5), k=5)), 2):
        training.model.zero_grad()
        scale = (random.random() + np.random.normal()) / len(training.model[0].weight)
        (training.model(ids).square().sum() * scale).backward()


def take_noisy_steps(training, count):
    for _ in range(count):
        add_noisy_gradients(training)
        add_noisy_gradients(training)
        with torch.random.fork_rng():
            training.model(torch.arange(2))  # which leaves a sharded model whole
        torch.nn.utils.clip_grad_value_(training.model.parameters(), 2)
        for optimizer in training.optimizers:
            optimizer.step()
            optimizer.zero_grad(set_to_none=False)
        training.model[0].weight.data.clamp_(-1, 1)
    return training.digest()


EXTRA = {"milestones": collections.Counter([4]), "best": (math.inf, np.float32(0.5)), 1: [float]}


def save_noisy(folder):
    """Saves in the middle of the second step, and returns the digest after it."""
    training = noisy(is_sharded=True)
    take_noisy_steps(training, 1)
    add_noisy_gradients(training)
    training.save(folder, EXTRA)
    return take_noisy_steps(training, 1)


def noisy_in_two_dtypes(is_sharded):
    training = noisy(is_sharded)
    found = [take_noisy_steps(training, 2)]
    found += map(samebits.digest, training.full_state_dict().values())
    grads = [parameter.grad for parameter in training.model[0].parameters()]
    add_noisy_gradients(training)
    found.append(torch.nn.utils.get_total_norm(grads).item())
    return [*found, take_noisy_steps(adamw(training.model.double()), 1)]


def all_ways():
    found = {}
    for is_sharded in (False, True):
        results = {name: train(adamw(make(name, is_sharded)), 2) for name in MAKERS}
        model = make("llama", is_sharded)
        model.gradient_checkpointing_enable()
        results["sgd"] = train(Training(model, torch.optim.SGD(model.parameters(), 0.1, 0.9)), 2)
        with torch.autocast("cpu", cache_enabled=False):
            results["autocast"] = train(adamw(make("llama", is_sharded)), 1)
        results["noisy"] = noisy_in_two_dtypes(is_sharded)
        found["sharded" if is_sharded else "replicated"] = results | {"odd": odd(is_sharded)}
    return found


def resume(steps, how, source, target):
    training = adamw(make("gpt2", how == "sharded", seed=source != "-"))
    if source != "-":
        assert training.load(source) == {"note": "kept"}
    found = train(training, int(steps))
    training.save(target, {"note": "kept"})
    return [*found, torch.rand(()).item()]


def misuse_a_sharded_model():
    training = noisy(is_sharded=True)
    model, ids = training.model, torch.arange(2)
    weight = model[0].weight
    take_noisy_steps(training, 1)

    def clip_each_micro_batch():
        model(ids).sum().backward()
        torch.nn.utils.clip_grad_value_(model[2].parameters(), 1)

    for body in (weight.norm, lambda: weight.data * 2, clip_each_micro_batch):
        with pytest.raises(RuntimeError, match="used outside its module's forward"):
            for _ in training.micro_batches(range(2)):
                body()
    with tempfile.TemporaryDirectory() as own:
        folder = gather([own])[0]
        for call in (
            model.state_dict,
            training.optimizer.state_dict,
            lambda: torch.distributed.checkpoint.save({"weight": weight}, checkpoint_id=folder),
            lambda: make("gpt2", is_sharded=True).save_pretrained(own),
            lambda: torch.save(model, f"{own}/model.pt"),
            lambda: training.save(folder, {"average": weight.detach() / 2}),
            lambda: copy.deepcopy(model),
            weight.grad.norm,
            lambda: torch.equal(weight, weight.grad),
            weight.data.normal_,
            lambda: weight.data.add_(torch.randn(weight.shape)),
            training.optimizer.state[weight]["exp_avg"].sum,
        ):
            errors = RuntimeError, TypeError, torch.distributed.checkpoint.CheckpointException
            with pytest.raises(errors, match=r"only (this worker's|some of its) rows"):
                call()
    with pytest.raises(ValueError, match="was not given it"):
        torch.optim.Muon([weight]).step()
    with pytest.raises(ValueError, match="changed in forward"), torch.no_grad():
        fully_shard(torch.nn.Embedding(4, 4, max_norm=0.1))(ids)


def let_workers_drift(worker):
    """Each mistake is on one worker, and both are told."""
    torch.manual_seed(0)
    training = adamw(model := torch.nn.Embedding(4, 2))
    with pytest.raises(DisagreementError, match="the contents of the batch"):
        next(training.micro_batches([{"ids": [1, 2]}, {"ids": np.array([3, worker])}]))
    with pytest.raises((ZeroDivisionError, RuntimeError), match=r"by zero|worker 1 left"):
        for (number,) in training.micro_batches([1, 0]):
            1 / number
    generator = torch.Generator()
    with pytest.raises((ValueError, RuntimeError), match="generator of the program's own"):
        for _ in training.micro_batches([0]):
            torch.rand(1, generator=generator)
    model.weight.data[0] += worker
    with tempfile.TemporaryDirectory() as own:
        folder = gather([own])[0]
        for call in (
            lambda: next(training.micro_batches([0])),
            training.digest,
            training.full_state_dict,
            lambda: training.save(folder),
        ):
            with pytest.raises(DisagreementError, match=r"the values of .*weight"):
                call()


def mistakes():
    worker = adamw(make("gpt2")).worker
    misuse_a_sharded_model()
    let_workers_drift(worker)
    with pytest.raises(DisagreementError, match=r"the values of transformer\.wte\.weight"):
        train(adamw(make("gpt2", seed=worker)), 1)
    with pytest.raises(DisagreementError, match=r"the values of attn\.c_attn\.weight"):
        make("gpt2", is_sharded=True, seed=worker)
    differing = pytest.raises(DisagreementError, match="level: worker 0 has 3, but worker 1 has 2")
    with differing, samebits.settings(level=3 - worker):
        train(adamw(make("gpt2")), 1)
    differing = pytest.raises(DisagreementError, match="arithmetic: worker 0 has ieee, but")
    with differing, samebits.settings(arithmetic="hopper" if worker else "ieee"):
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
