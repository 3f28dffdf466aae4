"""Language models whose answers never depend on the batch, the threads or the device."""

import ctypes
import dataclasses
import os
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from ctypes import POINTER, byref, c_char_p, c_double, c_int32, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias, TypeVar

from . import _llm_library as c
from ._chat import ChatTemplate
from ._dist.mesh import Mesh
from ._library import DTYPES, INHERIT, c_integer, c_text
from ._llm_turns import Turns
from ._settings import arithmetic_in_force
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


class RequestError(ValueError):
    """Some requests of a call failed as they ran. `results` has the others', and None for those."""

    results: list[Any]


class _Settings(NamedTuple):
    """What a request has beside its tokens. Requests that are alike share one."""

    temperature: float
    max_tokens: int = 0
    top_k: int = 0
    top_p: float = 1
    stops: tuple[bytes, ...] = ()
    ignore_eos: bool = False
    scores_prompt: bool = False


class _Request(NamedTuple):
    """A call may have very many, so each is small until its turn comes."""

    prompt_number: int
    tokens: bytes
    seed: int
    settings: _Settings

    def submit(self, model: c_void_p) -> Any:
        settings, sequence = self.settings, POINTER(c.Sequence)()
        count = len(self.tokens) // ctypes.sizeof(c_int32)
        request = c.Request(
            ctypes.sizeof(c.Request),
            (c_int32 * count).from_buffer_copy(self.tokens),
            count,
            settings.max_tokens,
            settings.temperature,
            settings.top_k,
            settings.top_p,
            self.seed,
            (c_char_p * len(settings.stops))(*settings.stops),
            len(settings.stops),
            settings.ignore_eos,
            settings.scores_prompt,
        )
        try:
            c.submit(model, byref(request), byref(sequence))
        except ValueError as error:
            raise ValueError(f"prompt {self.prompt_number}: {error}") from None
        return sequence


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
) -> Iterator[dict[str, Any]]:
    """The fields of each request: the call's, under those of the prompt itself."""
    if prompt is None:
        prompt = {}
    has_chat = has_plain_prompt = False
    for one in [prompt] if isinstance(prompt, str | Mapping | Generation) else prompt:
        if isinstance(one, Generation):
            one = {"prompt_ids": one.prompt_ids + one.ids}
        elif isinstance(one, str):
            one = {"prompt": one}
        elif not isinstance(one, Mapping):
            raise TypeError(f"a prompt is a text or a dict, not {one!r}; ids go in prompt_ids")
        if unknown := one.keys() - {"prompt", *fields}:
            raise TypeError(f"a prompt has the unknown keys {sorted(unknown)}")
        line = {**fields, **one}
        has_chat |= line["messages"] is not None
        has_plain_prompt |= line["messages"] is None and bool(line["template"])
        yield line
    if has_plain_prompt and not has_chat:
        raise TypeError("template is only for messages: a text or ids go through no chat template")


