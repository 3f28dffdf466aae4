"""A model's own chat template, rendered as transformers renders it."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn


def _refuse(message: str) -> NoReturn:
    raise ValueError(f"the chat template refuses these messages: {message}")


def _to_json(value: object, ensure_ascii: bool = False, **options: Any) -> str:
    """Jinja's own filter escapes HTML, and sorts keys."""
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


class ChatTemplate:
    """It is given no clock, so a prompt cannot change with the date."""

    def __init__(self, folder: Path) -> None:
        try:
            import jinja2.sandbox
        except ImportError:
            raise ImportError("messages need Jinja2: pip install jinja2") from None
        self._errors = jinja2.TemplateError
        config_path, own_file = folder / "tokenizer_config.json", folder / "chat_template.jinja"
        try:
            config = json.loads(config_path.read_bytes()) if config_path.exists() else {}
        except ValueError as error:
            raise ValueError(f"{config_path}: {error}") from None
        source = (
            own_file.read_text("utf-8-sig") if own_file.exists() else config.get("chat_template")
        )
        if isinstance(source, list):
            source = {entry["name"]: entry["template"] for entry in source}.get("default")
        if not source:
            raise ValueError(
                f"{folder} has no chat template, in chat_template.jinja or tokenizer_config.json"
            )
        self._tokens = {
            name: token["content"] if isinstance(token, dict) else token
            for name, token in config.items()
            if name.endswith("_token") and isinstance(token, str | dict)
        }
        environment = jinja2.sandbox.ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        environment.filters["tojson"] = _to_json
        try:
            self._template = environment.from_string(source, {"raise_exception": _refuse})
        except self._errors as error:
            raise ValueError(f"the chat template in {folder} is not valid: {error}") from None

    def render(self, messages: Sequence[Mapping[str, Any]], variables: Mapping[str, Any]) -> str:
        if not messages or not all(isinstance(one, Mapping) and "role" in one for one in messages):
            raise TypeError("messages must be a list of dicts, each with a role and its content")
        try:
            return self._template.render({**self._tokens, **variables, "messages": messages})
        except self._errors as error:
            raise ValueError(f"the chat template failed: {error}") from None
