"""Dumps the calls of PyTorch's own kernels, which it leaves to compute as they would."""

import contextvars
import ctypes
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p
from typing import Any

import torch
from torch import Tensor

from .._library import ISAS, MAX_RANK, checked
from .._recording import DUMP, recordings
from .._tensor import LONG_DTYPES, layout_of
from .alignment import is_misaligned
from .registry import Function
from .stock import Stock, schema_of, tensors_in

_MAX_INPUTS, _MAX_OUTPUTS = 16, 4
_DTYPES = frozenset(getattr(torch, name) for name in LONG_DTYPES)
_FILLS = ("aten::uniform_", "aten::normal_", "aten::bernoulli_", "aten::exponential_")
_is_within_a_call = contextvars.ContextVar("is_within_a_call", default=False)
_dump = checked("sb_dump_foreign", c_void_p)


class _ForeignCall(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        *((name, c_char_p) for name in ("name", "attrs", "kernel")),
        ("threads", c_int),
        ("isa", c_int),
        ("operands", c_void_p),
        ("input_count", c_int),
        ("output_count", c_int),
    )


def _readable(value: Any) -> list[Tensor]:
    found = (
        torch.view_as_real(x.resolve_conj()) if x.is_complex() else x for x in tensors_in(value)
    )
    return [
        x for x in found if x.dtype in _DTYPES and x.dim() <= MAX_RANK and x.layout is torch.strided
    ]


def _record(name: str, attrs: str, inputs: list[Tensor], outputs: list[Tensor]) -> None:
    operands = [x.clone() if is_misaligned(x) else x for x in (*inputs, *outputs)]
    layouts = [layout_of(x) for x in operands]
    addresses = (c_void_p * len(layouts))(*map(ctypes.addressof, layouts))
    capability = torch.backends.cpu.get_cpu_capability().lower()
    foreign = _ForeignCall(
        ctypes.sizeof(_ForeignCall),
        name.encode(),
        attrs.encode(),
        f"PyTorch {torch.__version__}".encode(),
        torch.get_num_threads(),
        ISAS.index(capability if capability in ISAS else "scalar"),
        ctypes.addressof(addresses),
        len(inputs),
        len(outputs),
    )
    _dump(byref(foreign))


def kernel_of(stock: Stock) -> Function:
    name = stock.name.partition(".")[0]

    def kernel(*args: Any, **kwargs: Any) -> Any:
        if _is_within_a_call.get() or not recordings() & DUMP:
            return stock(*args, **kwargs)
        token = _is_within_a_call.set(True)
        try:
            arguments = schema_of(stock.name).arguments
            inputs = _readable(args[name in _FILLS :])[:_MAX_INPUTS]
            if any(given.is_write and not given.is_out for given in arguments):
                inputs = [x.clone() for x in inputs]
            given = {**dict(zip((each.name for each in arguments), args, strict=False)), **kwargs}
            attrs = (f"{k}={v}" for k, v in given.items() if isinstance(v, float | int | str))
            result = stock(*args, **kwargs)
            if outputs := _readable(result)[:_MAX_OUTPUTS]:
                _record(name, " ".join(attrs), inputs, outputs)
            return result
        finally:
            _is_within_a_call.reset(token)

    return kernel
