"""A model's own chat template, rendered as transformers renders it."""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from ._folder import is_present, read_json, read_text
from ._special_tokens import special_tokens

if TYPE_CHECKING:
    import jinja2

# Templates differ in their name for a model's reasoning. The first that a message has counts.
_REASONING_FIELDS = ("reasoning_content", "thinking", "reasoning")

# To continue a message, this is put at its end, and the rendered text is cut there. The space shows
# whether the template trims the message.
_CUT = "SAMEBITS_END_OF_THE_LAST_MESSAGE "

# Options of transformers' apply_chat_template that change the ids, and that we do not implement.
_LACKED_OPTIONS = ("sanitize_control_tokens", "truncation", "padding", "tokenizer_kwargs")


def _refuse(message: str) -> NoReturn:
    raise ValueError(f"the chat template refuses these messages: {message}")


def _to_json(
    value: object,
    ensure_ascii: bool = False,
    indent: int | str | None = None,
    separators: tuple[str, str] | None = None,
    sort_keys: bool = False,
) -> str:
    """Jinja's own filter escapes HTML, and sorts keys."""
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


def _make_environment() -> "jinja2.Environment":
    try:
        import jinja2.ext
        import jinja2.sandbox
    except ImportError:
        raise ImportError("messages need Jinja2: pip install jinja2") from None

    class GenerationBlock(jinja2.ext.Extension):
        """{% generation %} marks the assistant's words for a trainer, and changes no text."""

        tags = {"generation"}  # noqa: RUF012

        def parse(self, parser: jinja2.parser.Parser) -> jinja2.nodes.Node:
            line = next(parser.stream).lineno
            body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
            return jinja2.nodes.Scope(body, lineno=line)

    environment = jinja2.sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[GenerationBlock, jinja2.ext.loopcontrols]
    )
    environment.filters["tojson"] = _to_json
    environment.globals["raise_exception"] = _refuse
    return environment


def _read_templates(folder: Path, options: dict[str, Any]) -> dict[str, str]:
    """The sources by name. Any template that has a file of its own hides those in the options."""
    paths = {"default": folder / "chat_template.jinja"}
    paths |= {path.stem: path for path in folder.glob("additional_chat_templates/*.jinja")}
    if found := {name: read_text(path) for name, path in paths.items() if is_present(path)}:
        return found
    given = options.get("chat_template") or {}
    if isinstance(given, list) and all(isinstance(entry, dict) for entry in given):
        given = {entry.get("name"): entry.get("template") for entry in given}
    sources = given if isinstance(given, dict) else {"default": given}
    if not all(isinstance(text, str) for text in [*sources, *sources.values()]):
        raise ValueError(
            f"{folder}/tokenizer_config.json: chat_template must be a text, "
            "or a list of objects that each have a name and a template"
        )
    return sources


def _plain(value: Any) -> Any:
    """A copy in Python's own types, which a template can test, print and turn into JSON."""
    if isinstance(value, Mapping):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(_plain, value))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return _plain({one.name: getattr(value, one.name) for one in dataclasses.fields(value)})
    if hasattr(value, "model_dump"):  # a pydantic model, such as the openai client's messages
        return _plain(value.model_dump())
    if type(value).__module__ == "numpy":
        return value.tolist()
    # An enum's member stands for its value.
    if isinstance(value, str):
        return str.__str__(value)
    return int(value) if isinstance(value, int) and not isinstance(value, bool) else value


def _prepare_message(message: Any) -> dict[str, Any]:
    """A field that is None counts as absent, and reasoning gets each of its usual names."""
    if not isinstance(message, dict) or "role" not in message:
        raise TypeError("messages must be a list of dicts, each with a role and its content")
    fields = {name: value for name, value in message.items() if value is not None}
    for name in _REASONING_FIELDS:
        if name in fields:
            return {"thinking": fields[name], **fields, "reasoning_content": fields[name]}
    return fields


