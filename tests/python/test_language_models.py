"""samebits.LLM, against the command."""

import dataclasses
import json
from concurrent.futures import ThreadPoolExecutor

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
