"""The tokenizer gives the ids of the tokenizers package."""

# ruff: noqa: RUF001
import json
import os
import random
import shutil

import pytest
from conftest import ROOT
from models import answers, byte_level_tokenizer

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
    made.add_tokens([added("word", single_word=True), "café", "\n\n"])
    if kind == "llama3":
        start = [("<|end|>", made.token_to_id("<|end|>"))]
        framing = tokenizers.processors.TemplateProcessing("<|end|> $A", special_tokens=start)
        made.post_processor = tokenizers.processors.Sequence(
            [tokenizers.processors.ByteLevel(), framing]
        )
    made.save(str(cli.directory / "tokenizer.json"))
    check(cli, cli.directory)


def with_pattern(folder, pattern):
    """It keeps only the matches, and puts a space before each, so the ids show every cut."""
    pre = tokenizers.pre_tokenizers
    model = byte_level_tokenizer()["model"]
    made = tokenizers.Tokenizer(tokenizers.models.BPE(model["vocab"], []))
    split = pre.Split(tokenizers.Regex(pattern), "removed", invert=True)
    made.pre_tokenizer = pre.Sequence([split, pre.ByteLevel(True, use_regex=False)])
    made.save(str(folder / "tokenizer.json"))
    return made


ATOMS = [*"abstK1é.", "[^a\\s]", "[a-k\\d-]"]
ATOMS += [r"\s", r"\S", r"\d", r"\n", r"\p{L}", r"\P{L}", r"\P{N}", r"\p{Han}"]
REPEATS = [""] * 16 + ["*", "+", "?", "*?", "+?", "++", "{2}", "{,2}", "{1,2}?", "{2}?"]


def draw_pattern(generator, depth):
    def item():
        kind = generator.random()
        if kind < 0.1:
            return generator.choice(["^", "$", r"\z"])
        if kind < 0.8 or not depth:
            return generator.choice(ATOMS) + generator.choice(REPEATS)
        opening = generator.choice(["(", "(?:", "(?i:", "(?=", "(?!", "(?>"])
        return f"{opening}{draw_pattern(generator, depth - 1)})"

    def alternative():
        return "".join(item() for _ in range(generator.randint(1, 3)))

    return "|".join(alternative() for _ in range(generator.randint(1, 2)))


def test_a_drawn_pattern_is_read_alike_or_refused(cli):
    generator, read = random.Random(0), 0
    letters = "aabsstkKS11  \n\n\r.-éÉßſ\u212a\ufb06一、٣\u180e\x85"
    samples = ["".join(generator.choices(letters, k=12)) for _ in range(40)]
    lines = "".join(json.dumps({"prompt": text}) + "\n" for text in samples)
    for _ in range(100):
        pattern = draw_pattern(generator, 1)
        oracle = with_pattern(cli.directory, pattern)
        result = cli.run("tokenize", ".", "--prompts=-", "--json", input=lines)
        if "regex engines differ" not in result.stderr:
            found = [json.loads(line)["ids"] for line in result.stdout.splitlines()]
            assert found == [oracle.encode(text).ids for text in samples], pattern
            read += 1
    assert read > 60


def test_characters_of_unicode_16_have_their_category(cli):
    ranges = [(0, 0x3400), (0xA000, 0xAC00), (0x10000, 0x17000), (0x18B00, 0x20000)]
    points = [point for ends in ranges for point in range(*ends)] + [*range(0x2B000, 0x323B0, 3)]
    names = ["Han", "Lu", "Ll", "L", "M", "Nd", "N", "P", "S"]
    oracle = with_pattern(cli.directory, "|".join(rf"\p{{{name}}}+" for name in names))
    unassigned = tokenizers.pre_tokenizers.Split(tokenizers.Regex(r"\p{Cn}+"), "removed")
    text = "".join(part for part, _ in unassigned.pre_tokenize_str("".join(map(chr, points))))
    assert answers(cli, "tokenize", ".", [{"prompt": text}])[0]["ids"] == oracle.encode(text).ids


@pytest.mark.skipif(os.environ.get("SAMEBITS_FULL") != "1", reason="downloads: set SAMEBITS_FULL=1")
@pytest.mark.parametrize("name", ["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"])
def test_a_published_tokenizer(cli, name):
    import huggingface_hub

    shutil.copy(huggingface_hub.hf_hub_download(name, "tokenizer.json"), cli.directory)
    check(cli, cli.directory)
