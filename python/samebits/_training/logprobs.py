"""A transformers model's log-probabilities, as samebits.LLM computes them."""

import contextlib
import functools
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import Tensor, nn

from .._mode import arithmetics, switch, windows

_ROPE_CLASSES = ("LlamaRotaryEmbedding", "Qwen2RotaryEmbedding", "Qwen3RotaryEmbedding")


def _answer_with(exact: nn.Module, _: nn.Module, args: Any, kwargs: Any, output: Any) -> Any:
    return exact(*args, **kwargs)


@contextlib.contextmanager
def _exact_rope(model: Any) -> Iterator[None]:
    """Casting a model to 16 bits rounds its rope frequencies too, which no checkpoint holds and
    which the runner keeps in f32. For the time being, a new module answers for one that is rounded.
    Frequencies that are further off than that were changed on purpose, and stay."""
    modules: Iterable[Any] = model.modules() if isinstance(model, nn.Module) else ()
    with contextlib.ExitStack() as hooks:
        for module in modules:
            if type(module).__name__ not in _ROPE_CLASSES:
                continue
            exact = type(module)(module.config).to(module.inv_freq.device)
            own, wanted = module.inv_freq.float(), exact.inv_freq
            error = (own - wanted).abs()
            if error.any() and (error <= wanted * 2**-7 + 2**-24).all():
                answer = functools.partial(_answer_with, exact)
                hooks.enter_context(module.register_forward_hook(answer, with_kwargs=True))
        yield


def _as_bias(mask: Tensor) -> Tensor:
    """Eager attention adds its mask to the scores."""
    if mask.dtype is not torch.bool:
        return mask
    lowest = torch.finfo(torch.bfloat16).min
    return torch.zeros_like(mask, dtype=torch.bfloat16).masked_fill_(~mask, lowest)


def _masks_for(model: Any, mask: Tensor) -> Tensor | dict[str, Tensor]:
    """The runner passes a Qwen's sliding window as attention's `window`. transformers' plain mask
    would give other bits on tensor cores, so the model is handed one that stands for the window."""
    config = getattr(model, "config", None)
    if (
        config is None
        or arithmetics.current() == "ieee"
        or config.model_type not in ("qwen2", "qwen3")
        or config._attn_implementation not in ("sdpa", "eager")
        or "sliding_attention" not in config.layer_types
    ):
        return mask
    masks = {
        "full_attention": windows.causal_mask(mask.bool()),
        "sliding_attention": windows.causal_mask(mask.bool(), config.sliding_window),
    }
    if config._attn_implementation == "eager":
        return {kind: _as_bias(each) for kind, each in masks.items()}
    return masks


def token_logprobs(
    model: Any, input_ids: Tensor, attention_mask: Tensor | None = None, temperature: float = 1
) -> Tensor:
    """Of each token after the first, as [rows, tokens - 1], with gradients. Padding gets 0.

    Rows may be padded on either side. A temperature of 0 is scored as 1. For a Llama or a Qwen in
    f32 or bf16, these are the bits that `samebits.LLM` reports in that dtype and arithmetic.
    """
    if not switch.is_enabled():
        raise RuntimeError("token_logprobs needs the mode: call samebits.torch.enable() first")
    if not temperature >= 0:
        raise ValueError(f"temperature is {temperature}, but must be 0 or more")
    mask = torch.ones_like(input_ids) if attention_mask is None else attention_mask
    positions = (mask.cumsum(-1) - 1).clamp(min=0)
    inputs = {
        "input_ids": input_ids,
        "attention_mask": _masks_for(model, mask),
        "position_ids": positions,
    }
    with _exact_rope(model):
        logits = model(**inputs, use_cache=False).logits
    if logits.dtype is torch.float16:
        raise ValueError(
            "samebits.LLM runs f16 weights in f32, so it cannot equal a model that computes in "
            "f16; load the model with dtype=torch.float32"
        )
    logits = logits[:, :-1].float()
    scaled = logits if temperature in (0, 1) else logits / temperature
    found: Tensor = scaled.log_softmax(-1).gather(-1, input_ids[:, 1:, None])[..., 0]
    return found.where(mask[:, 1:].bool() & mask[:, :-1].bool(), 0)
