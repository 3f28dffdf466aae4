"""scripts/random_model.py SHAPE DTYPE FOLDER: writes a Llama with seeded random weights.

Speed does not depend on the weights' values, so benchmarks need no download.
"""

import argparse
import json
from pathlib import Path

import ml_dtypes
import numpy
from safetensors.numpy import save_file

KEYS = (
    "vocab_size",
    "hidden_size",
    "intermediate_size",
    "num_hidden_layers",
    "num_attention_heads",
    "num_key_value_heads",
)
DTYPES = {"f32": numpy.float32, "bf16": ml_dtypes.bfloat16}
SHAPES = {
    "tiny": (500, 128, 256, 2, 2, 1),
    "135m": (49152, 576, 1536, 30, 9, 3),  # SmolLM2-135M
    "1b": (128256, 2048, 8192, 16, 32, 8),  # Llama 3.2 1B
}


def tensor_shapes(shape: str) -> dict[str, tuple[int, ...]]:
    vocabulary, width, hidden, layers, heads, kv_heads = SHAPES[shape]
    keys = (width // heads * kv_heads, width)
    layer = {
        "input_layernorm": (width,),
        "post_attention_layernorm": (width,),
        "self_attn.q_proj": (width, width),
        "self_attn.k_proj": keys,
        "self_attn.v_proj": keys,
        "self_attn.o_proj": (width, width),
        "mlp.gate_proj": (hidden, width),
        "mlp.up_proj": (hidden, width),
        "mlp.down_proj": (width, hidden),
    }
    shapes = {f"layers.{i}.{name}": size for i in range(layers) for name, size in layer.items()}
    return {"embed_tokens": (vocabulary, width), "norm": (width,), **shapes}


def write(shape: str, dtype: str, folder: Path) -> None:
    random = numpy.random.default_rng(0)
    tensors = {}
    for name, size in tensor_shapes(shape).items():
        normal = random.standard_normal(size, numpy.float32)
        values = 1 + normal / 10 if len(size) == 1 else normal * size[1] ** -0.5
        tensors[f"model.{name}.weight"] = values.astype(DTYPES[dtype], copy=False)
    config = {"model_type": "llama", "tie_word_embeddings": True, "max_position_embeddings": 8192}
    folder.mkdir(parents=True, exist_ok=True)
    save_file(tensors, folder / "model.safetensors")
    (folder / "config.json").write_text(
        json.dumps(config | dict(zip(KEYS, SHAPES[shape], strict=True)))
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", choices=SHAPES)
    parser.add_argument("dtype", choices=DTYPES)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    write(arguments.shape, arguments.dtype, arguments.folder)