def _mark_end(message: dict[str, Any], field: str) -> str:
    """Puts _CUT after the text that is to be continued, and returns that text."""
    value = message.get(field)
    if isinstance(value, list | tuple):
        places = [(part, "text") for part in value if isinstance(part, dict) and "text" in part][
            -1:
        ]
    else:
        names = _REASONING_FIELDS if field in _REASONING_FIELDS else (field,)
        places = [(message, name) for name in names if name in message and message[name] == value]
    text = places[0][0][places[0][1]] if places else None
    if not isinstance(text, str):
        raise ValueError(f"continue_final_message needs text in the last message's {field}")
    for holder, name in places:
        holder[name] = text + _CUT
    return text


def _cut(rendered: str, last_text: str) -> str:
    before, found, after = rendered.rpartition(_CUT.rstrip())
    if not found or last_text.strip() not in before:
        raise ValueError("continue_final_message: the chat template drops the text to be continued")
    return before if after.startswith(" ") else before.rstrip()


class ChatTemplate:
    """It is given no clock, so a prompt cannot change with the date."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._environment = _make_environment()
        options = read_json(folder / "tokenizer_config.json")
        self._sources = _read_templates(folder, options)
        self._compiled: dict[str, jinja2.Template] = {}
        self._defaults = {
            **special_tokens(folder, options),
            "tools": None,
            "documents": None,
            "add_generation_prompt": False,
        }
        self._sanitizes = bool(options.get("sanitize_control_tokens"))

    def _choose(self, asked: str | None, has_tools: bool) -> "jinja2.Template":
        """`asked` is the name of one of the folder's templates, or a template's source."""
        import jinja2

        name = asked or ("tool_use" if has_tools and "tool_use" in self._sources else "default")
        if name in self._compiled:
            return self._compiled[name]
        source = self._sources.get(name, asked if asked and "{" in asked else None)
        if not source and any(self._sources.values()):
            raise ValueError(
                f"{self._folder} has no chat template named {name!r}; "
                f"set chat_template in `template` to one of {sorted(self._sources)}"
            )
        if not source:
            raise ValueError(
                f"{self._folder} has no chat template, "
                "in chat_template.jinja or tokenizer_config.json"
            )
        try:
            template = self._environment.from_string(source)
        except jinja2.TemplateError as error:
            raise ValueError(
                f"the chat template for {self._folder} is not valid: {error}"
            ) from None
        if name in self._sources:
            self._compiled[name] = template
        return template

    def _check(self, variables: dict[str, Any]) -> None:
        options = {"sanitize_control_tokens": self._sanitizes, **variables}
        for name in _LACKED_OPTIONS:
            if options.get(name):
                raise ValueError(
                    f"{name} is not supported; to do without it, set it to False in `template`"
                )
        for name in ("tools", "documents"):
            if not all(isinstance(one, dict) for one in variables[name] or []):
                raise TypeError(
                    f"{name} must be a list of dicts; "
                    "transformers.utils.get_json_schema makes one from a function"
                )

    def render(self, messages: Sequence[Mapping[str, Any]], variables: Mapping[str, Any]) -> str:
        """`variables` are the keywords of transformers' apply_chat_template."""
        import jinja2

        given = {**self._defaults, **_plain(variables)}
        self._check(given)
        template = self._choose(given.pop("chat_template", None), given["tools"] is not None)
        chat = [_prepare_message(_plain(message)) for message in messages]
        if not chat:
            raise TypeError("messages must be a list of dicts, and not an empty one")
        if continued := given.pop("continue_final_message", False):
            given["add_generation_prompt"] = False
            last_text = _mark_end(chat[-1], continued if isinstance(continued, str) else "content")
        try:
            rendered = template.render(given, messages=chat)
        except (jinja2.TemplateError, TypeError, LookupError, ArithmeticError) as error:
            advice = ""
            if "strftime_now" in str(error):
                advice = "; give it a date, as in template={'strftime_now': date(...).strftime}"
            raise ValueError(f"the chat template failed: {error}{advice}") from None
        return _cut(rendered, last_text) if continued else rendered
