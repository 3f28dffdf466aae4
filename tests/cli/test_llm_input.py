"""Model folders and files of prompts: the forms that are read, and those that are refused."""

import json
import re

import models
import numpy as np
import pytest
from models import LLAMA, answers, mixed_requests, write_model
from tensors import write_safetensors

NORM = "model.norm.weight"


@pytest.fixture
def llama(tmp_path):
    return write_model(tmp_path / "llama")


def refusal(cli, model):
    return cli.fails("generate", model, "-p", "a")


def test_shards_and_the_cache_hold_the_same_model(cli, llama):
    repository = cli.directory / "home/hub/models--some--name"
    folder = write_model(repository / "snapshots/abc123")
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text("abc123")
    (folder / "model.safetensors").unlink()
    weights = models.llama_weights()
    places = {name: f"part{i % 3}.safetensors" for i, name in enumerate(weights)}
    for file in set(places.values()):
        write_safetensors(folder / file, {n: w for n, w in weights.items() if places[n] == file}, 2)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
    home = {"HF_HOME": str(cli.directory / "home"), "HF_HUB_CACHE": ""}
    found = answers(cli, "generate", "some/name", mixed_requests(2), environment=home)
    assert found == answers(cli, "generate", llama, mixed_requests(2))
    assert "hf download other/name" in cli.fails("score", "other/name", "-p", "a", environment=home)


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ({"model_type": "mamba"}, "mamba"),
        ({"architectures": ["LlamaForSequenceClassification"]}, "LlamaForSequenceClassification"),
        ({"quantization_config": {"quant_method": "gptq"}}, "gptq"),
        ({"rope_scaling": {"rope_type": "yarn", "factor": 4}}, "yarn"),
        ({"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        ({"hidden_act": "mish"}, "mish"),
        ({"sliding_window": 8}, "sliding_window"),
        ({"attention_bias": True}, "q_proj.bias"),
        ({"tie_word_embeddings": False}, "lm_head.weight"),
        ({"num_hidden_layers": 1}, "model.layers.1."),
        ({"num_key_value_heads": 3}, "num_key_value_heads"),
        ({"hidden_size": 64}, "config.json gives"),
        ({"vocab_size": "many"}, "vocab_size"),
    ],
)
def test_a_config_is_refused_by_name(cli, keys, named):
    assert named in refusal(cli, write_model(cli.directory / "model", LLAMA | keys))


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ({"normalizer": {"type": "Lowercase"}}, "Lowercase"),
        ({"pre_tokenizer": {"type": "Metaspace"}}, "Metaspace"),
        ({"model": {"type": "Unigram"}}, "Unigram"),
        ({"post_processor": {"type": "BertProcessing"}}, "BertProcessing"),
    ],
)
def test_a_tokenizer_is_refused_by_name(cli, keys, named):
    tokenizer = models.byte_level_tokenizer() | keys
    assert named in refusal(cli, write_model(cli.directory / "model", tokenizer=tokenizer))


