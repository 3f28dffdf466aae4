"""The weights of a PyTorch model, for an LLM that was opened on that model's folder."""

import json
from typing import Any

from torch import Tensor, nn

from ._training.parameters import whole_of
from ._training.training import state_of

# The keys of a config that change what a model computes, but need not change any tensor's shape.
_KEYS_BESIDE_SHAPES = (
    "rope_parameters",
    "rope_scaling",
    "rope_theta",
    "rms_norm_eps",
    "layer_norm_epsilon",
    "hidden_act",
    "activation_function",
    "num_attention_heads",
    "num_key_value_heads",
    "sliding_window",
    "layer_types",
    "scale_attn_weights",
    "scale_attn_by_inverse_layer_idx",
)


def _agree(one: Any, other: Any) -> bool:
    """transformers fills in the defaults of rope's parameters only when it builds a model."""
    if isinstance(one, dict) and isinstance(other, dict):
        return all(one[key] == other[key] for key in one.keys() & other.keys())
    return bool(one == other)


def _check_config(config: Any, config_json: bytes) -> None:
    saved = json.loads(config_json)
    if getattr(config, "model_type", None) != saved["model_type"]:
        return  # it is no transformers model of this family, so its keys may mean anything
    opened = type(config).from_dict(saved)
    for key in _KEYS_BESIDE_SHAPES:
        own, wanted = getattr(config, key, None), getattr(opened, key, None)
        if not _agree(own, wanted):
            raise ValueError(
                f"the model's {key} is {own!r}, but the LLM was opened with {wanted!r}, and only "
                "weights can be replaced; save the model, and open an LLM on that folder"
            )


def weights_of(model: nn.Module, config_json: bytes) -> dict[str, Tensor]:
    """Whole tensors, under the names that they have without torch.compile's wrappers."""
    _check_config(getattr(model, "config", None), config_json)
    state = {name.replace("_orig_mod.", ""): tensor for name, tensor in state_of(model).items()}
    if any(name.startswith("base_model.") or ".base_layer." in name for name in state):
        raise ValueError(
            "a model with a PEFT adapter is not supported; "
            "give load_weights the result of merge_and_unload() on a copy of it"
        )
    return {name: whole_of(tensor) for name, tensor in state.items()}
