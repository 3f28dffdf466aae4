"""samebits.LLM against transformers: the same log-probabilities, and the same greedy text."""

import json
from unittest import mock

import pytest
import samebits
import torch
import transformers as hf
from conftest import needs_full
from samebits._mode.replacements import attention
from samebits.torch import token_logprobs

SIZES = {
    "vocab_size": 90,
    "hidden_size": 72,
    "intermediate_size": 70,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 24,
    "max_position_embeddings": 128,
}
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 5e5,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
LINEAR_ROPE = {"rope_type": "linear", "rope_theta": 1e4, "factor": 3.0}
BIASES = {"attention_bias": True, "mlp_bias": True}
WINDOW = {"use_sliding_window": True, "sliding_window": 10, "max_window_layers": 1}
GPT2 = {"vocab_size": 90, "n_embd": 72, "n_layer": 2, "n_head": 4, "n_positions": 128}
MODELS = {
    "llama3": ("llama", SIZES | {"rope_parameters": LLAMA3_ROPE, "tie_word_embeddings": True}),
    "biases": ("llama", SIZES | BIASES | {"rope_parameters": LINEAR_ROPE, "hidden_act": "gelu"}),
    "gelu_new": ("llama", SIZES | {"hidden_act": "gelu_new"}),
    "qwen2": ("qwen2", SIZES | WINDOW),
    "qwen3": ("qwen3", SIZES),
    "gpt2": ("gpt2", GPT2 | {"scale_attn_by_inverse_layer_idx": True}),
    "gpt2 with a fused gelu": ("gpt2", GPT2 | {"activation_function": "gelu_pytorch_tanh"}),
}
PROMPTS = [{"prompt_ids": [3, *range(5, 5 + count)]} for count in (1, 40, 7)]


def make(kind):
    family, keys = MODELS[kind]
    model = hf.AutoModelForCausalLM.from_config(hf.AutoConfig.for_model(family, **keys))
    for parameter in model.parameters():  # or the biases would be 0, and the norms' weights 1
        parameter.data += torch.randn_like(parameter) / 8
    return model.eval()


def assert_equal_logprobs(model, llm):
    for temperature in (0, 0.7):
        answers = llm.generate(PROMPTS, temperature=temperature, max_tokens=9, ignore_eos=True)
        rows = [torch.tensor(answer.prompt_ids + answer.ids) for answer in answers]
        side = "left" if temperature else "right"
        ids = torch.nn.utils.rnn.pad_sequence(rows, True, -1, padding_side=side)
        found = token_logprobs(model, ids.clamp(min=0), (ids >= 0).long(), temperature)
        scored = (ids[:, 1:] >= 0) & (ids[:, :-1] >= 0)
        scores = llm.score(answers, temperature=temperature)
        for row, kept, answer, score in zip(found, scored, answers, scores, strict=True):
            assert row[kept].tolist() == score.logprobs
            assert row[kept][-9:].tolist() == answer.logprobs


@pytest.mark.parametrize("kind", MODELS)
def test_in_bf16_the_sampler_equals_the_trainer(mode, tmp_path, kind):
    make(kind).bfloat16().save_pretrained(tmp_path)
    model = hf.AutoModelForCausalLM.from_pretrained(tmp_path, dtype=torch.bfloat16)
    assert_equal_logprobs(model, samebits.LLM(tmp_path))


@pytest.mark.parametrize(
    ("kind", "arithmetic", "implementation"),
    [
        ("llama3", "hopper", "sdpa"),
        ("qwen2", "hopper", "sdpa"),
        ("qwen2", "hopper", "eager"),
        ("gpt2", "ampere", "sdpa"),
    ],
)
def test_on_tensor_cores_the_sampler_equals_the_trainer(
    mode, tmp_path, kind, arithmetic, implementation
):
    model = make(kind).bfloat16()
    model.set_attn_implementation(implementation)
    model.save_pretrained(tmp_path)
    with samebits.settings(arithmetic=arithmetic):
        llm = samebits.LLM(tmp_path)
        with mock.patch.object(attention, "call", wraps=attention.call) as call:
            assert_equal_logprobs(model, llm)
    # A mask in the window's place would move too few roundings to show in so small a model.
    windows = {each.kwargs.get("window") for each in call.mock_calls}
    assert windows | {None} == {None, MODELS[kind][1].get("sliding_window")}
    assert llm.arithmetic == arithmetic
    assert llm.score(PROMPTS) != samebits.LLM(tmp_path).score(PROMPTS)


@pytest.mark.parametrize("stored", [torch.float32, torch.float16])
def test_other_checkpoints_are_rounded_as_transformers_loads_them(mode, tmp_path, stored):
    make("biases").to(stored).save_pretrained(tmp_path)
    for dtype in (torch.bfloat16, torch.float32):
        model = hf.AutoModelForCausalLM.from_pretrained(tmp_path, dtype=dtype)
        assert_equal_logprobs(model, samebits.LLM(tmp_path, dtype=dtype))


