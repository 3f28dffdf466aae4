"""What PyTorch cannot know when we read and write its tensors' memory behind its back.

Nothing here imports PyTorch: whoever has one of its tensors has done so already.
"""

import functools
import sys
from collections.abc import Callable, Iterable
from typing import Any, ParamSpec, TypeVar

import numpy as np

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def is_torch(operand: object) -> bool:
    if type(operand) is np.ndarray:  # the common case, which is quicker to tell
        return False
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(operand, torch.Tensor)


def check_memory(x: Any) -> None:
    """Refuses a tensor whose elements are not where DLPack would say that they are."""
    try:
        storage = x.untyped_storage()
        size = storage.nbytes()
        # A fake tensor is a subclass with meta storage, and warns if asked for its address.
        is_fake = type(x) is not sys.modules["torch"].Tensor and storage.device.type == "meta"
        has_memory = not is_fake and (storage.data_ptr() or not size)
    except RuntimeError:  # which is how PyTorch says that there is no storage to ask about
        has_memory = False
    if not has_memory or x.is_nested:
        raise ValueError(
            f"this {type(x).__name__} has no strided storage of its own to read or write: it is "
            "sparse, nested, meta or fake, a wrapper of other tensors, or within vmap or another "
            "of torch.func's transforms. Pass a plain tensor, or use the PyTorch mode"
        )
    if not (span := x.numel()):
        return
    if not x.is_contiguous():
        span = 1 + sum((n - 1) * step for n, step in zip(x.shape, x.stride(), strict=True))
    if (needed := (x.storage_offset() + span) * x.element_size()) > size:
        raise ValueError(
            f"a tensor of shape {list(x.shape)} needs {needed} bytes of storage, but that has "
            f"been resized to {size}; give it its storage back first"
        )


def refuse_tracing() -> None:
    """A tracer would record that our output is allocated, but not that it is computed."""
    torch = sys.modules["torch"]
    proxies = sys.modules.get("torch.fx.experimental.proxy_tensor")
    # Looking for the proxy mode is slow, and there is none unless some mode is active.
    has_modes = torch._C._len_torch_dispatch_stack() or torch._C._len_torch_function_stack()
    if torch.jit.is_tracing():
        tracer = "torch.jit.trace"
    elif has_modes and proxies and proxies.get_proxy_mode():
        tracer = "make_fx or torch.export"
    else:
        return
    raise RuntimeError(
        f"{tracer} cannot record what samebits does with a tensor. Call it outside the trace, "
        "wrap it in a torch.library.custom_op, or use PyTorch's operators under the PyTorch mode"
    )


def uncompiled(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Keeps torch.compile out of a function. It would swap NumPy's views for tensors of its own."""

    @functools.wraps(function)
    def wrapper(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        run = function
        if "torch._dynamo" in sys.modules and sys.modules["torch"].compiler.is_dynamo_compiling():
            run = sys.modules["torch"].compiler.disable(function)
        return run(*args, **kwargs)

    return wrapper


def refuse_lazy(role: str, x: Any) -> None:
    """DLPack does not show that PyTorch has yet to conjugate or negate a tensor."""
    if x.is_conj() or x.is_neg():
        raise ValueError(f"{role} is a lazy conjugate or negation; use a clone of it")


def refuse_tangent(role: str, x: Any) -> None:
    if sys.modules["torch"].autograd.forward_ad.unpack_dual(x).tangent is not None:
        raise RuntimeError(f"{role} has a tangent, which samebits cannot update; use its primal")


def _base_of(x: Any) -> Any:
    return x if x._base is None else x._base


@functools.cache
def _overwritten() -> Any:
    """An autograd node that stands where a tensor's history no longer explains its values."""

    def forward(context: Any, x: Any) -> Any:
        context.mark_dirty(x)
        return x

    def backward(_context: Any, _gradient: Any) -> Any:
        raise RuntimeError(
            "a tensor that the gradient passes through has been modified by an inplace operation "
            "of samebits, which has no gradient; write to another tensor"
        )

    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    return type("OverwrittenBySamebits", (sys.modules["torch"].autograd.Function,), methods)


def mark_written(outputs: Iterable[Any]) -> None:
    """Tells autograd of a write, as PyTorch's own in-place operators do."""
    for x in filter(is_torch, outputs):
        torch, base = sys.modules["torch"], _base_of(x)
        torch.autograd.graph.increment_version(x)
        if x.requires_grad and base.grad_fn is not None and torch.is_grad_enabled():
            _overwritten().apply(base)


class Pin:
    """Keeps alive the memory that a tensor has now, for work that knows only its address."""

    def __init__(self, x: Any) -> None:
        self._base, self._storage = _base_of(x), x.untyped_storage()
        self._address, self._size = self._base.data_ptr(), self._storage.nbytes()

    def check(self) -> None:
        if self._base.data_ptr() != self._address or self._storage.nbytes() < self._size:
            raise ValueError(
                f"a tensor of shape {list(self._base.shape)} has been given other storage since a "
                "graph captured it or from_local viewed it; do that again, or change it with copy_"
            )
