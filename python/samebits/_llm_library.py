"""The C API of samebits_llm.h."""

import ctypes
from ctypes import (
    POINTER,
    c_char,
    c_char_p,
    c_double,
    c_float,
    c_int,
    c_int32,
    c_int64,
    c_size_t,
    c_void_p,
)

from ._library import checked, function


class Options(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        *((name, c_int) for name in ("dtype", "batch", "prefill_chunk", "reuses_prefixes")),
        ("cache_tokens", c_int64),
        ("mesh", c_void_p),
        ("ignores_generation_config", c_int),
        ("reads_sequence_errors", c_int),
    )


class Info(ctypes.Structure):
    _fields_ = (
        ("folder", c_char_p),
        ("architecture", c_char_p),
        ("dtype", c_int),
        ("vocabulary", c_int64),
        ("context", c_int64),
        ("weight_bytes", c_size_t),
        ("cache_bytes", c_size_t),
        *((name, c_int64) for name in ("computed_tokens", "reused_tokens", "unfinished")),
        ("cannot_generate", c_char_p),
    )


class Request(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("prompt", POINTER(c_int32)),
        ("prompt_count", c_int64),
        ("max_tokens", c_int64),
        ("temperature", c_double),
        ("top_k", c_int64),
        ("top_p", c_double),
        ("seed", c_int64),
        ("stops", POINTER(c_char_p)),
        *((name, c_int) for name in ("stop_count", "ignores_end_tokens", "scores_prompt")),
    )


class Sequence(ctypes.Structure):
    _fields_ = (
        ("finish", c_int),
        ("prompt", POINTER(c_int32)),
        ("prompt_count", c_int64),
        ("ids", POINTER(c_int32)),
        ("logprobs", POINTER(c_float)),
        ("count", c_int64),
        ("text", c_void_p),
        ("text_bytes", c_size_t),
        ("digest", c_char * 33),
        ("prompt_logprobs", POINTER(c_float)),
        ("perplexity", c_double),
        ("error", c_char_p),
    )


STOP = 1
MODEL_DEFAULT = -(2**63)

open_model = checked("sb_llm_open", c_void_p, c_char_p, c_void_p, c_void_p)
load_weights = checked("sb_llm_load_weights", c_void_p, c_void_p, c_void_p, c_int)
close_model = function("sb_llm_close", None, c_void_p)
describe = function("sb_llm_describe", POINTER(Info), c_void_p)
tokenizer_of = function("sb_llm_tokenizer", c_void_p, c_void_p)
tokenize = checked("sb_tokenize", c_void_p, c_char_p, c_size_t, c_int, c_void_p, c_void_p)
detokenize = checked("sb_detokenize", c_void_p, c_void_p, c_int64, c_void_p, c_void_p)
submit = checked("sb_llm_submit", c_void_p, c_void_p, c_void_p)
step = checked("sb_llm_step", c_void_p)
release = function("sb_llm_release", None, c_void_p)
free = function("free", None, c_void_p)
