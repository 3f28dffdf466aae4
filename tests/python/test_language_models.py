"""samebits.LLM, against the command."""

import dataclasses
import json
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import models
import numpy as np
import pytest
import samebits as sb
from models import END, mixed_requests, write_model

TEMPLATE = (
    "{% for m in messages %}{% if m.role == 'tool' %}{{ raise_exception('no tools') }}{% endif %}"
    "{{ m.role }}: {{ m.content }}{{ eos_token }}{% endfor %}"
    "{% if add_generation_prompt %}{{ speaker or 'assistant' }}:{% endif %}"
)
HELLO = [{"role": "user", "content": "héllo {{ 1 }}"}]


@pytest.fixture
def folder(tmp_path):
    return write_model(tmp_path / "model")


@pytest.fixture
def llm(folder):
    with sb.LLM(folder) as model:
        yield model


def from_command(command, folder, verb, requests):
    (folder / "prompts.jsonl").write_text("".join(json.dumps(one) + "\n" for one in requests))
    output = command(verb, folder, "--prompts", folder / "prompts.jsonl", "--json").stdout
    return [json.loads(line) for line in output.split("\n")[:-1]]


def assert_agree(results, lines):
    for result, line in zip(results, lines, strict=True):
        for name, value in dataclasses.asdict(result).items():
            assert value == pytest.approx(line[name]), name


def test_answers_and_scores_are_the_commands(llm, folder, command):
    requests = mixed_requests(9)
    assert_agree(llm.generate(requests), from_command(command, folder, "generate", requests))
    texts = [{"prompt": "the cat"}, {"prompt": "in the hat"}]
    assert_agree(llm.score(texts), from_command(command, folder, "score", texts))


def test_n_answers_take_consecutive_seeds(llm):
    options = {"temperature": 1, "max_tokens": 6}
    answers = llm.generate(["a", "the"], n=3, seed=5, **options)
    assert answers[3:] == [llm.generate("the", seed=seed, **options)[0] for seed in (5, 6, 7)]
    assert len({answer.digest for answer in answers}) == 6


def test_scoring_an_answer_gives_its_logprobs(llm):
    [answer] = llm.generate("in the", temperature=0.7, max_tokens=9, ignore_eos=True)
    assert llm.score(answer, temperature=0.7)[0].logprobs[-9:] == answer.logprobs


def test_threads_take_turns(llm):
    requests = mixed_requests(8)
    with ThreadPoolExecutor(4) as pool:
        assert [one for [one] in pool.map(llm.generate, requests)] == llm.generate(requests)


FORKS = """
import os, signal, sys, threading, samebits
llm = samebits.LLM(sys.argv[1])
expected = llm.generate("a", max_tokens=40)
started, ended, wrong = threading.Event(), threading.Event(), []
def keep_generating():
    while not ended.is_set():
        started.set()
        wrong.append(llm.generate(["a"] * 40, max_tokens=40) != expected * 40)
thread = threading.Thread(target=keep_generating)
thread.start()
started.wait()
for _ in range(8):
    if not (child := os.fork()):
        signal.alarm(60)
        os._exit(llm.generate("a", max_tokens=40) != expected or llm._info.unfinished)
    wrong.append(os.waitpid(child, 0)[1])
    if wrong[-1]:
        break
ended.set()
thread.join()
sys.exit(any(wrong))
"""


def test_a_child_that_is_forked_while_a_thread_generates_goes_on(folder):
    subprocess.run([sys.executable, "-c", FORKS, folder], check=True, timeout=200)


def test_a_call_holds_little_beside_its_answers(llm, monkeypatch):
    step, unfinished = sb._llm_library.step, []

    def watched_step(model):
        unfinished.append(llm._info.unfinished)
        step(model)

    monkeypatch.setattr(sb._llm_library, "step", watched_step)
    prompts = [{"prompt": "a", "max_tokens": 150}] + ["b"] * 2000
    tracemalloc.start()
    answers = llm.generate(prompts, max_tokens=1)
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert [len(one.ids) for one in answers] == [150] + [1] * 2000
    assert max(unfinished) == 16 and peak < 1.6 * kept


