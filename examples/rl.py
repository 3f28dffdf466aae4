"""On-policy RL on a tiny Llama, whose reward is its share of even tokens.

samebits.LLM samples and PyTorch trains, and the two give the same log-probabilities, so every
importance ratio is exactly 1. `python rl.py` runs half of the steps on 2 workers and the rest on 3,
then all of them on 1, and prints the digest that both runs end on.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import samebits.torch
import torch
import transformers
from samebits.torch import Training, fully_shard, pad, token_logprobs, tree_sum

PROMPTS, ANSWERS, TEMPERATURE = 5, 6, 0.7


def make_model() -> transformers.LlamaForCausalLM:
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 160, "num_hidden_layers": 2, "vocab_size": 32}
    config = transformers.LlamaConfig(**sizes, num_attention_heads=4, num_key_value_heads=2)
    return transformers.LlamaForCausalLM(config)


def loss_of(
    model: torch.nn.Module, answers: list[samebits.Generation]
) -> tuple[torch.Tensor, float]:
    """The policy gradient of one prompt's answers, against their mean reward; and that mean."""
    rewards = torch.tensor([sum(i % 2 == 0 for i in a.ids) / len(a.ids) for a in answers])
    inputs = pad([answer.prompt_ids + answer.ids for answer in answers])
    found = token_logprobs(model, inputs["input_ids"], inputs["attention_mask"], TEMPERATURE)
    loss = torch.zeros(())
    for row, answer, advantage in zip(found, answers, rewards - rewards.mean(), strict=True):
        trained = row[len(answer.prompt_ids) - 1 :][: len(answer.ids)]
        ratio = (trained - torch.tensor(answer.logprobs)).exp()
        assert (ratio == 1).all()
        loss = loss - (ratio * advantage).mean() / (PROMPTS * ANSWERS)
    return loss, rewards.mean().item()


def train(checkpoint: Path, steps: int) -> None:
    samebits.torch.enable()
    model = make_model()
    with tempfile.TemporaryDirectory() as folder:
        model.save_pretrained(folder)
        sampler = samebits.LLM(folder, dtype="f32")
    for module in (*model.model.layers, model):
        fully_shard(module)
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    training = Training(model, optimizer)
    if checkpoint.exists():
        training.load(checkpoint)
    while training.step < steps:
        sampler.load_weights(model)
        rewards = []
        for (number,) in training.micro_batches(range(PROMPTS)):
            seed = (training.position + number) * ANSWERS
            drawing = {"n": ANSWERS, "max_tokens": 12, "temperature": TEMPERATURE, "seed": seed}
            loss, reward = loss_of(
                model, sampler.generate(prompt_ids=range(3, 5 + number), **drawing)
            )
            loss.backward()
            rewards.append(reward)
        optimizer.step()
        optimizer.zero_grad()
        mean = tree_sum(rewards) / PROMPTS
        if training.worker == 0:
            print(f"step {training.step} on {training.workers}  reward {mean:.4f}", flush=True)
    training.save(checkpoint)
    digest = training.digest()
    if training.worker == 0:
        print(digest)


def launch(workers: int, checkpoint: Path, steps: int) -> str:
    """Returns the digest."""
    torchrun = ["-m", "torch.distributed.run", "--standalone", f"--nproc-per-node={workers}"]
    program = [__file__, "--checkpoint", str(checkpoint), "--steps", str(steps)]
    environment = {"OMP_NUM_THREADS": "1", "HF_HUB_DISABLE_PROGRESS_BARS": "1", **os.environ}
    output = subprocess.check_output(
        [sys.executable, *torchrun, *program], env=environment, text=True
    )
    *lines, digest = output.splitlines()
    print(*lines, sep="\n", flush=True)
    return digest


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=10)
    parser.add_argument(
        "--checkpoint", type=Path, help="be one run, which goes on from this folder"
    )
    options = parser.parse_args()
    if options.checkpoint:
        train(options.checkpoint, options.steps)
        return
    with tempfile.TemporaryDirectory() as folder:
        launch(2, Path(folder, "moved"), options.steps // 2)
        moved = launch(3, Path(folder, "moved"), options.steps)
        if launch(1, Path(folder, "alone"), options.steps) != moved:
            sys.exit("the runs ended on different weights")
    print(moved)


if __name__ == "__main__":
    main()
