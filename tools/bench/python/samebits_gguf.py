"""Rewrites a Hugging Face Llama folder as a GGUF file with the same weights, for llama.cpp."""

import json
from pathlib import Path

import gguf
import ml_dtypes
import numpy
from numpy.typing import NDArray
from safetensors import safe_open
from samebits_shared import Code, Failure, Json


def describe(writer: gguf.GGUFWriter, config: Json) -> None:
    rope = config.get("rope_scaling") or config.get("rope_parameters") or {}
    scaling = rope.get("rope_type", rope.get("type", "default"))
    if (config["model_type"], scaling, config.get("hidden_act", "silu")) != (
        "llama",
        "default",
        "silu",
    ):
        raise Failure(
            Code.INCOMPATIBLE, "only a Llama with silu and plain rope is converted for it"
        )
    heads = config["num_attention_heads"]
    head_width = config.get("head_dim") or config["hidden_size"] // heads
    writer.add_context_length(config.get("max_position_embeddings", 2048))
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(config.get("num_key_value_heads") or heads)
    writer.add_key_length(head_width)
    writer.add_value_length(head_width)
    writer.add_rope_dimension_count(head_width)
    writer.add_rope_freq_base(rope.get("rope_theta", config.get("rope_theta", 10000)))
    writer.add_layer_norm_rms_eps(config.get("rms_norm_eps", 1e-6))
    writer.add_vocab_size(config["vocab_size"])
    writer.add_tokenizer_model("none")


def interleave(weight: NDArray[numpy.generic], heads: int) -> NDArray[numpy.generic]:
    """transformers rotates a head's two halves, and llama.cpp its neighbouring pairs."""
    halves = weight.reshape(heads, 2, -1, *weight.shape[1:])
    return halves.swapaxes(1, 2).reshape(weight.shape)


def convert(folder: Path, dtype: str, path: Path) -> None:
    config = json.loads((folder / "config.json").read_bytes())
    writer = gguf.GGUFWriter(path, "llama")
    describe(writer, config)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"]}
    heads["k_proj"] = config.get("num_key_value_heads") or heads["q_proj"]
    for shard in sorted(folder.glob("model*.safetensors")):
        with safe_open(shard, "numpy") as tensors:
            for name in tensors.offset_keys():
                weight, part = tensors.get_tensor(name), name.split(".")[-2]
                weight = interleave(weight, heads[part]) if part in heads else weight
                theirs = names.get_name(name, try_suffixes=(".weight", ".bias"))
                if theirs and dtype == "bf16" and weight.ndim == 2:
                    bits = weight.astype(ml_dtypes.bfloat16).view(numpy.uint8)
                    writer.add_tensor(theirs, bits, raw_dtype=gguf.GGMLQuantizationType.BF16)
                elif theirs:
                    writer.add_tensor(theirs, weight.astype(numpy.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
