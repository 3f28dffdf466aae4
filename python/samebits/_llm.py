"""Language models whose answers never depend on the batch, the threads or the device."""

import ctypes
import dataclasses
import functools
import os
import threading
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from ctypes import POINTER, byref, c_char_p, c_int32, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from . import _llm_library as c
from ._chat import ChatTemplate
from ._dist.mesh import Mesh
from ._library import DTYPES, INHERIT, c_integer, c_text
from ._tensor import as_operand, compact, dtype_number


@dataclasses.dataclass(frozen=True)
class Generation:
    prompt_ids: list[int]
    ids: list[int]
    text: str | None
    finish_reason: str
    logprobs: list[float]
    digest: str


@dataclasses.dataclass(frozen=True)
class Score:
    prompt_ids: list[int]
    logprobs: list[float]
    perplexity: float
    digest: str


Messages: TypeAlias = Sequence[Mapping[str, Any]]
Prompt: TypeAlias = str | Mapping[str, Any] | Generation
Result = TypeVar("Result")
_SOURCES = ("prompt", "prompt_ids", "messages")


def _generation(found: c.Sequence) -> Generation:
    return Generation(
        found.prompt[: found.prompt_count],
        found.ids[: found.count],
        ctypes.string_at(found.text, found.text_bytes).decode() if found.text else None,
        "stop" if found.finish == c.STOP else "length",
        found.logprobs[: found.count],
        found.digest.decode(),
    )


def _score(found: c.Sequence) -> Score:
    ids, logprobs = found.prompt, found.prompt_logprobs
    count = found.prompt_count
    return Score(ids[:count], logprobs[: count - 1], found.perplexity, found.digest.decode())


def _id_array(ids: Iterable[int]) -> "ctypes.Array[c_int32]":
    checked = [c_integer("a token id", one, 32) for one in ids]
    return (c_int32 * len(checked))(*checked)


def _lines(
    prompt: Prompt | Iterable[Prompt] | None, fields: dict[str, Any]
) -> list[dict[str, Any]]:
    """The fields of each request: the call's, under those of the prompt itself."""
    if prompt is None:
        prompt = {}
    lines = []
    for one in [prompt] if isinstance(prompt, str | Mapping | Generation) else prompt:
        if isinstance(one, Generation):
            one = {"prompt_ids": one.prompt_ids + one.ids}
        elif isinstance(one, str):
            one = {"prompt": one}
        elif not isinstance(one, Mapping):
            raise TypeError(f"a prompt is a text or a dict, not {one!r}; ids go in prompt_ids")
        if unknown := one.keys() - {"prompt", *fields}:
            raise TypeError(f"a prompt has the unknown keys {sorted(unknown)}")
        lines.append({**fields, **one})
    return lines


