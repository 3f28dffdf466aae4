"""Computes one sample in many ways, and prints the digests as JSON. It never turns the mode on.

Usage: model_probe.py small|published alone|all MODEL...
"""

import json
import sys

import numpy as np
import samebits
import torch
import transformers as hf

SIZES = {
    "hidden_size": 96,
    "intermediate_size": 200,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
}
WHISPER = {f"{part}_{name}": size for part in ("encoder", "decoder") for name, size in
           (("layers", 1), ("attention_heads", 4), ("ffn_dim", 200))}  # fmt: skip
TEXTS = ["The ferry left at noon.", "No.", "A much longer neighbour, " * 30, "Rain is due."]


def data(seed):
    return np.random.default_rng(seed)


def tokens(count, seed):
    return torch.from_numpy(data(seed).integers(5, 400, count))


def padded(rows, side):
    pad = torch.nn.utils.rnn.pad_sequence
    mask = pad([torch.ones_like(row) for row in rows], batch_first=True, padding_side=side)
    return {
        "input_ids": pad(rows, batch_first=True, padding_side=side),
        "attention_mask": mask,
        "position_ids": (mask.cumsum(-1) - 1).clamp(min=0),
    }


def text_ways(model):
    length = 37
    sample = tokens(length, 0)

    def among(lengths, side="right"):
        first, *rest = (tokens(count, count) for count in lengths)
        found = model(**padded([first, sample, *rest], side))[0][1]
        return found[:length] if side == "right" else found[-length:]

    def cached():
        steps = [model(sample[None, :30], use_cache=True)]
        for at in range(30, length):
            steps.append(
                model(sample[None, at : at + 1], past_key_values=steps[-1].past_key_values)
            )
        return torch.cat([step.logits[0] for step in steps])

    return {
        "alone": lambda: model(sample[None])[0][0],
        "batch": lambda: model(sample.expand(4, -1))[0][3],
        "neighbours": lambda: among([length, 9, 20]),
        "right padding": lambda: among([131, 3]),
        "left padding": lambda: among([131, 3], "left"),
    } | ({"cache": cached} if model.can_generate() else {})


def image_ways(model):
    side = getattr(model.config, "image_size", 96)
    pixels = torch.from_numpy(data(0).random((3, 3, side, side), "f4")).to(model.dtype)
    return {
        "alone": lambda: model(pixels[1:2]).logits[0],
        "neighbours": lambda: model(pixels).logits[1],
    }


def speech_ways(model):
    sounds = data(0).random((2, 16000), "f4") - 0.5
    ids = torch.stack([tokens(9, 0), tokens(9, 1)])
    extractor = hf.WhisperFeatureExtractor(chunk_length=model.config.max_source_positions // 50)

    def logits(rows):
        features = extractor(list(sounds[rows]), sampling_rate=16000, return_tensors="pt")
        return model(features.input_features.to(model.dtype), decoder_input_ids=ids[rows]).logits[
            -1
        ]

    return {"alone": lambda: logits(slice(1, 2)), "neighbours": lambda: logits(slice(2))}


def sentence_ways(model):
    return {
        "alone": lambda: model.encode(TEXTS[0]),
        "batch": lambda: model.encode(TEXTS[:1] * 8)[5],
        "neighbours": lambda: model.encode([TEXTS[3], TEXTS[0]])[1],
        "right padding": lambda: model.encode(TEXTS)[0],
    }


MODELS = {
    "gpt2": (hf.AutoModelForCausalLM, "openai-community/gpt2", text_ways,
             lambda: hf.GPT2Config(n_embd=96, n_layer=2, n_head=4, vocab_size=400)),
    "llama": (hf.AutoModelForCausalLM, "HuggingFaceTB/SmolLM2-135M-Instruct", text_ways,
              lambda: hf.LlamaConfig(**SIZES, num_key_value_heads=2, vocab_size=400)),
    "bert": (hf.AutoModel, None, text_ways, lambda: hf.BertConfig(**SIZES, vocab_size=400)),
    "resnet": (hf.AutoModelForImageClassification, "microsoft/resnet-50", image_ways,
               lambda: hf.ResNetConfig(hidden_sizes=[32, 64], depths=[1, 1], num_labels=50)),
    "vit": (hf.AutoModelForImageClassification, "google/vit-base-patch16-224", image_ways,
            lambda: hf.ViTConfig(**SIZES, image_size=64, num_labels=50)),
    "whisper": (hf.AutoModelForSpeechSeq2Seq, "openai/whisper-tiny", speech_ways,
                lambda: hf.WhisperConfig(**WHISPER, d_model=96, max_source_positions=100)),
}  # fmt: skip


def load(name, size, dtype):
    if name == "minilm":
        from sentence_transformers import SentenceTransformer

        source = "sentence-transformers/all-MiniLM-L6-v2"
        return sentence_ways(
            SentenceTransformer(source, device="cpu", model_kwargs={"dtype": dtype})
        )
    kind, source, ways, config = MODELS[name]
    torch.manual_seed(0)
    if size == "published":
        return ways(kind.from_pretrained(source, dtype=dtype))
    return ways(kind.from_config(config(), dtype=dtype).eval())


def probe(ways, which):
    with torch.no_grad():
        found = {"alone": ways["alone"]()}
        if which == "all":
            found |= {name: way() for name, way in ways.items() if name != "alone"}
            threads = torch.get_num_threads()
            for count in (1, 3):
                torch.set_num_threads(count)
                found[f"{count} threads"] = ways["alone"]()
            torch.set_num_threads(threads)
            with torch.inference_mode():
                found["inference_mode"] = ways["alone"]()
    values = torch.as_tensor(found["alone"]).flatten()[:300].tolist()
    return {"digests": {name: samebits.digest(y) for name, y in found.items()}, "values": values}


if __name__ == "__main__":
    size, which, *names = sys.argv[1:]
    dtypes = {"f32": torch.float32, "bf16": torch.bfloat16}
    found = {
        name: {short: probe(load(name, size, dtype), which) for short, dtype in dtypes.items()}
        for name in names
    }
    print(json.dumps(found))
