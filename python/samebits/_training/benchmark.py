"""One worker of the train benchmark: python -m samebits._training.benchmark JOB RESULT.

Both are JSON files. `samebits bench` has checked the job, and filled in its defaults.
"""

import functools
import gc
import json
import math
import resource
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import GPT2Config, GPT2LMHeadModel, LlamaConfig, LlamaForCausalLM

from .. import torch as ours
from . import workers

Job = dict[str, Any]


def make_model(job: Job) -> Any:
    torch.manual_seed(job["seed"])
    sizes = {name: job[name] for name in ("vocab_size", "hidden_size", "num_attention_heads")}
    sizes |= {"num_hidden_layers": job["num_layers"], "max_position_embeddings": job["seq_len"]}
    sizes |= {"bos_token_id": 0, "eos_token_id": 0, "use_cache": False}
    if job["model"] == "llama":
        return LlamaForCausalLM(LlamaConfig(**sizes, intermediate_size=job["ffn_hidden_size"]))
    model = GPT2LMHeadModel(GPT2Config(**sizes, n_inner=job["ffn_hidden_size"]))
    model.loss_type = "ForCausalLM"
    return model


def make_optimizer(job: Job, model: Any) -> Any:
    common = {"lr": job["lr"], "weight_decay": job["weight_decay"]}
    if job["optimizer"] == "sgd":
        return torch.optim.SGD(model.parameters(), **common)
    return torch.optim.AdamW(model.parameters(), betas=(job["beta1"], job["beta2"]), **common)


def learning_rate(job: Job, step: int) -> Any:
    done = step / job["train_iters"]
    share = {"constant": 1, "linear": 1 - done, "cosine": (1 + math.cos(math.pi * done)) / 2}
    return job["min_lr"] + (job["lr"] - job["min_lr"]) * share[job["lr_scheduler"]]


def take_step(job: Job, step: int, model: Any, optimizer: Any, split: Callable[..., Any]) -> Any:
    """Returns this worker's losses. The mock tokens count upwards, which can be learnt."""
    starts = np.random.default_rng([job["seed"], step]).integers(0, 1000, (job["gbs"], 1))
    batch = torch.from_numpy((starts + np.arange(job["seq_len"])) % job["vocab_size"])
    losses = []
    for ids in split(batch, job["mbs"]):
        with torch.autocast("cpu", torch.bfloat16, enabled=job["precision"] == "bf16"):
            loss = model(ids, labels=ids, num_items_in_batch=batch[:, 1:].numel()).loss
        loss.backward()
        losses.append(loss.detach())
    if job["clip_grad"]:
        torch.nn.utils.clip_grad_norm_(model.parameters(), job["clip_grad"])
    optimizer.param_groups[0]["lr"] = learning_rate(job, step)
    optimizer.step()
    optimizer.zero_grad()
    return losses


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    gc.collect()  # of what switching the mode left behind
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )


def run(job: Job) -> dict[str, Any]:
    torch.set_num_threads(job["threads"])
    ours.enable()
    small = job | {"hidden_size": 8, "num_attention_heads": 1, "num_layers": 1, "vocab_size": 8}
    small |= {"ffn_hidden_size": 8, "seq_len": 2}
    model = make_model(small)  # so that all the code is loaded before memory is counted
    take_step(small, 0, model, make_optimizer(small, model), torch.split)
    workers.count()
    before = peak_bytes()

    model, peer = make_model(job), make_model(job) if job["has_peer"] else None
    count = sum(parameter.numel() for parameter in model.parameters())
    layers = model.model.layers if job["model"] == "llama" else model.transformer.h
    for module in (*layers, model) if job["fully_shard"] else ():
        ours.fully_shard(module)
    optimizer, peers_optimizer = make_optimizer(job, model), peer and make_optimizer(job, peer)
    training = ours.Training(model, optimizer, seed=job["seed"])
    found: dict[str, Any] = {"loss": [], "seconds": [], "peer_seconds": []}
    for step in range(job["train_iters"]):
        take = functools.partial(take_step, job, step)
        losses, seconds = timed(functools.partial(take, model, optimizer, training.micro_batches))
        loss = ours.tree_sum(losses).item()
        found["loss"].append(loss if math.isfinite(loss) else None)
        found["seconds"].append(max(workers.share(seconds)))
        if peer:
            ours.disable()
            _, seconds = timed(functools.partial(take, peer, peers_optimizer, torch.split))
            found["peer_seconds"].append(seconds)
            ours.enable()
    peaks = workers.share((peak_bytes(), peak_bytes() - before))
    whole = 4 * count * (2 if job["optimizer"] == "sgd" else 4)
    found |= {
        "peak": max(peak for peak, _ in peaks),
        "share": max(rise for _, rise in peaks) / whole,
    }
    return found | {"digest": training.digest(), "version": str(torch.__version__)}


if __name__ == "__main__":
    result = run(json.loads(Path(sys.argv[1]).read_text()))
    if workers.number() == 0:
        Path(sys.argv[2]).write_text(json.dumps(result))
