"""The files that describe a tokenizer. A byte's id is its value, so the ids are written out."""

import json

import pytest
from models import END, answers, byte_level_tokenizer

SPACE_T, THE = 256, 258
BYTES = {"type": "ByteLevel", "add_prefix_space": False, "use_regex": False}


def write(cli, tokenizer=None, **others):
    files = {"tokenizer": byte_level_tokenizer() | (tokenizer or {}), **others}
    for name, content in files.items():
        (cli.directory / f"{name}.json").write_text(json.dumps(content))


def ids(cli, text):
    return answers(cli, "tokenize", ".", [{"prompt": text}])[0]["ids"]


def refusal(cli):
    return cli.fails("tokenize", ".", "-p", "a")


def keeping(regex):
    """A Split that drops all but the pattern's matches."""
    return {"type": "Split", "pattern": {"Regex": regex}, "behavior": "Removed", "invert": True}


def write_pattern(cli, pattern):
    write(cli, {"pre_tokenizer": {"type": "Sequence", "pretokenizers": [keeping(pattern), BYTES]}})


def version_2(**keys):
    """In the form that tokenizers 1.0.1 saves."""
    model = byte_level_tokenizer()["model"] | {"byte_level": True}
    empty = dict.fromkeys(["role_to_token", "normalizer", "piece_normalizer", "pre_tokenizer"])
    return {"version": "2.0", **empty, "model": model} | keys


@pytest.mark.parametrize(
    "files",
    [
        {"tokenizer_config": {"added_tokens_decoder": {"900": {"content": "<x>"}}}},
        {"tokenizer_config": {"pad_token": "<x>", "model_max_length": int(1e30)}},
        {"tokenizer_config": {"image_token": {"__type": "AddedToken", "content": "<x>"}}},
        {"tokenizer_config": {"additional_special_tokens": ["<|end|>", "<x>"]}},
        {"tokenizer_config": {"extra_special_tokens": {"audio_token": "<x>"}}},
        {"special_tokens_map": {"eos_token": {"content": "<x>", "normalized": False}}},
        {"added_tokens": {"<x>": END + 1}},
    ],
)
def test_a_token_from_another_file_takes_the_next_id(cli, files):
    write(cli, **files)
    assert ids(cli, "a<x><|end|>") == [ord("a"), END + 1, END]


def test_added_tokens_decoder_overrides_flags_and_hides_the_older_files(cli):
    stripping = {"content": "<|end|>", "special": True, "rstrip": True}
    options = {"added_tokens_decoder": {END: stripping}}
    write(cli, tokenizer_config=options, added_tokens={"ab": END + 1})
    assert ids(cli, "<|end|>  ab") == [END, *b"ab"]


def test_split_special_tokens(cli):
    write(cli, tokenizer_config={"split_special_tokens": True}, added_tokens={"<x>": END + 1})
    assert ids(cli, "<|end|><x>") == [*b"<|end|>", END + 1]


def test_a_class_replaces_the_stages(cli):
    write(cli, tokenizer_config={"add_prefix_space": True})
    assert ids(cli, "the") == [ord("t"), THE - 1]
    write(cli, tokenizer_config={"add_prefix_space": True, "tokenizer_class": "GPT2TokenizerFast"})
    assert ids(cli, "the<|endoftext|>") == [THE, END + 1]
    write(cli, tokenizer_config={"tokenizer_class": "LlamaTokenizer"})
    assert ids(cli, "e\u0301") == [*"e\u0301".encode()]
    write(cli, config={"model_type": "qwen2"})
    assert ids(cli, "e\u0301") == [*"\u00e9".encode()]


@pytest.mark.parametrize(
    "options",
    [
        {"tokenizer_class": "RobertaTokenizer"},
        {"fast_tokenizer_files": ["tokenizer.4.0.0.json"]},
        {"split_special_tokens": "yes"},
        {"eos_token": 5},
        {"additional_special_tokens": "<x>"},
        {"added_tokens_decoder": {"300": {}}},
    ],
)
def test_an_option_is_refused_by_name(cli, options):
    write(cli, tokenizer_config=options)
    message = refusal(cli)
    assert "tokenizer_config.json" in message and next(iter(options)) in message


def test_another_familys_folder_must_name_its_class(cli):
    write(cli, config={"model_type": "roberta"})
    assert "set tokenizer_class" in refusal(cli)
    write(cli, config={"model_type": "roberta", "tokenizer_class": "TokenizersBackend"})
    assert ids(cli, " the") == [THE]


def test_version_2(cli):
    words = {"pattern": r" ?\p{L}+|\S", "syntax": "fancy_regex"}
    pieces = [{"ids": [END], "type_id": 0}, {"seq": "A", "type_id": 0}, {"ids": [1, 2]}]
    stages = {
        "piece_normalizer": {"type": "PrefixSpace"},
        "pre_tokenizer": {"type": "Split", "pattern": {"Regex": words}},
        "post_processor": {"type": "TemplateProcessing", "single": pieces},
    }
    write(cli, version_2(**stages))
    assert ids(cli, "the<|end|>to") == [END, THE, END, SPACE_T, ord("o"), 1, 2]
    write(cli, version_2(piece_normalizer={"type": "Metaspace"}))
    assert "Metaspace" in refusal(cli)
    write(cli, version_2(version="3.0"))
    assert "3.0" in refusal(cli)


@pytest.mark.parametrize(("syntax", "kept"), [("oniguruma", b"bd"), ("fancy_regex", b"d")])
def test_version_2_names_its_patterns_syntax(cli, syntax, kept):
    write(cli, version_2(pre_tokenizer=keeping({"pattern": ".$", "syntax": syntax})))
    assert ids(cli, "ab\ncd") == [*kept]


def test_a_token_of_spaces_after_one_that_strips_them(cli):
    tokens = [{"id": END, "content": "<x>", "rstrip": True}, {"id": END + 1, "content": "\n"}]
    write(cli, {"added_tokens": tokens})
    assert ids(cli, "<x> \n b") == [END, END + 1, *b" b"]
    write(cli, version_2(added_tokens=tokens))
    assert ids(cli, "<x> \n b") == [END, *b"b"]


@pytest.mark.parametrize(
    ("pattern", "text", "kept"),
    [
        (r"x\d{,2}", "x123", "x12"),
        (r"\P{L}*\P{N}", "..", ".."),
        (r"(?:\S[^.]+|x)f", "ab.1f", ".1f"),
        (r"a*?|b", "ab", ""),
        (r"\u00e9|\x41|\x{4e00}", "\u00e9-A-\u4e00", "\u00e9A\u4e00"),
        (r"(?i)[a-c]|'s", "Bd'S", "B'S"),
        (r"\p{Han}", "\U00031350\u3001", "\U00031350"),
    ],
)
def test_a_pattern_means_what_it_does_in_oniguruma(cli, pattern, text, kept):
    write_pattern(cli, pattern)
    assert ids(cli, text) == [*kept.encode()]


@pytest.mark.parametrize(
    "pattern",
    [
        *("a{2}?", "(?m:.)", "a(?i)b|c", "(?x) a", "(?i:ss)", r"(?i:\p{Lu})", "(?i:\u00df)"),
        *(r"\pL", r"\xe9", r"\Q.\E", r"(a)\1", r"\R", "[[:alpha:]]", "(a*)*", "a{b}", "(a", "a)"),
    ],
)
def test_a_pattern_on_which_engines_differ_is_refused(cli, pattern):
    write_pattern(cli, pattern)
    assert f"the pattern '{pattern}' is not supported" in refusal(cli)