def test_a_draw_is_keyed_by_the_seed_and_the_tokens_before_it(llm):
    """At this temperature the logits do not matter. The counter is XXH64 of 00 00 00 00."""
    [answer] = llm.generate(prompt_ids=[0], temperature=1e30, seed=11, max_tokens=1)
    logits = np.zeros((1, models.VOCABULARY), np.float32)
    drawn = sb.sample(logits, np.array([11]), np.array([0x3AEFA6FD5CF2DEB4]))
    assert answer.ids == drawn.tolist()


def test_a_request_that_meets_nan_fails_and_the_others_are_kept(tmp_path):
    weights = models.gpt2_weights()
    llm = sb.LLM(write_model(tmp_path / "model", models.GPT2, weights))
    expected = llm.generate("a", max_tokens=3)
    weights["wpe.weight"][5, 0] = np.nan
    llm.load_weights(weights)
    with pytest.raises(ValueError, match="prompt 1: the logits after 6 tokens") as raised:
        llm.generate(["a", "12345", "a"], max_tokens=3)
    assert raised.value.results == [*expected, None, *expected]
    with pytest.raises(ValueError, match="not finite"):
        llm.score("12345678")


def test_a_refused_generation_config_still_scores(folder):
    (folder / "generation_config.json").write_text('{"num_beams": 2}')
    with pytest.raises(Exception, match="num_beams"):
        sb.LLM(folder).generate("a")
    [answer] = sb.LLM(folder, ignore_generation_config=True).generate("a", max_tokens=3)
    assert sb.LLM(folder).score(answer)[0].logprobs == answer.logprobs


def test_text_goes_there_and_back(llm):
    assert llm.detokenize(llm.tokenize("the é\0 猫")) == "the é\0 猫"


@pytest.mark.parametrize("own_file", [False, True])
def test_messages_go_through_the_template(llm, folder, own_file):
    config = {"eos_token": {"content": "<|end|>"}, "chat_template": "old" if own_file else TEMPLATE}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    if own_file:
        (folder / "chat_template.jinja").write_text(TEMPLATE, "utf-8-sig")
    [answer] = llm.generate(messages=HELLO, template={"speaker": "cat"}, max_tokens=2)
    assert answer.prompt_ids == [*llm.tokenize("user: héllo {{ 1 }}"), END, *llm.tokenize("cat:")]
    assert llm.score(messages=HELLO)[0].prompt_ids[-1] == END
    with pytest.raises(ValueError, match="no tools"):
        llm.generate(messages=[{"role": "tool", "content": ""}])


@pytest.mark.parametrize(
    ("mistake", "kind", "message"),
    [
        (lambda llm: llm.generate(), TypeError, "exactly one of"),
        (lambda llm: llm.generate([1, 2]), TypeError, "ids go in prompt_ids"),
        (lambda llm: llm.generate({"prompt": "a", "temp": 1}), TypeError, "temp"),
        (lambda llm: llm.generate(["a", {"prompt_ids": [9999]}]), ValueError, "prompt 1: .*9999"),
        (lambda llm: llm.generate(prompt_ids=[2**40]), ValueError, "token id"),
        (lambda llm: llm.generate("a", template={"tools": []}), TypeError, "only for messages"),
        (lambda llm: llm.generate("a", n=0), ValueError, "at least 1"),
        (lambda llm: llm.generate("a", top_p=2), ValueError, "top_p"),
        (lambda llm: llm.generate(messages=HELLO), ValueError, "no chat template"),
    ],
)
def test_a_mistake_is_named_and_harms_nothing(llm, mistake, kind, message):
    expected = llm.generate("a", max_tokens=3)
    with pytest.raises(kind, match=message):
        mistake(llm)
    assert llm.generate("a", max_tokens=3) == expected


def test_a_missing_or_closed_model_says_so(llm, tmp_path):
    with pytest.raises((ValueError, OSError), match="nowhere"):
        sb.LLM(tmp_path / "nowhere")
    llm.close()
    with pytest.raises(ValueError, match="closed"):
        llm.generate("a")
