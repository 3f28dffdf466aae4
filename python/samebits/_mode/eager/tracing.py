"""Finds out what a model's eager attention function computes, by running it on stand-ins.

Each model has its own function, and they differ in their scales, caps, biases and sinks. A stand-in
holds no result, and has only the methods that may come next in softmax(q k) v. So a function that
takes any other step, or the same steps in another order, fails here and is left to run as it is.
"""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..kernels import FLOATS
from ..registry import Function
from .fused import Attention

_WHOLE_AXIS = slice(None)
_LEAST_CAP, _LARGEST_CAP = 2.0**-100, 2.0**100


class _UnknownStepError(Exception):
    pass


def _expect(condition: object) -> None:
    if not condition:
        raise _UnknownStepError


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)


def _are_axes(given: Sequence[int], *wanted: int) -> bool:
    return sorted(axis % 4 for axis in given) == list(wanted)


class _StandIn:
    @classmethod
    def __torch_function__(
        cls, function: Function, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        """A function of PyTorch's is the method of that name, of its first operand."""
        first, *others = (*args[0], *args[1:]) if function is torch.cat else args
        _expect(isinstance(first, _StandIn))
        return getattr(first, function.__name__)(*others, **kwargs or {})

    def __bool__(self) -> bool:
        raise _UnknownStepError


class _OwnDtype(_StandIn):
    """That of an intermediate. A function may pass it on, but not choose its steps by it."""

    def __eq__(self, other: object) -> bool:
        raise _UnknownStepError


def _is_float(dtype: object) -> bool:
    return isinstance(dtype, _OwnDtype) or dtype in FLOATS


class _Intermediate(_StandIn):
    """The operators keep these in f32 at least, so a cast among the floats is no step of theirs."""

    dtype = _OwnDtype()

    def to(self, dtype: torch.dtype) -> Any:
        _expect(_is_float(dtype))
        return self

    type = to

    def float(self) -> Any:
        return self


@dataclasses.dataclass
class _Heads(_StandIn):
    """q, k or v, as [batch, heads, tokens, width], with each head repeated."""

    tensor: Tensor
    repeats: int = 1

    @property
    def shape(self) -> torch.Size:
        batch, heads, tokens, width = self.tensor.shape
        return torch.Size((batch, heads * self.repeats, tokens, width))

    @property
    def dtype(self) -> torch.dtype:
        return self.tensor.dtype

    @property
    def device(self) -> torch.device:
        return self.tensor.device

    def size(self, dim: int) -> int:
        return int(self.shape[dim])

    def to(self, dtype: torch.dtype) -> "_Heads":
        _expect(dtype in FLOATS)
        return _Heads(self.tensor.to(dtype), self.repeats)

    def float(self) -> "_Heads":
        return self.to(torch.float32)

    def __getitem__(self, index: object) -> "_Groups":
        _expect(index == (_WHOLE_AXIS, _WHOLE_AXIS, None, _WHOLE_AXIS, _WHOLE_AXIS))
        _expect(self.repeats == 1)
        return _Groups(self)

    def transpose(self, *axes: int) -> "_TransposedKeys":
        _expect(_are_axes(axes, 2, 3))
        return _TransposedKeys(self)

    def as_factor(self) -> Tensor:
        """As `matmul` would take it now."""
        kind = self.device.type
        if torch.is_autocast_enabled(kind) and self.dtype is not torch.float64:
            return self.tensor.to(torch.get_autocast_dtype(kind))
        return self.tensor

    def matmul(self, other: "_TransposedKeys") -> "_Scores":
        q, k = self.as_factor(), other.keys.as_factor()
        _expect(self.repeats == 1 and other.keys.shape[1] in (1, q.shape[1]))
        _expect(q.dtype is k.dtype and q.shape[-1] == k.shape[-1])
        return _Scores(Attention(q, k))


@dataclasses.dataclass
class _Groups(_StandIn):
    """Within transformers' `repeat_kv`: [batch, heads, repeats, tokens, width]."""

    heads: _Heads

    def expand(self, batch: int, heads: int, repeats: int, tokens: int, width: int) -> "_Groups":
        _expect(self.heads.shape == (batch, heads, tokens, width) and self.heads.repeats == 1)
        return _Groups(_Heads(self.heads.tensor, repeats))

    def reshape(self, *shape: int) -> _Heads:
        _expect(shape == self.heads.shape)
        return self.heads


@dataclasses.dataclass
class _TransposedKeys(_StandIn):
    keys: _Heads


@dataclasses.dataclass
class _Sinks(_StandIn):
    """A module's `sinks`, with the heads on axis 1 once it has been reshaped."""

    tensor: Tensor
    rank: int = 1

    def view(self, *shape: int) -> "_Sinks":
        _expect(self.rank == 1 and shape in ((1, -1, 1), (1, -1, 1, 1)))
        return _Sinks(self.tensor, len(shape))

    reshape = view

    def expand(self, *shape: int) -> "_Sinks":
        _expect(self.rank == len(shape) == 4 and shape[-1] in (1, -1))
        return self

    def joined_to(self, attention: Attention, rank: int) -> Attention:
        _expect(self.rank == rank and self.tensor.shape == attention.q.shape[1:2])
        _expect(self.tensor.dtype in FLOATS and attention.sinks is None)
        return attention._replace(sinks=self.tensor)


class _Largest(NamedTuple):
    values: "_RowMaxima"


@dataclasses.dataclass
class _RowMaxima(_StandIn):
    logits: "_Logits"


@dataclasses.dataclass
class _Logits(_Intermediate):
    """What the softmax takes: the scores, with any sinks as their last column."""

    attention: Attention

    def max(self, dim: int, keepdim: bool) -> _Largest:
        _expect(_are_axes([dim], 3) and keepdim)
        return _Largest(_RowMaxima(self))

    def __sub__(self, other: _RowMaxima) -> "_Logits":
        _expect(isinstance(other, _RowMaxima) and other.logits is self)
        return _Logits(self.attention)

    def softmax(
        self, dim: int, dtype: torch.dtype | None = None, _stacklevel: int = 0
    ) -> "_Weights":
        _expect(_are_axes([dim], 3) and (dtype is None or _is_float(dtype)))
        return _Weights(self.attention, has_sink_column=self.attention.sinks is not None)


class _Scores(_Logits):
    @property
    def shape(self) -> torch.Size:
        return torch.Size((*self.attention.q.shape[:-1], self.attention.k.shape[-2]))

    def _is_plain_product(self) -> bool:
        return not self.attention.biases and not self.attention.softcap

    def __mul__(self, factor: float) -> "_Scores":
        _expect(_is_number(factor) and self._is_plain_product())
        return _Scores(self.attention._replace(scale=self.attention.scale * factor))

    def __truediv__(self, cap: float) -> "_Capping":
        _expect(_is_number(cap) and _LEAST_CAP <= cap <= _LARGEST_CAP and self._is_plain_product())
        return _Capping(self.attention._replace(softcap=cap))

    def __add__(self, bias: Tensor) -> "_Scores":
        _expect(isinstance(bias, Tensor) and bias.dtype in FLOATS and bias.dim() <= 4)
        return _Scores(self.attention._replace(biases=(*self.attention.biases, bias)))

    def cat(self, sinks: _Sinks, *, dim: int) -> _Logits:
        _expect(_are_axes([dim], 3))
        return _Logits(sinks.joined_to(self.attention, rank=4))

    def logsumexp(self, dim: int) -> "_LogTotals":
        _expect(_are_axes([dim], 3))
        return _LogTotals(self.attention)


@dataclasses.dataclass
class _Capping(_StandIn):
    """Within tanh(scores / cap) * cap."""

    attention: Attention
    has_tanh: bool = False

    def tanh(self) -> "_Capping":
        _expect(not self.has_tanh)
        return _Capping(self.attention, has_tanh=True)

    def __mul__(self, cap: float) -> _Scores:
        _expect(self.has_tanh and _is_number(cap) and cap == self.attention.softcap)
        return _Scores(self.attention)


@dataclasses.dataclass
class _LogTotals(_Intermediate):
    attention: Attention

    def __sub__(self, sinks: _Sinks) -> "_KeysShare":
        return _KeysShare(self.attention, sinks)


@dataclasses.dataclass
class _KeysShare(_Intermediate):
    """Within sigmoid(logsumexp(scores) - sinks)[..., None]: the weight that a sink leaves over."""

    attention: Attention
    sinks: _Sinks
    has_sigmoid: bool = False
    is_column: bool = False

    def sigmoid(self) -> "_KeysShare":
        _expect(not self.has_sigmoid)
        return dataclasses.replace(self, has_sigmoid=True)

    def unsqueeze(self, dim: int) -> "_KeysShare":
        _expect(_are_axes([dim], 3) and not self.is_column)
        return dataclasses.replace(self, is_column=True)


@dataclasses.dataclass
class _Weights(_Intermediate):
    attention: Attention
    has_sink_column: bool = False

    def __getitem__(self, index: object) -> "_Weights":
        _expect(self.has_sink_column and index == (..., slice(-1)))
        return _Weights(self.attention)

    def dropout(self, p: float, training: bool, inplace: bool = False) -> "_Weights":
        """The operators have no dropout, and its numbers depend on the padded length anyway."""
        _expect(p == 0 or not training)
        return self

    def matmul(self, values: _Heads) -> "_Output":
        q, k, v = self.attention.q, self.attention.k, values.as_factor()
        _expect(not self.has_sink_column and values.shape[1] in (1, q.shape[1]))
        _expect(v.shape[1:3] == k.shape[1:3])
        return _Output(self.attention, v)


@dataclasses.dataclass
class _Output(_StandIn):
    attention: Attention
    v: Tensor
    has_tokens_first: bool = False

    @property
    def dtype(self) -> torch.dtype:
        return self.v.dtype

    def __mul__(self, share: _KeysShare) -> "_Output":
        _expect(share.has_sigmoid and share.is_column and share.attention is self.attention)
        _expect(not self.has_tokens_first)
        return _Output(share.sinks.joined_to(self.attention, rank=3), self.v)

    def transpose(self, *axes: int) -> "_Output":
        _expect(_are_axes(axes, 1, 2))
        return _Output(self.attention, self.v, not self.has_tokens_first)

    def contiguous(self) -> "_Output":
        return self


class _Module:
    """The attention module's settings. Its methods and submodules must not get a stand-in."""

    __slots__ = ("_module",)

    def __init__(self, module: object) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._module, name)
        _expect(not callable(value))
        return _Sinks(value) if name == "sinks" and isinstance(value, Tensor) else value


class Trace(NamedTuple):
    """A function returns `attention` applied to v, with the tokens first, and its `weights`."""

    attention: Attention
    v: Tensor
    weights: Attention


def trace(
    eager: Function, module: object, operands: Sequence[Tensor], args: Any, kwargs: Any
) -> Trace | None:
    """None if `eager` computes something else. The operands are q, k and v."""
    try:
        _expect(all(x.dim() == 4 and x.dtype in FLOATS and x.numel() for x in operands))
        output, weights = eager(_Module(module), *map(_Heads, operands), *args, **kwargs)
        _expect(output.has_tokens_first and not weights.has_sink_column)
    except (_UnknownStepError, AttributeError, TypeError):
        return None
    return Trace(output.attention, output.v, weights.attention)
