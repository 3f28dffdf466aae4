"""Writes the tiny models, the tokenizer and the data that the scripts load by name."""

import json
import random
from pathlib import Path

import transformers
from tokenizers import Tokenizer, models, pre_tokenizers

WORDS = [f"w{number}" for number in range(70)]
SPECIAL = {"pad_token": "<pad>", "eos_token": "<eos>", "unk_token": "<unk>"}
ROWS = 14  # so that an epoch's last batch is short


def write_data():
    draws = random.Random(0)

    def words(choices):
        return "".join(f"{word} " for word in draws.choices(choices, k=draws.randint(2, 12)))

    halves = WORDS[:10], WORDS[10:20]
    files = {
        "reviews.jsonl": [{"text": words(halves[i % 2]), "label": i % 2} for i in range(ROWS)],
        "prompts.jsonl": [{"prompt": words(WORDS)} for _ in range(2)],
        "pairs.jsonl": [
            {"prompt": words(WORDS), "chosen": words(halves[0]), "rejected": words(halves[1])}
            for _ in range(ROWS)
        ],
    }
    for name, rows in files.items():
        Path(name).write_text("\n".join(map(json.dumps, rows)))
    Path("train.txt").write_text("\n".join(row["text"] for row in files["reviews.jsonl"]))


def write_models():
    vocabulary = {word: at for at, word in enumerate([*SPECIAL.values(), *WORDS])}
    words = Tokenizer(models.WordLevel(vocabulary, SPECIAL["unk_token"]))
    words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=words, **SPECIAL)
    shared = {"vocab_size": len(vocabulary), "hidden_size": 48, "num_hidden_layers": 1,
              "num_attention_heads": 4, "pad_token_id": 0}  # fmt: skip
    causal = shared | {"bos_token_id": 1, "eos_token_id": 1}
    built = {
        "llama": transformers.LlamaForCausalLM(
            transformers.LlamaConfig(intermediate_size=70, num_key_value_heads=2, **causal)
        ),
        "distilbert/distilgpt2": transformers.GPT2LMHeadModel(transformers.GPT2Config(**causal)),
        # It has no classifier, so a script draws that before its Trainer sets the seed.
        "encoder": transformers.DistilBertModel(
            transformers.DistilBertConfig(hidden_dim=70, **shared)
        ),
    }
    for folder, model in built.items():
        model.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
