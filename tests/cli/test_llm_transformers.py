"""In f32, the logits are within 1e-3 of transformers'."""

import os

import numpy as np
import pytest
from models import answers, mixed_requests
from tensors import read_safetensors

if os.environ.get("SAMEBITS_FULL") != "1":
    pytest.skip("needs PyTorch and downloads models: .ci/full runs it", allow_module_level=True)

import huggingface_hub
import torch
import transformers
import xxhash

SMALL = {
    "vocab_size": 300,
    "hidden_size": 96,
    "intermediate_size": 160,
    "num_hidden_layers": 3,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "max_position_embeddings": 512,
}
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 500000.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
LINEAR_ROPE = {"rope_type": "linear", "rope_theta": 1e4, "factor": 3.0}
WINDOW = {"use_sliding_window": True, "sliding_window": 40, "max_window_layers": 1}
SMALL_GPT2 = {"vocab_size": 300, "n_embd": 96, "n_layer": 3, "n_head": 4, "n_inner": 100}
CONFIGS = {
    "llama3": ("llama", SMALL | {"rope_parameters": LLAMA3_ROPE, "tie_word_embeddings": True}),
    "biases": ("llama", SMALL | {"attention_bias": True, "mlp_bias": True, "hidden_act": "gelu"}),
    "linear rope": ("llama", SMALL | {"rope_parameters": LINEAR_ROPE, "head_dim": 40}),
    "qwen2": ("qwen2", SMALL),
    "qwen2 with a window": ("qwen2", SMALL | WINDOW),
    "qwen3": ("qwen3", SMALL | {"head_dim": 32}),
    "gpt2": ("gpt2", SMALL_GPT2 | {"scale_attn_by_inverse_layer_idx": True}),
}
PROSE = """The ferry left the harbour a little after six, when the sky was still grey and the town
was asleep. Most of the passengers sat inside and drank their coffee, but an old man stood at the
rail and watched the lights grow small."""
PUBLISHED = [
    "openai-community/gpt2",
    "distilbert/distilgpt2",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
]


def our_logits(cli, model, request):
    dump = {"SAMEBITS_DUMP": "dump", "SAMEBITS_DUMP_TENSORS": "log_softmax"}
    (scored,) = answers(cli, "score", model, [request], "--dtype=f32", environment=dump)
    files = sorted((cli.directory / "dump/tensors").iterdir(), key=lambda f: (len(f.name), f.name))
    ours = np.concatenate([read_safetensors(file)["input0"] for file in files])
    assert scored["digest"] == xxhash.xxh3_128_hexdigest(ours.tobytes())
    return scored["prompt_ids"], ours


def their_logits(model, ids, dtype=torch.float32):
    oracle = transformers.AutoModelForCausalLM.from_pretrained(model, dtype=dtype)
    with torch.no_grad():
        return oracle(torch.tensor([ids])).logits[0, :-1].numpy()


def check_logits(cli, model, request):
    ids, ours = our_logits(cli, model, request)
    assert ours.std() > 0.5
    np.testing.assert_allclose(ours, their_logits(model, ids), rtol=0, atol=1e-3)


def download(name):
    files = ["*config.json", "tokenizer.json", "model.safetensors"]
    huggingface_hub.snapshot_download(name, allow_patterns=files)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("kind", CONFIGS)
def test_a_random_checkpoint(cli, kind, dtype):
    torch.manual_seed(0)
    family, keys = CONFIGS[kind]
    model = transformers.AutoModelForCausalLM.from_config(
        transformers.AutoConfig.for_model(family, **keys)
    )
    for parameter in model.parameters():
        parameter.data += torch.randn_like(parameter) / 8
    shard = "200KB" if dtype == torch.float16 else "1GB"
    model.to(dtype).save_pretrained(cli.directory / "model", max_shard_size=shard)
    check_logits(cli, cli.directory / "model", {"prompt_ids": torch.randint(300, [300]).tolist()})


@pytest.mark.parametrize("name", PUBLISHED)
def test_a_published_model(cli, name):
    download(name)
    check_logits(cli, name, {"prompt": PROSE})
    requests = mixed_requests(9)
    alone = answers(
        cli, "generate", name, requests, "--batch=1", "--threads=1", "--no-prefix-reuse"
    )
    assert answers(cli, "generate", name, requests[::-1], "--prefill-chunk=50") == alone[::-1]


def test_where_gpt2_magnifies_rounding_ours_is_like_theirs(cli):
    download(name := PUBLISHED[0])
    ids, ours = our_logits(cli, name, {"prompt": "The ferry left at 6:15, in the rain. " * 30})
    exact = their_logits(name, ids, torch.float64)
    assert np.abs(ours - exact).max() < 4 * np.abs(their_logits(name, ids) - exact).max()
