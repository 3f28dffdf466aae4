"""llama.cpp as the peer of infer.samebits.Direct, through its C interface.

It is fed the tokens that samebits chose, so it spends no time on sampling or log-probabilities.
"""

import ctypes
import time
from pathlib import Path
from typing import Any

import llama_cpp as llama
import numpy
from samebits_gguf import convert
from samebits_shared import Code, Failure, Json

# These two settings are tried in every combination, and the fastest is kept.
FLASH_ATTENTION = (llama.LLAMA_FLASH_ATTN_TYPE_ENABLED, llama.LLAMA_FLASH_ATTN_TYPE_DISABLED)
UNIFIED_CACHE = (False, True)

keep_quiet = llama.llama_log_callback(lambda level, text, data: None)


class Run:
    def __init__(self, model: Any, request: Json, flash: int, unified: bool) -> None:
        sequences, prompt_count = request["sequences"], request["prompt_count"]
        self.sequences, self.times_decoding = sequences, request["times_decoding"]
        self.name = f"flash attention {'on' if flash == FLASH_ATTENTION[0] else 'off'}"
        self.name += ", one cache" * unified
        settings = llama.llama_context_default_params()
        settings.n_seq_max = len(sequences)
        settings.n_ctx = len(sequences) * -(-len(sequences[0]) // 256) * 256
        settings.n_batch = len(sequences) * prompt_count
        settings.n_threads = settings.n_threads_batch = request["threads"]
        settings.flash_attn_type, settings.kv_unified = flash, unified
        self.context = llama.llama_init_from_model(model, settings)
        if not self.context:
            raise Failure(Code.BACKEND, "it could not make a context")
        self.batches = [self.batch_of(0, prompt_count)]
        self.batches += [
            self.batch_of(at, at + 1) for at in range(prompt_count, len(sequences[0]) - 1)
        ]

    def batch_of(self, first: int, end: int) -> Any:
        rows = [(number, at) for number in range(len(self.sequences)) for at in range(first, end)]
        batch = llama.llama_batch_init(len(rows), 0, 1)
        batch.n_tokens = len(rows)
        for row, (number, at) in enumerate(rows):
            batch.token[row], batch.pos[row] = self.sequences[number][at], at
            batch.n_seq_id[row], batch.seq_id[row][0] = 1, number
            batch.logits[row] = at + 1 == end
        return batch

    def generate(self) -> Json:
        llama.llama_memory_clear(llama.llama_get_memory(self.context), False)
        start, ends = time.perf_counter(), []
        for batch in self.batches:
            if status := llama.llama_decode(self.context, batch):
                raise Failure(Code.BACKEND, f"llama_decode returned {status}")
            llama.llama_synchronize(self.context)
            ends.append(time.perf_counter() - start)
        return {"prefilled": ends[0], "finished": ends[-1]}

    def time(self) -> float:
        took = self.generate()
        return float(took["finished"] - self.times_decoding * took["prefilled"])

    def last_logprobs(self, vocabulary: int, temperature: float) -> list[float]:
        rows_each = self.batches[-1].n_tokens // len(self.sequences)
        logprobs = []
        for number, tokens in enumerate(self.sequences):
            pointer = llama.llama_get_logits_ith(self.context, (number + 1) * rows_each - 1)
            logits = numpy.ctypeslib.as_array(pointer, (vocabulary,)).astype(float)
            logits /= temperature or 1
            logprobs.append(float(logits[tokens[-1]] - numpy.logaddexp.reduce(logits)))
        return logprobs


runs: list[Run] = []


def load_model_call(request: Json) -> Json:
    llama.llama_log_set(keep_quiet, ctypes.c_void_p())
    llama.llama_backend_init()
    path = Path(request["scratch"])
    try:
        convert(Path(request["folder"]), request["dtype"], path)
        settings = llama.llama_model_default_params()
        settings.n_gpu_layers = 0
        model = llama.llama_model_load_from_file(bytes(path), settings)
    finally:
        path.unlink(missing_ok=True)
    if not model:
        raise Failure(Code.BACKEND, "it could not load the model")
    caches = UNIFIED_CACHE if len(request["sequences"]) > 1 else UNIFIED_CACHE[:1]
    runs.extend(
        Run(model, request, flash, unified) for flash in FLASH_ATTENTION for unified in caches
    )
    runs[-1].generate()  # which brings in the weights
    runs.sort(key=Run.time)
    vocabulary = llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(model))
    return {
        "version": f"llama-cpp-python {llama.__version__}, {runs[0].name}",
        "logprobs": runs[0].last_logprobs(vocabulary, request["temperature"]),
    }


def generate_call(request: Json) -> Json:
    return runs[0].generate()