@pytest.mark.parametrize("pattern", [r"\p{N}{1,3}+", r"[\p{L}&&[^a]]", r"\w+"])
def test_a_pattern_that_pcre2_would_misread_is_refused(cli, pattern):
    tokenizer = models.byte_level_tokenizer()
    split = {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated"}
    stages = [split, tokenizer["pre_tokenizer"]]
    tokenizer["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": stages}
    assert pattern in refusal(cli, write_model(cli.directory / "model", tokenizer=tokenizer))


def test_gpt2_takes_llamas_names_for_its_sizes(cli):
    usual = write_model(cli.directory / "usual", models.GPT2)
    config = models.GPT2 | {"n_head": 12, "num_attention_heads": models.HEADS}
    other = write_model(cli.directory / "other", config, models.gpt2_weights())
    assert cli.json("score", other, "-p", "hello") == cli.json("score", usual, "-p", "hello")


def test_a_broken_link_is_no_absent_file(cli, llama):
    (llama / "generation_config.json").symlink_to("nowhere")
    assert "generation_config.json" in refusal(cli, llama)


def test_weights_are_refused_by_name(cli, llama):
    file, weights = llama / "model.safetensors", models.llama_weights()
    file.write_bytes(file.read_bytes()[:-100])
    assert "model.safetensors" in refusal(cli, llama)
    write_safetensors(file, weights | {NORM: weights[NORM].astype(np.int8)})
    assert "int8" in refusal(cli, llama)
    file.rename(llama / "model.gguf")
    assert "GGUF" in refusal(cli, llama) and "GGUF" in refusal(cli, llama / "model.gguf")


def test_without_a_tokenizer_it_takes_only_ids(cli, llama):
    (llama / "tokenizer.json").unlink()
    assert answers(cli, "generate", llama, mixed_requests(1))[0]["text"] is None
    assert "tokenizer.json" in refusal(cli, llama)


BAD_LINES = {
    "{oops": "not JSON",
    "[1]": "must be an object",
    "{}": "either prompt or prompt_ids",
    '{"prompt": ""}': "no tokens",
    '{"prompt": "a", "seed": 12345678901234567890}': "64 bits",
    '{"prompt": 5}': "must be text",
    '{"prompt_ids": [1.5]}': "list of token ids",
    '{"prompt_ids": [99999]}': "99999",
    '{"prompt": "a", "temperature": -1}': "temperature",
    '{"prompt": "a", "max_new_tokens": 3, "temprature": 1}': "max_tokens?), 'temprature' (did",
    '{"prompt": "a", "topP": 0.5}': "mean top_p?",
    '{"prompt": "a", "sede": 5}': "mean seed?",
    '{"prompt": "a", "stop_sequence": "b"}': "mean stop?",
    '{"input_ids": [1]}': "mean prompt_ids?",
    json.dumps({"prompt_ids": [1] * (models.CONTEXT + 1)}): "context length",
}


@pytest.mark.parametrize("command", ["generate", "score"])
def test_a_bad_line_fails_alone(cli, llama, command):
    good = {"prompt": "in the"}
    (expected,) = answers(cli, command, llama, [good])
    lines = [line for bad in BAD_LINES for line in (bad, json.dumps(good))]
    result = cli.run(command, llama, "--prompts=-", "--json", input="\n".join(lines))
    printed = [json.loads(line) for line in result.stdout.split("\n")[:-1]]
    assert result.returncode == 1 and printed[1::2] == [expected] * len(BAD_LINES)
    for i, (failure, cause) in enumerate(zip(printed[::2], BAD_LINES.values(), strict=True)):
        assert failure["line"] == 2 * i + 1 and cause in failure["error"]
        assert f"line {2 * i + 1}: {failure['error']}" in result.stderr


def test_a_key_that_asks_for_another_result_fails_its_line(cli, llama):
    def failures(command, keys, *words):
        file = models.write_lines(cli, [{"prompt": "in the"} | each for each in keys])
        done = cli.run(command, llama, "--prompts", file, "--json", *words)
        return [json.loads(line).get("error") for line in done.stdout.split("\n")[:-1]]

    lacked = [{"n": 4}, {"repetition_penalty": 1.3}, {"minP": 0.1}, {"logit_bias": {"5": -100}}]
    lacked += [{"do_sample": True}, {"do_sample": False, "temperature": 1}]
    for keys, error in zip(lacked, failures("generate", lacked, "-n", 1), strict=True):
        assert next(iter(keys)) in error
    harmless = [{"n": 1, "repetition_penalty": 1.0, "logit_bias": {}, "min_p": None}]
    harmless += [{"do_sample": True, "temperature": 1, "completion": " end"}]
    assert failures("generate", harmless, "-n", 1) == [None, None]
    dropped, *scored = failures("score", [{"completion": " end"}, {"response": "a", "ids": [97]}])
    assert "would not be scored" in dropped and scored == [None]


def test_each_key_that_is_not_read_is_named_once(cli, llama):
    own = [{"id": 1, "prompt_id": 2}, {"id": 3, "step": 4, "text": "b"}, {"step": 5, "idx": 6}]
    file = models.write_lines(cli, [{"prompt": "a"} | keys for keys in own])
    done = cli.run("generate", llama, "--prompts", file, "-n", 1)
    named = re.findall(r"line (\d): warning: the key '(\w+)'", done.stderr)
    assert named == [("1", "id"), ("1", "prompt_id"), ("2", "step"), ("2", "text"), ("3", "idx")]
    assert done.returncode == 0


def test_score_drops_no_text(cli, llama):
    line = {"prompt": "a", "ids": list(b"bcd")}
    (expected,) = answers(cli, "score", llama, [line])
    assert answers(cli, "score", llama, [line | {"text": "bc"}]) == [expected]  # d was a stop text
    for wrong, cause in [
        ({"prompt": "a", "text": "bcd"}, "text is not scored"),
        (line | {"text": "bed"}, "do not spell its text"),
        ({"prompt": "a", "output_ids": [1]}, "mean ids?"),
    ]:
        assert cause in cli.fails("score", llama, "--prompts=-", input=json.dumps(wrong))


def test_prompts_are_read_as_people_save_them(cli, llama):
    expected = answers(cli, "generate", llama, [{"prompt": "é", "seed": 3}] * 2)
    line = '{"prompt": "é", "seed": 3.0, "top_k": null}'
    (cli.directory / "saved").write_bytes(f"\ufeff{line}\r\n\r\n  {line}".encode())
    output = cli.succeeds("generate", llama, "--prompts=saved", "--json")
    assert [json.loads(line) for line in output.split("\n")[:-1]] == expected


@pytest.mark.parametrize(
    "words", [[], ["-p", "a", "--prompts=x"], ["-p", "a", "--dtype=f64"], ["-p", "a", "--batch=0"]]
)
def test_usage_errors(cli, llama, words):
    cli.fails("generate", llama, *words, code=2)
