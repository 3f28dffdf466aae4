"""The tokenizer gives the ids of the tokenizers package."""

# ruff: noqa: RUF001
import os
import random

import pytest
from conftest import ROOT
from models import answers

tokenizers = pytest.importorskip("tokenizers", reason="'.ci/run tokenizers' installs the oracle")

SAMPLES = [
    "Hello, world! It's what they'd've DON'T said'LL 12345678 times.",
    "Größenwahn, naïve café, İstanbul ǅ ſ 'ſ Tiếng Việt",
    "Съешь ещё этих булок. Γειά σου κόσμε. שלום עולם مرحبا ١٢٣",
    "नमस्ते दुनिया ๑๒ สวัสดี 你好，世界。こんにちは 안녕하세요 가\u11a7 각",
    "👩‍👩‍👧‍👦 🇯🇵 👍🏽 ❤️ ½ Ⅷ ² ﬁ Å Å e\u0301\u0323 \ufeff\ufffd",
    "def f(x):\r\n\tif x >= 0x1F:  # no\n\n\n        return x**-2.5e3  \n ",
    " \u00a0\u2003\u3000\u180e\u200b\u2028\x85\x1c\x0b\x0c\0 a  b   ",
    "<|end|> <mask>  x<mask> word sword word_ <|end|><|end|>café<|en",
]
LONG = ["", "_" * 50000, " " * 50000 + "a", "a" + "\u0301\u0323" * 20000, "12 " * 20000]
WORDS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|"
REST = r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"


def texts():
    generator, pool = random.Random(0), "".join(SAMPLES)
    starts = [generator.choices(range(len(pool)), k=12) for _ in range(2000)]
    mixed = ["".join(pool[i : i + generator.choice([1, 1, 3, 9])] for i in row) for row in starts]
    return [*SAMPLES, *LONG, *mixed, (ROOT / "README.md").read_text()]


def check(cli, folder):
    oracle = tokenizers.Tokenizer.from_file(f"{folder}/tokenizer.json")
    found = answers(cli, "tokenize", folder, [{"prompt": text} for text in texts()])
    for text, ours in zip(texts(), found, strict=True):
        assert ours["ids"] == oracle.encode(text).ids, ascii(text[:200])


def stages(kind):
    pre, normalizers = tokenizers.pre_tokenizers, tokenizers.normalizers

    def split(digits):
        pattern = pre.Split(tokenizers.Regex(WORDS + digits + REST), "isolated")
        return pre.Sequence([pattern, pre.ByteLevel(False, use_regex=False)])

    return {
        "gpt2": (None, pre.ByteLevel(False)),
        "prefix space": (normalizers.NFKD(), pre.ByteLevel(True)),
        "smollm": (None, pre.Sequence([pre.Digits(True), pre.ByteLevel(False)])),
        "scripts": (None, split(r"\p{Han}+|\p{Greek}+|\p{N}+")),
        "llama3": (None, split(r"\p{N}{1,3}")),
        "qwen": (normalizers.NFC(), split(r"\p{N}")),
    }[kind]


@pytest.mark.parametrize("kind", ["gpt2", "prefix space", "smollm", "scripts", "llama3", "qwen"])
def test_a_trained_tokenizer(cli, kind):
    made = tokenizers.Tokenizer(tokenizers.models.BPE(ignore_merges=kind == "llama3"))
    made.normalizer, made.pre_tokenizer = stages(kind)
    made.decoder = tokenizers.decoders.ByteLevel()
    alphabet = tokenizers.pre_tokenizers.ByteLevel.alphabet()
    trainer = tokenizers.trainers.BpeTrainer(vocab_size=3000, initial_alphabet=alphabet)
    made.train_from_iterator([text[:5000] for text in texts()], trainer)
    added = tokenizers.AddedToken
    made.add_special_tokens(["<|end|>", added("<mask>", lstrip=True, rstrip=True)])
    made.add_tokens([added("word", single_word=True), "café"])
    if kind == "llama3":
        start = [("<|end|>", made.token_to_id("<|end|>"))]
        framing = tokenizers.processors.TemplateProcessing("<|end|> $A", special_tokens=start)
        made.post_processor = tokenizers.processors.Sequence(
            [tokenizers.processors.ByteLevel(), framing]
        )
    made.save(str(cli.directory / "tokenizer.json"))
    check(cli, cli.directory)


@pytest.mark.skipif(os.environ.get("SAMEBITS_FULL") != "1", reason="downloads: set SAMEBITS_FULL=1")
@pytest.mark.parametrize("name", ["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"])
def test_a_published_tokenizer(cli, name):
    import huggingface_hub

    check(cli, os.path.dirname(huggingface_hub.hf_hub_download(name, "tokenizer.json")))
