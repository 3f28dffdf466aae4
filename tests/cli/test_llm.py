"""A request's result depends on the request alone."""

import json
import os
import subprocess

import models
import numpy as np
import pytest
from conftest import BINARY
from models import DEVICE, answers, mixed_requests, write_model

EMULATED = os.environ.get("SAMEBITS_TEST_EXAMPLE")
KINDS = {
    "llama": {},
    "llama in bf16": {"bf16": True},
    "gpt2": {"config": models.GPT2},
    "gpt2 in bf16": {"config": models.GPT2, "bf16": True},
}


@pytest.fixture(params=KINDS)
def model(request, tmp_path):
    return write_model(tmp_path / "model", **KINDS[request.param])


@pytest.fixture
def llama(tmp_path):
    return write_model(tmp_path / "llama")


def test_no_batch_order_chunk_or_cache_changes_a_result(cli, model):
    requests = mixed_requests(129)
    alone = answers(cli, "generate", model, requests, "--batch=1", "--no-prefix-reuse")
    assert len({each["digest"] for each in alone}) == len(requests)
    for words in [
        ["--batch=1"],
        ["--batch=8", "--prefill-chunk=7"],
        ["--batch=44", "--threads=3"],
        ["--batch=129", "--prefill-chunk=20000", "--threads=1"],
        ["--cache-tokens=200"],
    ]:
        assert answers(cli, "generate", model, requests, *words) == alone, words
    assert answers(cli, "generate", model, requests[::-1]) == alone[::-1]
    assert answers(cli, "generate", model, requests[7:8], "--prefill-chunk=1") == alone[7:8]


def test_no_instruction_set_changes_a_result(cli, model):
    requests = mixed_requests(6)
    expected = answers(cli, "generate", model, requests, "--top-k=40", "--top-p=0.9")
    for isa in cli.instruction_sets():
        words = ["--top-k=40", "--top-p=0.9", "--isa", isa]
        assert answers(cli, "generate", model, requests, *words) == expected


@pytest.mark.skipif(not DEVICE, reason="'.ci/run opencl' runs a model on a device")
def test_a_device_gives_the_cpus_results(cli, model):
    for command in ("generate", "score"):
        words = [command, model, mixed_requests(6), "--batch=4"]
        assert answers(cli, *words, "--device", DEVICE) == answers(cli, *words)


def test_the_example_gives_the_commands_results(cli, model):
    """SAMEBITS_TEST_EXAMPLE names a command that runs the example, as built for another CPU."""
    example = EMULATED.split() if EMULATED else [BINARY.parent / "tests" / "generate"]
    prompts = ["in the beginning " * 4, "é"]
    done = subprocess.run([*example, model, *prompts], capture_output=True, text=True, check=True)
    requests = [{"prompt": prompt} for prompt in prompts]
    expected = answers(cli, "generate", model, requests, "--temperature=0.7", "--seed=1", "-n", 20)
    for each in expected:
        assert f"digest {each['digest']}" in done.stdout


def test_score_gives_the_logprobs_that_generate_gave(cli, model):
    requests = mixed_requests(12)
    generated = answers(cli, "generate", model, requests, "--top-k=20")
    lines = [
        g | {"temperature": r["temperature"]} for g, r in zip(generated, requests, strict=True)
    ]
    for made, scored in zip(generated, answers(cli, "score", model, lines), strict=True):
        assert scored["prompt_ids"] == made["prompt_ids"] + made["ids"]
        assert scored["logprobs"][len(made["prompt_ids"]) - 1 :] == made["logprobs"]
        assert scored["perplexity"] == pytest.approx(np.exp(-np.mean(scored["logprobs"])))
        assert np.float32(made["logprobs"]).tolist() == made["logprobs"]


@pytest.mark.parametrize("temperature", [0, 0.7])
def test_logprobs_and_greedy_tokens_agree_with_numpy(cli, llama, temperature):
    request = {"prompt_ids": list(range(40, 110)), "temperature": temperature, "max_tokens": 30}
    (made,) = answers(cli, "generate", llama, [request], "--top-k=5")
    logits = models.llama_logits(made["prompt_ids"] + made["ids"])[69:-1] / (temperature or 1)
    logprobs = logits - np.logaddexp.reduce(logits, -1, keepdims=True)
    chosen = logprobs[np.arange(30), made["ids"]]
    np.testing.assert_allclose(made["logprobs"], chosen, atol=1e-4)
    assert (logprobs > chosen[:, None]).sum(-1).max() in ((1, 2, 3, 4) if temperature else (0,))


