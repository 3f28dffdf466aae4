"""A transformers model's log-probabilities, as samebits.LLM computes them."""

from typing import Any

import torch
from torch import Tensor

from .._mode import switch


def token_logprobs(
    model: Any, input_ids: Tensor, attention_mask: Tensor | None = None, temperature: float = 1
) -> Tensor:
    """Of each token after the first, as [rows, tokens - 1], with gradients. Padding gets 0.

    Rows may be padded on either side. A temperature of 0 is scored as 1. For a Llama in f32, these
    are the bits that `samebits.LLM` reports.
    """
    if not switch.is_enabled():
        raise RuntimeError("token_logprobs needs the mode: call samebits.torch.enable() first")
    if not temperature >= 0:
        raise ValueError(f"temperature is {temperature}, but must be 0 or more")
    mask = torch.ones_like(input_ids) if attention_mask is None else attention_mask
    positions = (mask.cumsum(-1) - 1).clamp(min=0)
    inputs = {"input_ids": input_ids, "attention_mask": mask, "position_ids": positions}
    logits = model(**inputs, use_cache=False).logits[:, :-1].float()
    scaled = logits if temperature in (0, 1) else logits / temperature
    found = scaled.log_softmax(-1).gather(-1, input_ids[:, 1:, None])[..., 0]
    return found.where(mask[:, 1:].bool() & mask[:, :-1].bool(), 0)
