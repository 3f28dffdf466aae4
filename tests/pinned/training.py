"""The pinned training runs: three steps of a small transformer, with dropout and clipping."""

import functools

import samebits.torch
import torch
import torch.nn.functional as F
from pins import digest_of, numbers
from torch import nn

WIDTH, VOCABULARY = 48, 90
OPTIMIZERS = {
    "AdamW": functools.partial(torch.optim.AdamW, lr=1e-2),
    "SGD": functools.partial(torch.optim.SGD, lr=0.1, momentum=0.9),
}


class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.first_norm, self.second_norm = nn.LayerNorm(WIDTH), nn.RMSNorm(WIDTH)
        self.qkv, self.out = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.mlp = nn.Sequential(nn.Linear(WIDTH, 70), nn.GELU(), nn.Linear(70, WIDTH))

    def forward(self, x):
        q, k, v = self.qkv(self.first_norm(x)).unflatten(-1, (3, 4, -1)).permute(2, 0, 3, 1, 4)
        attended = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.out(attended.transpose(1, 2).flatten(2))
        return x + F.dropout(self.mlp(self.second_norm(x)), 0.1)


def make(dtype, is_sharded):
    layers = [nn.Embedding(VOCABULARY, WIDTH), Layer(), Layer(), nn.Linear(WIDTH, VOCABULARY)]
    model = nn.Sequential(*layers).to(dtype)
    for name, parameter in model.named_parameters():
        parameter.data.copy_(torch.from_numpy(numbers(name, *parameter.shape) / 4))
    for module in (*layers, model) if is_sharded else ():
        samebits.torch.fully_shard(module)
    return model


def train(model, optimizer, autocasts):
    training = samebits.torch.Training(model, optimizer, seed=3)
    for step in range(3):
        batch, losses = (torch.arange(7 * 12).view(7, 12) ** 2 + step) % VOCABULARY, []
        for ids in training.micro_batches(batch, 2):
            with torch.autocast("cpu", enabled=autocasts, cache_enabled=False):
                losses.append(F.cross_entropy(model(ids[:, :-1]).mT, ids[:, 1:]))
            losses[-1].backward()
        norm = nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        optimizer.step()
        optimizer.zero_grad()
    return digest_of(training.digest(), samebits.torch.tree_sum(losses).item(), norm.item())


def digests():
    with samebits.torch.mode():
        for name, optimizer in OPTIMIZERS.items():
            for way in ("f32", "bf16", "autocast", "sharded"):
                model = make(torch.bfloat16 if way == "bf16" else torch.float32, way == "sharded")
                yield (
                    f"{name}, {way}",
                    train(model, optimizer(model.parameters()), way == "autocast"),
                )