def test_dtype_follows_the_checkpoint_unless_it_is_given(cli, llama):
    narrow = write_model(cli.directory / "narrow", bf16=True)

    def score(model, *words):
        return answers(cli, "score", model, mixed_requests(1), *words)[0]

    assert score(llama) == score(llama, "--dtype=f32") != score(llama, "--dtype=bf16")
    assert score(narrow) == score(narrow, "--dtype=bf16") != score(narrow, "--dtype=f32")
    np.testing.assert_allclose(score(narrow)["logprobs"], score(llama)["logprobs"], atol=0.5)


def test_samples_follow_the_seed(cli, llama):
    requests = [{"prompt": "a"}, {"prompt": "a", "seed": 8}, {"prompt": "a", "seed": 7}]
    first, other, again = answers(cli, "generate", llama, requests, "--temperature=1", "--seed=7")
    assert first == again and first["ids"] != other["ids"]


def test_end_tokens_stop_texts_and_limits_finish_a_sequence(cli, llama):
    def generate(*words, **request):
        words = ["--temperature=2", *words]
        return answers(cli, "generate", llama, [{"prompt": "a", **request}], *words)[0]

    whole = generate("-n", 1000)
    assert (len(whole["ids"]), whole["finish_reason"]) == (models.CONTEXT - 1, "length")
    assert generate(max_tokens=0)["ids"] == []

    at = next(i for i in range(9, 190) if whole["text"][i : i + 3].isascii())
    stop = whole["text"][at : at + 3].replace("\0", "")
    stopped = generate(stop=["never this", stop], max_tokens=1000)
    assert stopped["finish_reason"] == "stop"
    assert stopped["text"] == whole["text"].partition(stop)[0]

    end = whole["ids"][20]
    (llama / "generation_config.json").write_text(json.dumps({"eos_token_id": [9999, end]}))
    ended = generate()
    assert ended["ids"] == whole["ids"][: whole["ids"].index(end) + 1]
    assert ended["finish_reason"] == "stop"
    assert generate("--ignore-eos", "-n", 1000) == whole


def test_a_special_token_can_be_a_stop_text(cli, llama):
    words = ["generate", llama, [{"prompt": "a", "seed": i} for i in range(9)], "--temperature=9"]
    whole = [each["ids"] for each in answers(cli, *words)]
    cut = [ids[: ids.index(models.END) + 1] if models.END in ids else ids for ids in whole]
    assert [each["ids"] for each in answers(cli, *words, "--stop=<|end|>")] == cut != whole


@pytest.mark.parametrize("command", ["generate", "tokenize"])
def test_a_line_is_answered_before_the_next_is_written(llama, command):
    words = ["timeout", "60", BINARY, command, llama, "--prompts=-", "--json"]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as child:
        for _ in range(2):
            child.stdin.write(b'{"prompt": "a"}\r\n')
            assert json.loads(child.stdout.readline())["ids"]
    assert child.returncode == 0


def test_streamed_text_is_the_decoded_tokens(cli, llama):
    words = ["generate", llama, "-p", "a", "--temperature=2"]
    made = cli.json(*words)
    pieces = [bytes([i]) for i in range(256)] + [b" t", b"he", b" the", b"in", b" a", b""]
    assert made["text"] == b"".join(pieces[i] for i in made["ids"]).decode(errors="replace")
    with open(cli.directory / "text", "wb") as file:
        cli.succeeds(*words, stdout=file)
    assert (cli.directory / "text").read_bytes() == made["text"].encode() + b"\n"


def test_tokenize_merges_within_words(cli, llama):
    (tokens,) = answers(cli, "tokenize", llama, [{"prompt": "in the\0é<|end|>"}])
    assert tokens["ids"] == [259, 258, 0, 0xC3, 0xA9, models.END]


def test_the_c_interface(llama, tmp_path):
    weights = models.gpt2_weights()
    weights["wpe.weight"][5] = np.nan
    damaged = write_model(tmp_path / "damaged", models.GPT2, weights)
    done = subprocess.run(
        [BINARY.parent / "tests" / "llm_api", llama, damaged], capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
