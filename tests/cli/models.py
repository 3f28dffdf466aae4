"""Small language models with seeded weights, and a Llama in NumPy to hold the runner to."""

import json
import os

import numpy as np
from tensors import BFloat16, random, write_safetensors

WIDTH, HIDDEN, HEADS, KV_HEADS, HEAD_WIDTH, LAYERS, CONTEXT = 72, 136, 4, 2, 24, 2, 200
DEVICE = os.environ.get("SAMEBITS_TEST_DEVICE")
ON_DEVICE = ["--device", DEVICE] if DEVICE else []
MERGES = ["Ġ t", "h e", "Ġt he", "i n", "Ġ a"]
END = 256 + len(MERGES)
VOCABULARY = END + 1
LLAMA = {
    "model_type": "llama",
    "vocab_size": VOCABULARY,
    "hidden_size": WIDTH,
    "intermediate_size": HIDDEN,
    "num_hidden_layers": LAYERS,
    "num_attention_heads": HEADS,
    "num_key_value_heads": KV_HEADS,
    "head_dim": HEAD_WIDTH,
    "max_position_embeddings": CONTEXT,
    "tie_word_embeddings": True,
}
GPT2 = {
    "model_type": "gpt2",
    "vocab_size": VOCABULARY,
    "n_embd": WIDTH,
    "n_layer": LAYERS,
    "n_head": HEADS,
    "n_positions": CONTEXT,
}


def byte_level_tokenizer():
    """A byte's id is its value."""
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    others = iter(range(256, 512))
    tokens = [chr(byte if byte in printable else next(others)) for byte in range(256)]
    tokens += [merge.replace(" ", "") for merge in MERGES]
    return {
        "added_tokens": [{"id": END, "content": "<|end|>", "special": True, "normalized": False}],
        "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": False, "use_regex": True},
        "decoder": {"type": "ByteLevel"},
        "model": {"type": "BPE", "vocab": {t: i for i, t in enumerate(tokens)}, "merges": MERGES},
    }


def seeded(shapes):
    tensors = {}
    for seed, (name, shape) in enumerate(shapes.items()):
        values = random(shape, seed=seed)
        tensors[name] = 1 + values / 4 if len(shape) == 1 else values / np.float32(6)
    return tensors


def llama_weights():
    layer = {
        "input_layernorm": (WIDTH,),
        "post_attention_layernorm": (WIDTH,),
        "self_attn.q_proj": (HEADS * HEAD_WIDTH, WIDTH),
        "self_attn.k_proj": (KV_HEADS * HEAD_WIDTH, WIDTH),
        "self_attn.v_proj": (KV_HEADS * HEAD_WIDTH, WIDTH),
        "self_attn.o_proj": (WIDTH, HEADS * HEAD_WIDTH),
        "mlp.gate_proj": (HIDDEN, WIDTH),
        "mlp.up_proj": (HIDDEN, WIDTH),
        "mlp.down_proj": (WIDTH, HIDDEN),
    }
    shapes = {f"layers.{i}.{name}": size for i in range(LAYERS) for name, size in layer.items()}
    shapes |= {"embed_tokens": (VOCABULARY, WIDTH), "norm": (WIDTH,)}
    return seeded({f"model.{name}.weight": shape for name, shape in shapes.items()})


def gpt2_weights():
    layer = {
        "ln_1": (WIDTH,),
        "ln_2": (WIDTH,),
        "attn.c_attn": (WIDTH, 3 * WIDTH),
        "attn.c_proj": (WIDTH, WIDTH),
        "mlp.c_fc": (WIDTH, 4 * WIDTH),
        "mlp.c_proj": (4 * WIDTH, WIDTH),
    }
    parts = {f"h.{i}.{name}": size for i in range(LAYERS) for name, size in layer.items()}
    shapes = {"wte.weight": (VOCABULARY, WIDTH), "wpe.weight": (CONTEXT, WIDTH)}
    for name, shape in (parts | {"ln_f": (WIDTH,)}).items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}
    return seeded(shapes)


def write_model(folder, config=LLAMA, weights=None, bf16=False, tokenizer=None):
    weights = weights or (gpt2_weights() if config is GPT2 else llama_weights())
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer or byte_level_tokenizer()))
    if bf16:
        weights = {name: BFloat16.rounded(values) for name, values in weights.items()}
    write_safetensors(folder / "model.safetensors", weights)
    return folder


def write_lines(cli, requests):
    lines = "".join(json.dumps(request) + "\n" for request in requests)
    (cli.directory / "prompts.jsonl").write_text(lines)
    return "prompts.jsonl"


def answers(cli, command, model, requests, *words, **options):
    file = write_lines(cli, requests)
    output = cli.succeeds(command, model, "--prompts", file, "--json", *words, **options)
    return [json.loads(line) for line in output.split("\n")[:-1]]


def mixed_requests(count):
    """Of many lengths and settings, and often with a start in common."""
    generator = np.random.default_rng(1)
    shared = generator.integers(0, VOCABULARY, 100).tolist()
    return [
        {
            "prompt_ids": shared[: [0, 32, 70, 100][i % 4]]
            + generator.integers(0, VOCABULARY, generator.integers(1, 40)).tolist(),
            "temperature": [0, 0.7, 1.3][i % 3],
            "seed": i % 5,
            "max_tokens": int(generator.integers(1, 12)),
        }
        for i in range(count)
    ]


def llama_logits(ids):
    """In f64."""
    weights = {name[6:-7]: values.astype(float) for name, values in llama_weights().items()}
    angles = np.arange(len(ids))[:, None] * 1e4 ** -(np.arange(0, HEAD_WIDTH, 2) / HEAD_WIDTH)

    def norm(x, name):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6) * weights[name]

    def heads(x, name):
        split = (x @ weights[name].T).reshape(len(ids), -1, HEAD_WIDTH).swapaxes(0, 1)
        return split.repeat(HEADS // len(split), 0)

    def rotate(x):
        turned = (x[..., : HEAD_WIDTH // 2] + 1j * x[..., HEAD_WIDTH // 2 :]) * np.exp(1j * angles)
        return np.concatenate([turned.real, turned.imag], -1)

    x = weights["embed_tokens"][ids]
    for layer in (f"layers.{i}." for i in range(LAYERS)):
        normed = norm(x, layer + "input_layernorm")
        q, k, v = (heads(normed, f"{layer}self_attn.{name}_proj") for name in "qkv")
        shares = np.tril(np.exp(rotate(q) @ rotate(k).swapaxes(1, 2) / HEAD_WIDTH**0.5))
        attended = (shares / shares.sum(-1, keepdims=True) @ v).swapaxes(0, 1)
        x = x + attended.reshape(len(ids), -1) @ weights[layer + "self_attn.o_proj"].T
        normed = norm(x, layer + "post_attention_layernorm")
        gate, up = (normed @ weights[f"{layer}mlp.{name}_proj"].T for name in ("gate", "up"))
        x = x + (gate / (1 + np.exp(-gate)) * up) @ weights[layer + "mlp.down_proj"].T
    return norm(x, "norm") @ weights["embed_tokens"].T
