"""Chat templates, and the text of added tokens."""

import copy
import dataclasses
import datetime
import json

import numpy as np
import pytest
import samebits as sb
from models import END, byte_level_tokenizer, write_model

HELLO = [{"role": "user", "content": "hi"}]
TURNS = "{% for m in messages %}[{{ m.content }}]{% endfor %}{{ '>' if add_generation_prompt }}"
TOOL = {"name": "f", "description": "<é>"}


@pytest.fixture
def folder(tmp_path):
    return write_model(tmp_path / "model")


def write(folder, **files):
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))


def prompt(folder, source=None, messages=HELLO, **variables):
    if source:
        (folder / "chat_template.jinja").write_text(source)
    with sb.LLM(folder) as llm:
        [answer] = llm.generate(messages=messages, template=variables, max_tokens=1)
        return llm.detokenize(answer.prompt_ids)


def test_tools_and_documents_are_none_unless_given(folder):
    source = "{{ tools | tojson if tools is not none else 'no tools' }} {{ documents is none }}"
    assert prompt(folder, source) == "no tools True"
    assert prompt(folder, source, tools=[TOOL]) == '[{"name": "f", "description": "<é>"}] True'
    with pytest.raises(TypeError, match="get_json_schema"):
        prompt(folder, source, tools=[print])


@pytest.mark.parametrize("in_files", [False, True])
def test_a_template_is_chosen_by_the_tools_or_by_name(folder, in_files):
    names = ["default", "tool_use", "rag"]
    listed = [{"name": name, "template": "old" if in_files else name} for name in names]
    write(folder, tokenizer_config={"chat_template": listed})
    if in_files:
        (folder / "chat_template.jinja").write_text("default")
        (folder / "additional_chat_templates").mkdir()
        for name in names[1:]:
            (folder / f"additional_chat_templates/{name}.jinja").write_text(name)
    assert prompt(folder) == "default"
    assert prompt(folder, tools=[]) == "tool_use"
    assert prompt(folder, tools=[TOOL], chat_template="rag") == "rag"
    assert prompt(folder, chat_template=TURNS) == "[hi]>"
    with pytest.raises(ValueError, match="no chat template named 'rga'"):
        prompt(folder, chat_template="rga")


def test_a_generation_block_is_a_scope_that_adds_no_text(folder):
    source = "{% set x = 1 %}{% generation %}{% set x = 2 %}{{ x }}{% endgeneration %}{{ x }}"
    assert prompt(folder, source) == "21"


def test_the_final_message_is_continued(folder):
    messages = [*HELLO, {"role": "assistant", "content": "hi ", "reasoning": "so"}]
    before = copy.deepcopy(messages)
    assert prompt(folder, TURNS, messages, continue_final_message=True) == "[hi][hi "
    trimming = TURNS.replace("m.content", "m.content | trim")
    assert prompt(folder, trimming, messages, continue_final_message=True) == "[hi][hi"
    thinking = TURNS.replace("m.content", "m.thinking ~ m.content")
    assert prompt(folder, thinking, messages, continue_final_message="reasoning") == "[hi][so"
    assert messages == before
    parts = [{"role": "assistant", "content": [{"text": "a"}, {"text": "b"}, {"image": 1}]}]
    joining = "{{ messages[0].content | map(attribute='text') | join('+') }}."
    assert prompt(folder, joining, parts, continue_final_message=True) == "a+b"
    with pytest.raises(ValueError, match="drops the text"):
        prompt(folder, "{{ messages[0].role }}", messages, continue_final_message=True)


def test_messages_become_plain_data(folder):
    @dataclasses.dataclass
    class Message:
        role: str
        content: object
        tool_calls: object = None

    text = prompt(folder, "{{ messages | tojson }}", [Message("user", np.int64(3))])
    assert text == '[{"role": "user", "content": 3}]'


def test_special_tokens_come_from_the_class_and_from_each_file(folder):
    source = "{{ [bos_token, eos_token, unk_token, audio_token] | join(',') | replace('<', '') }}"
    options = {
        "tokenizer_class": "GPT2Tokenizer",
        "unk_token": None,
        "eos_token": "<old>",
        "extra_special_tokens": {"audio_token": "<audio>"},
    }
    write(folder, tokenizer_config=options, special_tokens_map={"eos_token": {"content": "<new>"}})
    assert prompt(folder, source) == "|endoftext|>,new>,,audio>"


def test_a_template_gets_a_date_only_from_the_request(folder):
    source = "{{ strftime_now('%Y') }}"
    with pytest.raises(ValueError, match="give it a date"):
        prompt(folder, source)
    assert prompt(folder, source, strftime_now=datetime.date(2020, 1, 2).strftime) == "2020"


def test_what_cannot_be_heeded_is_named(folder):
    with pytest.raises(ValueError, match="Git LFS pointer"):
        prompt(folder, "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n")
    with pytest.raises(ValueError, match="chat template failed"):
        prompt(folder, "{{ messages[0].content + 1 }}")
    write(folder, tokenizer_config={"sanitize_control_tokens": True})
    with pytest.raises(ValueError, match="sanitize_control_tokens"):
        prompt(folder, TURNS)
    assert prompt(folder, TURNS, sanitize_control_tokens=False) == "[hi]>"


def test_an_added_token_decodes_to_itself(folder):
    words = ["café", "đi", "Köln", "你好", "Ġx"]
    tokenizer = byte_level_tokenizer()
    tokenizer["model"]["vocab"]["café"] = END
    tokenizer["added_tokens"] = [
        {"id": END + i, "content": word} for i, word in enumerate([*words, "Ġthe"])
    ]
    write(folder, tokenizer=tokenizer)
    with sb.LLM(folder) as llm:
        assert [llm.tokenize(word) for word in words] == [[END + i] for i in range(len(words))]
        assert [llm.detokenize([END + i]) for i in range(len(words))] == words
        # The merges make this token too, from ordinary text.
        assert llm.detokenize(llm.tokenize("in the")) == "in the"
