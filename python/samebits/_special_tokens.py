"""The special tokens that transformers gives a chat template by name, such as `eos_token`.

The tokenizer finds the same class and tokens in C: see src/llm/tokenizer/classes.c and special.c.
"""

from pathlib import Path
from typing import Any

from ._folder import read_json

_USUAL_NAMES = [f"{role}_token" for role in ("bos", "eos", "unk", "sep", "pad", "cls", "mask")]
_GPT2 = dict.fromkeys(["bos_token", "eos_token", "unk_token"], "<|endoftext|>")
_QWEN = dict.fromkeys(["eos_token", "unk_token", "pad_token"], "<|endoftext|>")
_DEFAULTS = {
    "GPT2Tokenizer": _GPT2,
    "CodeGenTokenizer": _GPT2,
    "GPTNeoXTokenizer": _GPT2 | {"pad_token": "<|padding|>"},
    "Qwen2Tokenizer": _QWEN,
    "Qwen3_5Tokenizer": _QWEN,
}
_FAMILY_CLASSES = {"gpt2": "GPT2Tokenizer", "qwen2": "Qwen2Tokenizer", "qwen3": "Qwen2Tokenizer"}


def _class_name(model: dict[str, Any], options: dict[str, Any]) -> str:
    """Many qwen2 folders name a wrong class, so theirs counts only beside an auto_map."""
    family, code = model.get("model_type", ""), options.get("auto_map") or {}
    named: str = options.get("tokenizer_class") or model.get("tokenizer_class") or ""
    if named and (family != "qwen2" or isinstance(code, list) or code.get("AutoTokenizer")):
        return named.removesuffix("Fast")
    return _FAMILY_CLASSES.get(family, "")


def _named_extras(file: dict[str, Any]) -> dict[str, Any]:
    extras = file.get("extra_special_tokens")
    return extras if isinstance(extras, dict) else {}


def _named(file: dict[str, Any]) -> dict[str, Any]:
    return {name: token for name, token in file.items() if name.endswith("_token")}


def special_tokens(folder: Path, options: dict[str, Any]) -> dict[str, str]:
    """`options` is what tokenizer_config.json holds."""
    older = {}
    if "added_tokens_decoder" not in options:
        older = read_json(folder / "special_tokens_map.json")
    defaults = _DEFAULTS.get(_class_name(read_json(folder / "config.json"), options))
    if defaults is None and "pad_token" not in options | older:
        defaults = _named(read_json(folder / "tokenizer.json").get("padding") or {})
    own = {
        name: token
        for name, token in _named(options).items()
        if name not in _USUAL_NAMES and isinstance(token, str)
    } | _named_extras(options)
    tokens = {
        **(defaults or {}),
        **_named(options),
        **_named(older),
        **(own or options.get("model_specific_special_tokens") or {}),
        **_named_extras(older),
    }
    texts = {
        name: token.get("content") if isinstance(token, dict) else token
        for name, token in tokens.items()
    }
    return {name: text for name, text in texts.items() if isinstance(text, str)}
