"""A model's folder: finding it, and the keys and files that decide which model it holds."""

import json

import models
import numpy as np
import pytest
from models import GPT2, LLAMA, write_model
from tensors import write_safetensors

POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 12345\n"
LLAMA3_ROPE = {"rope_type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4}
ORIGINAL = "original_max_position_embeddings"


@pytest.fixture
def llama(tmp_path):
    return write_model(tmp_path / "llama")


def digest(cli, model, **options):
    return cli.json("score", model, "-p", "the rain in the night", **options)["digest"]


def digest_with(cli, config, weights=None):
    return digest(cli, write_model(cli.directory / "other", config, weights))


def refusal(cli, model, **options):
    return cli.fails("generate", model, "-p", "a", **options)


def other_weights():
    return {name: -values for name, values in models.llama_weights().items()}


@pytest.mark.parametrize(
    "variables",
    [
        {"HF_HOME": "~/hf"},
        {"HF_HUB_CACHE": "~/hf/hub", "HF_HOME": "/nowhere"},
        {"HF_HOME": "$HOME/hf"},
        {"HF_HUB_CACHE": "${HOME}/$PART/hub", "PART": "hf"},
    ],
)
def test_the_caches_path_is_expanded(cli, llama, variables):
    write_model(cli.directory / "home/hf/hub/models--some--name/snapshots/abc123")
    environment = {"HOME": str(cli.directory / "home"), "HF_HUB_CACHE": ""} | variables
    assert digest(cli, "some/name", environment=environment) == digest(cli, llama)


def test_a_snapshot_that_was_fetched_by_revision(cli, llama):
    repository = cli.directory / "hub/models--some--name"
    environment = {"HF_HUB_CACHE": str(cli.directory / "hub")}
    write_model(repository / "snapshots/abc123")
    assert digest(cli, "some/name", environment=environment) == digest(cli, llama)
    newer = write_model(repository / "snapshots/def456", weights=other_weights())
    assert "2 revisions" in refusal(cli, "some/name", environment=environment)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text("def456")
    assert digest(cli, "some/name", environment=environment) == digest(cli, newer)


@pytest.mark.parametrize(
    "name",
    [
        "model.safetensors",
        "config.json",
        "generation_config.json",
        "tokenizer.json",
        "tokenizer_config.json",
        "special_tokens_map.json",
        "added_tokens.json",
    ],
)
def test_a_git_lfs_pointer_is_named(cli, llama, name):
    (llama / name).write_text(POINTER)
    assert f"{name} is a Git LFS pointer" in refusal(cli, llama)


@pytest.mark.parametrize(
    ("name", "named"),
    [
        ("adapter_config.json", "merge_and_unload"),
        ("shard-00001-model-00001-of-00001.safetensors", "distributed checkpoint"),
    ],
)
def test_a_file_that_would_override_the_weights_is_refused(cli, llama, name, named):
    (llama / name).write_text("{}")
    assert named in refusal(cli, llama)
    (llama / "model.safetensors").unlink()
    assert named in refusal(cli, llama)


def test_transformers_weights_names_the_file(cli, llama):
    expected = digest_with(cli, LLAMA, other_weights())
    assert expected != digest(cli, llama)
    (llama / "tuned").mkdir()
    write_safetensors(llama / "tuned/a.safetensors", other_weights())
    places = dict.fromkeys(other_weights(), "tuned/a.safetensors")
    (llama / "b.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
    for name in ("tuned/a.safetensors", "b.safetensors.index.json"):
        (llama / "config.json").write_text(json.dumps(LLAMA | {"transformers_weights": name}))
        assert digest(cli, llama) == expected
    for name in ("../other/model.safetensors", "weights.bin", 5):
        (llama / "config.json").write_text(json.dumps(LLAMA | {"transformers_weights": name}))
        assert "transformers_weights" in refusal(cli, llama)


def test_of_two_shards_with_one_tensor_the_later_name_counts(cli, llama):
    expected = digest(cli, llama)
    (llama / "model.safetensors").rename(llama / "b.safetensors")
    write_safetensors(llama / "a.safetensors", other_weights())
    places = {"model.norm.weight": "b.safetensors", "model.embed_tokens.weight": "a.safetensors"}
    (llama / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
    assert digest(cli, llama) == expected


def test_a_model_that_was_saved_without_its_head(cli, llama):
    bare = {name.removeprefix("model."): values for name, values in models.llama_weights().items()}
    config = LLAMA | {"architectures": ["LlamaModel"]}
    assert digest_with(cli, config, bare) == digest(cli, llama)
    untied = write_model(cli.directory / "untied", config | {"tie_word_embeddings": False}, bare)
    assert "lm_head.weight" in refusal(cli, untied)
    config = GPT2 | {"architectures": ["GPT2Model"]}
    assert digest_with(cli, config, models.gpt2_weights()) == digest_with(cli, GPT2)


@pytest.mark.parametrize(
    "keys",
    [
        {"auto_map": {"AutoModelForCausalLM": "modeling_llama.LlamaForCausalLM"}},
        {"architectures": ["LLaMAForCausalLM"]},
        {"architectures": ["FSDPLlamaForCausalLM"]},
        {"limits": [float("inf"), -float("inf"), float("nan"), 10**30], "note": 'NaN \\" Infinity'},
        {"use_sliding_window": True, "max_window_layers": 0, "sliding_window": None},
        {ORIGINAL: 8},
    ],
)
def test_a_key_that_transformers_passes_over_changes_nothing(cli, llama, keys):
    assert digest_with(cli, LLAMA | keys) == digest(cli, llama)


@pytest.mark.parametrize(
    "keys",
    [
        {"rope_theta": float("inf")},
        {"rms_norm_eps": float("nan")},
        {"hidden_size": 10**30},
        {"configuration_files": ["config.4.0.0.json"]},
        {"kv_sharing_modes": ["own", "reuse"]},
        {"layer_types": ["full_attention"]},
        {"layer_types": ["sliding_attention"] * 2, "use_sliding_window": True},
        {"rope_scaling": {"rope_type": 3}},
    ],
)
def test_a_key_that_cannot_be_heeded_is_named(cli, keys):
    assert next(iter(keys)) in refusal(cli, write_model(cli.directory / "model", LLAMA | keys))


def test_the_top_levels_original_context_overrides_the_ropes(cli):
    def with_contexts(inner, outer):
        return digest_with(cli, LLAMA | {"rope_scaling": LLAMA3_ROPE | inner} | outer)

    expected = with_contexts({ORIGINAL: 16}, {})
    assert expected != with_contexts({ORIGINAL: 128}, {})
    assert with_contexts({ORIGINAL: 128}, {ORIGINAL: 16}) == expected
    assert with_contexts({}, {ORIGINAL: 16}) == expected


@pytest.mark.parametrize(
    ("keys", "stores_bf16", "dtype"),
    [
        ({"dtype": "bfloat16"}, False, "bf16"),
        ({"torch_dtype": "float32"}, True, "f32"),
        ({"dtype": "float16", "torch_dtype": "bfloat16"}, True, "f32"),
    ],
)
def test_the_configs_dtype_overrides_that_of_the_weights(cli, keys, stores_bf16, dtype):
    silent = write_model(cli.directory / "silent", bf16=stores_bf16)
    asking = write_model(cli.directory / "asking", LLAMA | keys, bf16=stores_bf16)
    expected = cli.json("score", silent, "-p", "hello", "--dtype", dtype)
    assert cli.json("score", asking, "-p", "hello") == expected
    assert cli.json("score", silent, "-p", "hello") != expected


def test_a_bad_generation_config_does_not_stop_scoring(cli, llama):
    expected = digest(cli, llama)
    (llama / "generation_config.json").write_text("{oops")
    assert digest(cli, llama) == expected


def test_a_trainers_arguments_are_not_taken_for_weights(cli, llama):
    (llama / "model.safetensors").unlink()
    (llama / "training_args.bin").write_bytes(np.zeros(4).tobytes())
    assert "holds neither" in refusal(cli, llama)
    (llama / "pytorch_model.bin").write_bytes(np.zeros(4).tobytes())
    assert "pytorch_model.bin is a PyTorch pickle" in refusal(cli, llama)
