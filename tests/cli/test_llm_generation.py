"""What ends, bends or fails an answer: draws, stop texts, generation configs, and bad weights."""

import json
import random

import models
import numpy as np
import pytest
from models import END, answers, write_model

PIECES = [bytes([i]) for i in range(256)] + [b" t", b"he", b" the", b"in", b" a", b"<|end|>"]


@pytest.fixture
def llama(tmp_path):
    return write_model(tmp_path / "llama")


def write_few_letters(folder, letters):
    """A model that writes only these bytes and the special token."""
    others = [token for token in range(models.VOCABULARY) if token not in (*letters, END)]
    return configure(write_model(folder), suppress_tokens=others)


def configure(model, **keys):
    (model / "generation_config.json").write_text(json.dumps(keys))
    return model


def test_prompts_of_one_length_draw_apart(cli, llama):
    """At this temperature every token is as likely as any other, so only the draw decides."""
    requests = [{"prompt_ids": [i, 7]} for i in range(200)]
    found = answers(cli, "generate", llama, requests, "--temperature=1e9", "-n", 1)
    assert len({each["ids"][0] for each in found}) > 120  # 140 are expected


def test_a_resumed_answer_goes_on_as_it_would_have(cli, llama):
    words = ["--temperature=1.5", "--seed=-3", "-n", 30]
    configure(llama, repetition_penalty=1.3)
    (whole,) = answers(cli, "generate", llama, [{"prompt_ids": list(range(60))}], *words)
    resumed = [{"prompt_ids": whole["prompt_ids"] + whole["ids"][:cut]} for cut in (1, 11)]
    for cut, rest in zip((1, 11), answers(cli, "generate", llama, resumed, *words), strict=True):
        assert rest["ids"][: 30 - cut] == whole["ids"][cut:]


def test_a_stop_text_may_join_special_tokens_and_other_text(cli):
    model, words = (
        write_few_letters(cli.directory / "model", b"ab"),
        ["--temperature=1e9", "-n", 190],
    )
    (whole,) = answers(cli, "generate", model, [{"prompt": "a"}], *words)
    stops = ["<|end|>b", "a<|end|>", "b<|end|><|end|>a", "|>aa", "bb<|", "abab", "<|end|>"]
    requests = [{"prompt": "a", "stop": ["<|end|>never", stop]} for stop in stops]
    for stop, found in zip(stops, answers(cli, "generate", model, requests, *words), strict=True):
        written = ""
        for count, token in enumerate(whole["ids"], 1):  # noqa: B007
            written += PIECES[token].decode()
            if stop in written or stop in written.replace("<|end|>", ""):
                break
        before = written if stop in written else written.replace("<|end|>", "")
        assert (found["ids"], found["finish_reason"]) == (whole["ids"][:count], "stop"), stop
        assert found["text"] == before.partition(stop)[0].replace("<|end|>", "").rstrip("<|end")
        streamed = cli.succeeds("generate", model, "-p", "a", "--stop", stop, *words)
        assert streamed == found["text"] + "\n"


def test_stop_texts_are_found_among_broken_characters(cli):
    model = write_few_letters(cli.directory / "model", "aé".encode())
    generator = random.Random(0)
    plain = [{"prompt": "a", "seed": seed} for seed in range(200)]
    stops = ["".join(generator.choices(["a", "é", "<|end|>"], k=2 + i % 2)) for i in range(200)]
    stopped = [request | {"stop": stop} for request, stop in zip(plain, stops, strict=True)]
    found = answers(cli, "generate", model, plain + stopped, "--temperature=1e9", "-n", 30)

    def holds(ids, stop):
        written = b"".join(PIECES[token] for token in ids)
        return stop.encode() in written or stop.encode() in written.replace(PIECES[END], b"")

    for whole, cut, stop in zip(found[:200], found[200:], stops, strict=True):
        count = next((n for n in range(30) if holds(whole["ids"][:n], stop)), 30)
        assert cut["ids"] == whole["ids"][:count] and stop not in cut["text"]
        assert whole["text"].startswith(cut["text"].rstrip("\ufffd"))


def test_processors_change_no_logprob_and_depend_on_no_batch(cli, llama):
    requests = models.mixed_requests(40)
    plain = answers(cli, "generate", llama, requests)
    configure(llama, repetition_penalty=1.4, no_repeat_ngram_size=2, suppress_tokens=[*range(99)])
    found = answers(cli, "generate", llama, requests, "--batch=1")
    assert answers(cli, "generate", llama, requests, "--batch=40", *models.ON_DEVICE) == found
    assert min(token for each in found for token in each["ids"]) >= 99
    assert answers(cli, "generate", llama, requests, "--ignore-generation-config") == plain
    lines = [a | {"temperature": b["temperature"]} for a, b in zip(found, requests, strict=True)]
    for made, scored in zip(found, answers(cli, "score", llama, lines), strict=True):
        assert scored["logprobs"][-len(made["ids"]) :] == made["logprobs"]