class LLM:
    """A Hugging Face model, from a folder or the local cache. It keeps the settings now in force.

    Only `dtype`, "f32" or "bf16", the arithmetic in bf16, and `ignore_generation_config` can change
    a result. The last reads nothing but the end tokens from that file. Calls from several threads
    take turns.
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
        ignore_generation_config: bool = False,
    ) -> None:
        options = c.Options(
            ctypes.sizeof(c.Options),
            INHERIT if dtype is None else dtype_number(dtype),
            c_integer("batch", batch, 32),
            c_integer("prefill_chunk", prefill_chunk, 32),
            bool(prefix_reuse),
            c_integer("cache_tokens", cache_tokens or 0),
            mesh._address if mesh else None,
            bool(ignore_generation_config),
            reads_sequence_errors=True,
        )
        self._mesh = mesh
        self._address = c_void_p()
        c.open_model(byref(self._address), c_text(os.fsencode(path)), byref(options), None)
        self._closer = weakref.finalize(self, c.close_model, self._address)
        self._closer.atexit = False
        self._turns = Turns()
        self._batch: int = options.batch
        self._chat: ChatTemplate | None = None
        self._info = c.describe(self._address).contents
        self.folder = Path(os.fsdecode(self._info.folder))
        self._config_json = (self.folder / "config.json").read_bytes()  # the folder may not last
        self.architecture: str = self._info.architecture.decode()
        self.dtype: str = DTYPES[self._info.dtype]
        self.arithmetic: str = arithmetic_in_force()
        self.context: int = self._info.context
        self.weight_bytes: int = self._info.weight_bytes

    def close(self) -> None:
        """Frees the weights and the cache now."""
        with self._turns.call(), self._turns.step():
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

        The model's config must be the folder's. If it is sharded, every worker must call this.
        """
        if not isinstance(model, Mapping):
            from ._llm_weights import weights_of

            model = weights_of(model, self._config_json)
        tensors = [compact(as_operand(tensor)) for tensor in model.values()]
        names = (c_char_p * len(model))(*map(c_text, model))
        layouts = (c_void_p * len(model))(*(ctypes.addressof(layout) for _, layout in tensors))
        with self._turns.call(), self._turns.step():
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
        with self._turns.call():
            c.tokenize(self._tokenizer(), encoded, len(encoded), framed, byref(ids), byref(count))
        found: list[int] = ids[: count.value]
        c.free(ids)
        return found

    def detokenize(self, ids: Iterable[int]) -> str:
        """Special tokens are left out."""
        array, text, size = _id_array(ids), c_void_p(), c_size_t()
        with self._turns.call():
            c.detokenize(self._tokenizer(), array, len(array), byref(text), byref(size))
        found = ctypes.string_at(text, size.value).decode()
        c.free(text)
        return found

    def _prompt_ids(self, line: dict[str, Any], expects_answer: bool) -> list[int]:
        if sum(line.get(source) is not None for source in _SOURCES) != 1:
            raise TypeError("a request needs exactly one of prompt, prompt_ids and messages")
        if line["messages"] is not None:
            variables = {"add_generation_prompt": expects_answer, **(line["template"] or {})}
            self._chat = self._chat or ChatTemplate(self.folder)
            return self.tokenize(self._chat.render(line["messages"], variables), framed=False)
        return (
            self.tokenize(line["prompt"]) if line["prompt_ids"] is None else [*line["prompt_ids"]]
        )

    def _run(self, requests: list[_Request]) -> Iterator[tuple[int, c.Sequence]]:
        """Gives each request's place and sequence as it finishes. The engine holds only a batch."""
        model, turns = self._model(), self._turns
        for request in requests:  # a mistake in the last one must not waste the others' work
            with turns.step():
                c.release(request.submit(model))
        submitted, sequences = 0, turns.sequences
        while sequences or submitted < len(requests):
            with turns.step():
                while submitted < len(requests) and len(sequences) < self._batch:
                    sequences[submitted] = requests[submitted].submit(model)
                    submitted += 1
                c.step(model)
            if self._info.unfinished == len(sequences):
                continue
            for place in [place for place, found in sequences.items() if found.contents.finish]:
                yield place, sequences[place].contents
                with turns.step():
                    c.release(sequences.pop(place))

    def _serve(
        self, requests: list[_Request], read: Callable[[c.Sequence], Result]
    ) -> list[Result]:
        results: list[Any] = [None] * len(requests)
        errors = {}
        with self._turns.call():
            try:
                for place, sequence in self._run(requests):
                    if sequence.error:
                        errors[place] = sequence.error.decode()
                    else:
                        results[place] = read(sequence)
            finally:
                with self._turns.step():
                    self._turns.release_all()
        if errors:
            first = min(errors)
            failure = RequestError(
                f"prompt {requests[first].prompt_number}: {errors[first]}. {len(errors)} of "
                f"{len(requests)} requests failed, and this error's `results` has the others"
            )
            failure.results = results
            raise failure
        return results

    def generate(
        self,
        prompt: Prompt | Iterable[Prompt] | None = None,
        *,
        prompt_ids: Iterable[int] | None = None,
        messages: Messages | None = None,
        template: Mapping[str, Any] | None = None,
        n: int = 1,
        max_tokens: int | None = None,
        temperature: float = 0,
        top_k: int = 0,
        top_p: float = 1,
        seed: int = 0,
        stop: str | Sequence[str] | None = None,
        ignore_eos: bool = False,
    ) -> list[Generation]:
        """Continues one prompt or many, and returns `n` answers for each, in order.

        A prompt is a text, or a dict that overrides these keywords. Answer i of a prompt is drawn
        with `seed + i`. `template` holds variables for the chat template. Without `max_tokens`, the
        limit is that of the model's generation config, or else 128.
        """
        fields = {name: value for name, value in locals().items() if name not in ("self", "prompt")}
        requests: list[_Request] = []
        shared: dict[_Settings, _Settings] = {}
        for number, line in enumerate(_lines(prompt, fields)):
            if c_integer("n", line["n"]) < 1:
                raise ValueError(f"n is {line['n']}, but must be at least 1")
            tokens = bytes(_id_array(self._prompt_ids(line, expects_answer=True)))
            stops = [line["stop"]] if isinstance(line["stop"], str) else line["stop"] or []
            most = line["max_tokens"]
            settings = _Settings(
                c_double(line["temperature"]).value,
                c.MODEL_DEFAULT if most is None else c_integer("max_tokens", most),
                c_integer("top_k", line["top_k"]),
                c_double(line["top_p"]).value,
                tuple(map(c_text, stops)),
                bool(line["ignore_eos"]),
            )
            settings, first = shared.setdefault(settings, settings), c_integer("seed", line["seed"])
            requests += (_Request(number, tokens, first + i, settings) for i in range(line["n"]))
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
            settings = _Settings(line["temperature"], scores_prompt=True)
            requests.append(_Request(number, bytes(tokens), 0, settings))
        return self._serve(requests, _score)