def test_a_model_that_was_cast_keeps_exact_rope_frequencies(mode, tmp_path):
    make("llama3").save_pretrained(tmp_path)
    model = make("llama3").bfloat16()
    rounded = model.model.rotary_emb.inv_freq
    for dtype in (torch.bfloat16, torch.float32):
        llm = samebits.LLM(tmp_path, dtype=dtype)
        llm.load_weights(model.to(dtype))
        assert_equal_logprobs(model, llm)
    assert torch.equal(model.model.rotary_emb.inv_freq, rounded.float())
    with pytest.raises(ValueError, match=r"dtype=torch\.float32"):
        token_logprobs(model.half(), torch.tensor([[1, 2]]))


@pytest.mark.parametrize("kind", ["llama3", "qwen2", "gpt2"])
def test_weights_are_taken_from_within_a_compiled_model(mode, tmp_path, kind):
    make(kind).bfloat16().save_pretrained(tmp_path)
    llm, model = samebits.LLM(tmp_path), make(kind).bfloat16()
    (tmp_path / "config.json").unlink()
    llm.load_weights(torch.compile(model, backend="eager"))
    assert_equal_logprobs(model, llm)


def test_weights_are_refused_from_a_model_that_computes_otherwise(mode, tmp_path):
    make("llama3").save_pretrained(tmp_path)
    llm = samebits.LLM(tmp_path)
    for key, value in {
        "rope_parameters": LLAMA3_ROPE | {"rope_theta": 1e4},
        "rms_norm_eps": 0.1,
        "hidden_act": "relu",
    }.items():
        with pytest.raises(ValueError, match=f"the model's {key} is"):
            llm.load_weights(hf.AutoModelForCausalLM.from_pretrained(tmp_path, **{key: value}))
    adapted = make("llama3")
    layer = adapted.model.layers[0].self_attn
    layer.q_proj = torch.nn.ModuleDict({"base_layer": layer.q_proj})
    with pytest.raises(ValueError, match="merge_and_unload"):
        llm.load_weights(adapted)


@needs_full
@pytest.mark.parametrize("name", ["HuggingFaceTB/SmolLM2-135M-Instruct", "distilbert/distilgpt2"])
def test_a_published_model_in_bf16(mode, name):
    model = hf.AutoModelForCausalLM.from_pretrained(name, dtype=torch.bfloat16)
    assert_equal_logprobs(model, samebits.LLM(name, dtype="bf16"))


def generation_keys(plain):
    """Each changes the text that the model writes without it, whose tokens are `plain`."""
    end = {"eos_token_id": [plain[2], plain[9]]}
    return [
        {"repetition_penalty": 1.8},
        {"repetition_penalty": 0.6},
        {"no_repeat_ngram_size": 1},
        {"no_repeat_ngram_size": 2, "repetition_penalty": 0.3},
        {"suppress_tokens": [plain[3], 5000]},
        {"begin_suppress_tokens": [plain[0], plain[5]]},
        {"bad_words_ids": [plain[4:7], [plain[1], 0]]},
        {"bad_words_ids": [[plain[9]], [plain[3]]], "eos_token_id": plain[9]},
        end,
        end | {"min_length": 9 + 2},
        end | {"min_length": 8 + 2},
        end | {"min_new_tokens": 3},
        end | {"min_new_tokens": 2, "min_length": 20},
        {"max_new_tokens": 5, "max_length": 9},
        {"max_new_tokens": None, "max_length": 12},
    ]


def test_a_generation_config_gives_transformers_greedy_text(mode, tmp_path):
    make("qwen3").save_pretrained(tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    file, ids = tmp_path / "generation_config.json", torch.tensor([PROMPTS[2]["prompt_ids"]])

    def agreed_text():
        model = hf.AutoModelForCausalLM.from_pretrained(tmp_path)
        theirs = model.generate(ids, attention_mask=torch.ones_like(ids), do_sample=False)
        [ours] = samebits.LLM(tmp_path).generate(PROMPTS[2])
        assert ours.prompt_ids + ours.ids == theirs[0].tolist()
        assert ours.logprobs == token_logprobs(model, theirs)[0, ids.shape[1] - 1 :].tolist()
        return ours.ids

    length = {"max_new_tokens": 14}
    file.write_text(json.dumps(length))
    plain = agreed_text()
    for keys in generation_keys(plain):
        file.write_text(json.dumps(length | keys))
        assert agreed_text() != plain, keys

    # config.json counts only where there is no generation_config.json.
    older = {"eos_token_id": plain[6], "suppress_tokens": [plain[5]]}
    (tmp_path / "config.json").write_text(json.dumps(config | length | older))
    file.write_text(json.dumps(length))
    assert agreed_text() == plain
    file.unlink()
    assert agreed_text() != plain