class LLM:
    """A Hugging Face model, from a folder or the local cache. It keeps the settings now in force.

    Only `dtype`, "f32" or "bf16", can change a result. Calls from several threads take turns.
    With a `mesh`, it is split over the ranks, which all make the same calls and get the answers.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        dtype: Any = None,
        batch: int = 16,
        prefill_chunk: int = 512,
        cache_tokens: int | None = None,
        prefix_reuse: bool = True,
        mesh: Mesh | None = None,
    ) -> None:
        options = c.Options(
            ctypes.sizeof(c.Options),
            INHERIT if dtype is None else dtype_number(dtype),
            c_integer("batch", batch, 32),
            c_integer("prefill_chunk", prefill_chunk, 32),
            bool(prefix_reuse),
            c_integer("cache_tokens", cache_tokens or 0),
            mesh._address if mesh else None,
        )
        self._mesh = mesh
        self._address = c_void_p()
        c.open_model(byref(self._address), c_text(os.fsencode(path)), byref(options), None)
        self._closer = weakref.finalize(self, c.close_model, self._address)
        self._closer.atexit = False
        self._lock = threading.RLock()
        self._info = c.describe(self._address).contents
        self.folder = Path(os.fsdecode(self._info.folder))
        self.architecture: str = self._info.architecture.decode()
        self.dtype: str = DTYPES[self._info.dtype]
        self.context: int = self._info.context
        self.weight_bytes: int = self._info.weight_bytes

    def close(self) -> None:
        """Frees the weights and the cache now."""
        with self._lock:
            self._closer()

    def __enter__(self) -> "LLM":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _model(self) -> c_void_p:
        if not self._closer.alive:
            raise ValueError("the model has been closed")
        if self._mesh and self._mesh._root._is_closed:
            raise ValueError("the model's mesh has been closed")
        return self._address

    def load_weights(self, model: Any) -> None:
        """Takes those of a transformers model, or a dict of tensors, and drops the prefix cache.

        For a model that is sharded, every worker must call it.
        """
        if not isinstance(model, Mapping):
            from ._training.parameters import whole_of
            from ._training.training import state_of

            model = {name: whole_of(tensor) for name, tensor in state_of(model).items()}
        tensors = [compact(as_operand(tensor)) for tensor in model.values()]
        names = (c_char_p * len(model))(*map(c_text, model))
        layouts = (c_void_p * len(model))(*(ctypes.addressof(layout) for _, layout in tensors))
        with self._lock:
            c.load_weights(self._model(), names, layouts, len(model))
            self.weight_bytes = self._info.weight_bytes

    def _tokenizer(self) -> int:
        tokenizer: int | None = c.tokenizer_of(self._model())
        if not tokenizer:
            raise ValueError(f"{self.folder} has no tokenizer.json, so prompts must be ids")
        return tokenizer

    def tokenize(self, text: str, *, framed: bool = True) -> list[int]:
        """With `framed`, the ids include any that the tokenizer adds, such as a start token."""
        if not isinstance(text, str):
            raise TypeError(f"expected a text, not {type(text).__name__}")
        encoded, ids, count = text.encode(), POINTER(c_int32)(), c_int64()
        with self._lock:
            c.tokenize(self._tokenizer(), encoded, len(encoded), framed, byref(ids), byref(count))
        found: list[int] = ids[: count.value]
        c.free(ids)
        return found

    def detokenize(self, ids: Iterable[int]) -> str:
        """Special tokens are left out."""
        array, text, size = _id_array(ids), c_void_p(), c_size_t()
        with self._lock:
            c.detokenize(self._tokenizer(), array, len(array), byref(text), byref(size))
        found = ctypes.string_at(text, size.value).decode()
        c.free(text)
        return found

    @functools.cached_property
    def _chat(self) -> ChatTemplate:
        return ChatTemplate(self.folder)

    def _prompt_ids(self, line: dict[str, Any], expects_answer: bool) -> list[int]:
        if sum(line.get(source) is not None for source in _SOURCES) != 1:
            raise TypeError("a request needs exactly one of prompt, prompt_ids and messages")
        if line["messages"] is not None:
            variables = {"add_generation_prompt": expects_answer, **(line["template"] or {})}
            return self.tokenize(self._chat.render(line["messages"], variables), framed=False)
        return (
            self.tokenize(line["prompt"]) if line["prompt_ids"] is None else [*line["prompt_ids"]]
        )

    def _serve(
        self, requests: Iterable[tuple[int, c.Request]], read: Callable[[c.Sequence], Result]
    ) -> list[Result]:
        sequences = []
        with self._lock:
            model = self._model()
            try:
                for number, request in requests:
                    sequences.append(POINTER(c.Sequence)())
                    try:
                        c.submit(model, byref(request), byref(sequences[-1]))
                    except ValueError as error:
                        raise ValueError(f"prompt {number}: {error}") from None
                while self._info.unfinished:
                    c.step(model)
                return [read(sequence.contents) for sequence in sequences]
            finally:
                for sequence in sequences:
                    c.release(sequence)

    def generate(
        self,
        prompt: Prompt | Iterable[Prompt] | None = None,
        *,
        prompt_ids: Iterable[int] | None = None,
        messages: Messages | None = None,
        template: Mapping[str, Any] | None = None,
        n: int = 1,
        max_tokens: int = 128,
        temperature: float = 0,
        top_k: int = 0,
        top_p: float = 1,
        seed: int = 0,
        stop: str | Sequence[str] | None = None,
        ignore_eos: bool = False,
    ) -> list[Generation]:
        """Continues one prompt or many, and returns `n` answers for each, in order.

        A prompt is a text, or a dict that overrides these keywords. Answer i of a prompt is drawn
        with `seed + i`. `template` holds variables for the chat template.
        """
        fields = {name: value for name, value in locals().items() if name not in ("self", "prompt")}
        requests = []
        for number, line in enumerate(_lines(prompt, fields)):
            if c_integer("n", line["n"]) < 1:
                raise ValueError(f"n is {line['n']}, but must be at least 1")
            ids = _id_array(self._prompt_ids(line, expects_answer=True))
            stops = [line["stop"]] if isinstance(line["stop"], str) else line["stop"] or []
            for index in range(line["n"]):
                request = c.Request(
                    ctypes.sizeof(c.Request),
                    ids,
                    len(ids),
                    c_integer("max_tokens", line["max_tokens"]),
                    line["temperature"],
                    c_integer("top_k", line["top_k"]),
                    line["top_p"],
                    c_integer("seed", line["seed"]) + index,
                    (c_char_p * len(stops))(*map(c_text, stops)),
                    len(stops),
                    bool(line["ignore_eos"]),
                )
                requests.append((number, request))
        return self._serve(requests, _generation)

    def score(
        self,
        prompt: Prompt | Iterable[Prompt] | None = None,
        *,
        prompt_ids: Iterable[int] | None = None,
        messages: Messages | None = None,
        template: Mapping[str, Any] | None = None,
        ids: Iterable[int] | None = None,
        temperature: float = 0,
    ) -> list[Score]:
        """The log-probability of each token after the first, for one prompt or many.

        `ids` follow the prompt. A Generation is scored whole: give the temperature that drew it.
        """
        fields = {name: value for name, value in locals().items() if name not in ("self", "prompt")}
        requests = []
        for number, line in enumerate(_lines(prompt, fields)):
            answer = [] if line["ids"] is None else [*line["ids"]]
            tokens = _id_array(self._prompt_ids(line, expects_answer=bool(answer)) + answer)
            request = c.Request(ctypes.sizeof(c.Request), tokens, len(tokens), top_p=1)
            request.temperature, request.scores_prompt = line["temperature"], True
            requests.append((number, request))
        return self._serve(requests, _score)