def test_a_requests_own_limit_wins_over_the_models(cli, llama):
    requests = [{"prompt_ids": [1, 2]}, {"prompt_ids": [1, 2], "max_tokens": 7}]
    for keys, count in (({}, 128), ({"max_new_tokens": 150}, 150), ({"max_length": 5}, 3)):
        found = answers(cli, "generate", configure(llama, **keys), requests)
        assert [len(each["ids"]) for each in found] == [count, 7]
    assert "max_length of 5" in cli.fails("generate", llama, "-p", "123456")


def write_wordy_model(folder):
    """Its own limit is its whole context, and it never ends an answer."""
    config = models.LLAMA | {"max_position_embeddings": 2048}
    return configure(write_model(folder, config), max_length=2048)


@pytest.mark.parametrize("sharing", [[], ["--no-prefix-reuse"]])
def test_the_models_limit_need_not_fit_the_cache(cli, sharing):
    """The answers overfill the cache together, so the newer ones are preempted."""
    model = write_wordy_model(cli.directory / "model")
    requests = [{"prompt_ids": [*range(40), i], "stop": ["a", "b"]} for i in range(12)]
    requests[5::3] = [each | {"max_tokens": 60} for each in requests[5::3]]
    words = ["--temperature=50", "--prefill-chunk=50", *sharing]
    expected = answers(cli, "generate", model, requests, *words)
    lengths = sorted(len(each["ids"]) for each in expected)
    assert lengths[-2] > 160 and lengths[-1] < 590
    words += ["--cache-tokens=640", *models.ON_DEVICE]
    assert answers(cli, "generate", model, requests, *words) == expected


def test_an_answer_that_outgrows_the_cache_fails_alone(cli):
    model = write_wordy_model(cli.directory / "model")
    short = {"prompt_ids": [3], "max_tokens": 5}
    file = models.write_lines(cli, [{"prompt_ids": [1, 2]}, short])
    done = cli.run("generate", model, "--prompts", file, "--json", "--cache-tokens=192")
    failure, other = map(json.loads, done.stdout.split("\n")[:-1])
    assert done.returncode == 1 and "the cache holds only 192 tokens" in failure["error"]
    assert [other] == answers(cli, "generate", model, [short])


@pytest.mark.parametrize(
    "keys",
    [
        {"num_beams": 4},
        {"forced_eos_token_id": 0},
        {"sequence_bias": [[[1], 2.0]]},
        {"stop_strings": ["a"]},
        {"watermarking_config": {}},
        {"cache_implementation": "quantized"},
        {"repetition_penalty": "high"},
        {"bad_words_ids": [[9999]]},
        {"min_new_tokens": -1},
    ],
    ids=lambda keys: next(iter(keys)),
)
def test_a_generation_key_is_refused_by_name_and_stops_only_generating(cli, llama, keys):
    message = cli.fails("generate", configure(llama, **keys), "-p", "a", "-p", "b")
    assert message.count(f"{next(iter(keys))} ") == 1 and "generation_config.json" in message
    cli.succeeds("score", llama, "-p", "ab")
    cli.succeeds("generate", llama, "-p", "a", "-n", 1, "--ignore-generation-config")


def test_keys_that_change_nothing_are_no_obstacle(cli, llama):
    expected = cli.json("generate", llama, "-p", "a")
    sampling = {"do_sample": True, "temperature": 0.6, "top_k": 3, "top_p": 0.5, "min_p": 0.1}
    neutral = {"num_beams": 1, "length_penalty": 2.0, "typical_p": 1.0, "bad_words_ids": None}
    assert cli.json("generate", configure(llama, **sampling, **neutral), "-p", "a") == expected
    assert "min_p" in cli.fails("generate", llama, "-p", "a", "--temperature=1")


@pytest.mark.parametrize("command", ["generate", "score"])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_request_whose_logits_are_not_finite_fails_alone(cli, command, value):
    weights = models.llama_weights()
    weights["lm_head.weight"] = weights["model.embed_tokens.weight"].copy()
    config = models.LLAMA | {"tie_word_embeddings": False}
    good, bad = {"prompt_ids": [1, 2, 3]}, {"prompt_ids": [1] * 40 + [9] + [1] * 40}
    words = ["--dtype=bf16", "--prefill-chunk=50", *models.ON_DEVICE]
    words += ["-n", 3] * (command == "generate")
    model = write_model(cli.directory / "model", config, weights)
    (expected,) = answers(cli, command, model, [good], *words)

    weights["model.embed_tokens.weight"][9, 5] = value
    file = models.write_lines(cli, [good, bad, bad, good])
    done = cli.run(
        command, write_model(model, config, weights), "--prompts", file, "--json", *words
    )
    first, *failures, last = map(json.loads, done.stdout.splitlines())
    assert done.returncode == 1 and first == last == expected
    for line, failure in enumerate(failures, 2):
        place = 41 if command == "score" else 81
        assert (
            failure["line"] == line and f"after {place} tokens are not finite" in failure["error"]
        )
        assert f"line {line}: {failure['error']}" in done.stderr

    weights["lm_head.weight"][200, 0] = -value  # of a token that is never chosen or scored
    done = cli.run(command, write_model(model, config, weights), "-p", "ab")
    assert (done.returncode, done.stdout.strip()) == (1, "") and "not finite" in done.stderr
