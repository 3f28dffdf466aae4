"""The runner's pinned cases: each family in f32 and bf16, greedy, sampled and scored."""

import tempfile
from pathlib import Path

import models
import numpy as np
import samebits
from models import GPT2, HEAD_WIDTH, HEADS, HIDDEN, KV_HEADS, LAYERS, LLAMA, VOCABULARY, WIDTH
from pins import digest_of, numbers

QKV = {
    "self_attn.q_proj.bias": HEADS * HEAD_WIDTH,
    "self_attn.k_proj.bias": KV_HEADS * HEAD_WIDTH,
    "self_attn.v_proj.bias": KV_HEADS * HEAD_WIDTH,
}
OTHER_BIASES = {
    "self_attn.o_proj.bias": WIDTH,
    "mlp.gate_proj.bias": HIDDEN,
    "mlp.up_proj.bias": HIDDEN,
    "mlp.down_proj.bias": WIDTH,
}
HEAD_NORMS = {"self_attn.q_norm.weight": HEAD_WIDTH, "self_attn.k_norm.weight": HEAD_WIDTH}
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
WINDOW = {"use_sliding_window": True, "sliding_window": 20, "max_window_layers": 1}
# Each has its config, and the vectors that a layer has beside a plain Llama's.
FAMILIES = {
    "llama": (LLAMA, {}),
    "llama3": (LLAMA | {"rope_scaling": LLAMA3_ROPE, "tie_word_embeddings": False}, {}),
    "llama with biases": (
        LLAMA
        | {"attention_bias": True, "mlp_bias": True}
        | {"rope_scaling": {"rope_type": "linear", "factor": 3.0}},
        QKV | OTHER_BIASES,
    ),
    "qwen2": (LLAMA | WINDOW | {"model_type": "qwen2"}, QKV),
    "qwen3": (LLAMA | {"model_type": "qwen3", "rope_theta": 1e6}, HEAD_NORMS),
    "gpt2": (GPT2, {}),
}
PROMPTS = [{"prompt_ids": [(7 * i * i + n) % 256 for i in range(n)]} for n in (1, 9, 70, 131)]


def weights_of(config, vectors):
    plain = models.gpt2_weights() if config is GPT2 else models.llama_weights()
    shapes = {name: values.shape for name, values in plain.items()}
    shapes |= {f"model.layers.{i}.{k}": (n,) for i in range(LAYERS) for k, n in vectors.items()}
    if config.get("tie_word_embeddings") is False:
        shapes["lm_head.weight"] = (VOCABULARY, WIDTH)
    return {
        name: numbers(name, *shape) / 4 + np.float32(len(shape) == 1 and name.endswith("weight"))
        for name, shape in shapes.items()
    }


def results_of(llm):
    def generated(**settings):
        answers = llm.generate(PROMPTS, max_tokens=12, **settings)
        return [(one.ids, one.logprobs, one.digest) for one in answers]

    yield "greedy", generated()
    yield "sampled", generated(temperature=0.8, top_k=50, top_p=0.95, seed=7)
    yield "scored", [(one.logprobs, one.digest) for one in llm.score(PROMPTS[1:], temperature=0.8)]


def digests():
    for family, (config, vectors) in FAMILIES.items():
        weights = weights_of(config, vectors)
        for stored, dtype in (("f32", "f32"), ("bf16", "f32"), ("f32", "bf16"), ("bf16", "bf16")):
            with tempfile.TemporaryDirectory() as folder:
                models.write_model(Path(folder), config, weights, bf16=stored == "bf16")
                with samebits.LLM(folder, dtype=dtype) as llm:
                    for way, result in results_of(llm):
                        yield f"{family}, stored in {stored}, in {dtype}, {way}", digest_of(result)
