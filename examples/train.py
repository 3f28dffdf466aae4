"""Fine-tunes DistilGPT2, to the same weights on any number of workers, threads and CPUs.

python train.py --steps 10
torchrun --nproc-per-node 3 train.py --steps 10 --shard
"""

import argparse
from pathlib import Path

import samebits.torch
import torch
import transformers
from samebits.torch import Training, fully_shard, pad, tree_sum

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=10, help="train up to this step")
parser.add_argument("--tiny", action="store_true", help="a small new model; nothing is downloaded")
parser.add_argument("--shard", action="store_true", help="each worker keeps only its share")
parser.add_argument("--checkpoint", type=Path, help="go on from this folder, and save to it")
options = parser.parse_args()

BATCH, MICRO_BATCH = 10, 2
THINGS = ["ferry", "night train", "mail", "last bus of the day", "baker's van"]
PLACES = ["the harbour", "town", "the old north road"]
TEXTS = [f"The {THINGS[i % 5]} left {PLACES[i % 3]} at {1 + i % 12}." for i in range(60)]

samebits.torch.enable()
torch.manual_seed(0)
if options.tiny:
    sizes = {"n_embd": 64, "n_layer": 2, "n_head": 4, "vocab_size": 256}
    config = transformers.GPT2Config(**sizes, bos_token_id=0, eos_token_id=0)
    model = transformers.GPT2LMHeadModel(config)
    data = [list(text.encode()) for text in TEXTS]
else:
    model = transformers.GPT2LMHeadModel.from_pretrained("distilbert/distilgpt2")
    data = transformers.AutoTokenizer.from_pretrained("distilbert/distilgpt2")(TEXTS)["input_ids"]
model.train()
model.loss_type = "ForCausalLM"

if options.shard:
    for layer in model.transformer.h:
        fully_shard(layer)
    fully_shard(model)
optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3 if options.tiny else 1e-4)
training = Training(model, optimizer, seed=0)
if options.checkpoint and (options.checkpoint / "checkpoint.json").exists():
    training.load(options.checkpoint)

while training.step < options.steps:
    batch = [data[(training.position + i) % len(data)] for i in range(BATCH)]
    tokens = sum(len(row) - 1 for row in batch)
    losses = []
    for inputs in training.micro_batches(batch, MICRO_BATCH, collate=pad):
        loss = model(**inputs, num_items_in_batch=tokens, use_cache=False).loss
        loss.backward()
        losses.append(loss)
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    optimizer.zero_grad()
    total = tree_sum(losses)
    if training.worker == 0:
        print(f"step {training.step}  loss {total:.6f}", flush=True)

if options.checkpoint:
    training.save(options.checkpoint)
digest = training.digest()
if training.worker == 0:
    print(digest)
