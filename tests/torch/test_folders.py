"""Drawn folders give the ids, the text and the chat prompts of transformers."""

import json
import random

import pytest
import samebits
import tokenizers
import transformers
from tokenizers import pre_tokenizers

WORDS = ["<a>", "<b>", "<c>", "<a><b>", "<|endoftext|>", "<|padding|>", "word", "\n", "  "]
PIECES = [*WORDS, " ", " ", "a", "12", " 1", "e\u0301", "'S", ".", "\u24b6"]
MERGES = [("1", "2"), ("Ġ", "1"), ("Ġ", "Ġ"), ("Ġ", "a"), ("'", "S"), (".", "Ċ")]
NAMES = ["bos_token", "eos_token", "unk_token", "pad_token", "mask_token", "image_token"]
CLASSES = ["PreTrainedTokenizerFast", "TokenizersBackend", "LlamaTokenizer", "BloomTokenizerFast"]
CLASSES += [f"{name}Tokenizer" for name in ("GPT2", "CodeGen", "GPTNeoX", "Qwen2", "Qwen3_5")]
SWITCHES = ["add_bos_token", "add_eos_token", "add_prefix_space", "split_special_tokens"]
TEMPLATE = (
    "{{ tools is none }}"
    + "".join("{{ " + name + " }}," for name in NAMES)
    + "{% for m in messages %}"
    "{% generation %}{{ m.reasoning_content }}{{ m.content }}{% endgeneration %}|{% endfor %}"
)
CHAT = [{"role": "user", "content": None}, {"role": "assistant", "content": "a ", "thinking": "b"}]


class Drawing(random.Random):
    def chance(self, share=0.5):
        return self.random() < share

    def some(self, items):
        return self.sample(items, self.randint(0, 3))

    def flagged(self, word):
        flags = {name: self.chance(0.3) for name in ("normalized", "rstrip", "single_word")}
        # The tokenizers package panics on a token of spaces that strips those before it.
        return {"content": word, "lstrip": not word.isspace() and self.chance(0.3), **flags}

    def special_tokens(self, **mark):
        def token():
            word = self.choice(WORDS)
            return word if self.chance() else self.flagged(word) | mark

        found = {name: token() if self.chance(0.8) else None for name in self.some(NAMES)}
        if self.chance(0.3):
            found["additional_special_tokens"] = self.some(WORDS)
        if self.chance(0.3):
            named = {"image_token": self.choice(WORDS)}
            found["extra_special_tokens"] = self.choice([[token(), token()], named])
        return found

    def tokenizer(self):
        tokens = sorted(pre_tokenizers.ByteLevel.alphabet()) + ["".join(pair) for pair in MERGES]
        model = tokenizers.models.BPE({token: i for i, token in enumerate(tokens)}, MERGES)
        made = tokenizers.Tokenizer(model)
        made.pre_tokenizer = pre_tokenizers.Sequence(
            [pre_tokenizers.Digits(True), pre_tokenizers.ByteLevel(self.chance())]
        )
        made.decoder = tokenizers.decoders.ByteLevel()
        for word in self.some(WORDS):
            made.add_tokens([tokenizers.AddedToken(**self.flagged(word), special=self.chance())])
        if self.chance(0.3):
            made.post_processor = tokenizers.processors.TemplateProcessing("! $A", None, [("!", 0)])
        if self.chance(0.2):
            made.enable_padding(pad_token=self.choice(WORDS), length=40)
        return json.loads(made.to_str())

    def files(self):
        options = self.special_tokens(**{"__type": "AddedToken"})
        options |= dict.fromkeys(self.some(SWITCHES)[:1], True)
        if self.chance(0.7):
            options["tokenizer_class"] = self.choice(CLASSES)
        if self.chance(0.4):
            options["added_tokens_decoder"] = {
                self.randint(260, 268): self.flagged(word) | {"special": self.chance()}
                for word in self.some(WORDS)
            }
        return {
            "tokenizer.json": self.tokenizer(),
            "tokenizer_config.json": options | {"chat_template": TEMPLATE},
            "special_tokens_map.json": self.special_tokens() if self.chance() else {},
            "added_tokens.json": {word: self.randint(260, 268) for word in self.some(WORDS)},
        }


@pytest.mark.parametrize("family", ["llama", "qwen2", "qwen3", "gpt2"])
def test_a_drawn_folder(tmp_path, family):
    sizes = {"vocab_size": 300, "hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    if family != "gpt2":
        sizes |= {"intermediate_size": 16, "num_key_value_heads": 2}
    config = transformers.AutoConfig.for_model(family, **sizes, bos_token_id=0, eos_token_id=0)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(tmp_path)
    draw = Drawing(family)
    for _ in range(30):
        for name, content in (files := draw.files()).items():
            (tmp_path / name).write_text(json.dumps(content))
        oracle = transformers.AutoTokenizer.from_pretrained(tmp_path)
        with samebits.LLM(tmp_path) as llm:
            for _ in range(15):
                text = "".join(draw.choices(PIECES, k=6))
                ids = oracle.encode(text)
                assert llm.tokenize(text) == ids, (text, files)
                assert llm.detokenize(ids) == oracle.decode(ids, skip_special_tokens=True)
            options = {"continue_final_message": draw.chance(), "tools": draw.choice([None, []])}
            ids = oracle.apply_chat_template(CHAT, return_dict=False, **options)
            assert llm.score(messages=CHAT, template=options)[0].prompt_ids == ids, files
