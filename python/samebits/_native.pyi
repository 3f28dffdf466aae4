from collections.abc import Callable
from typing import Any

def apply(name: str, inputs: tuple[Any, ...], out: Any, dtype: Any, /, **attrs: Any) -> Any:
    """Computes on plain NumPy arrays at once, and hands anything else to bind's `general`."""

def call(
    name: str, inputs: tuple[Any, ...], outputs: tuple[Any, ...], stream: int, /, **attrs: Any
) -> None: ...
def call_sharded(
    name: str, addresses: tuple[int, ...], dtype: int, /, **attrs: Any
) -> list[int]: ...
def call_complex_for_torch(name: str, inputs: tuple[Any, ...], out: Any, /, **attrs: Any) -> Any:
    """As call_for_torch, for tensors that may be complex but are not lazily conjugated."""

def call_for_torch(name: str, inputs: tuple[Any, ...], out: Any, /, **attrs: Any) -> Any:
    """Computes on PyTorch's threads. `out` is a tensor, or says how to make each output: None for
    the usual dtype, a torch.dtype, or a function of the shape and the usual dtype's number."""

def infer(name: str, inputs: tuple[Any, ...], /, **attrs: Any) -> bytes:
    """The sb_tensor of each output."""

def plan(name: str, inputs: tuple[Any, ...], outputs: tuple[Any, ...], /, **attrs: Any) -> int: ...
def run(
    plan: int,
    inputs: tuple[Any, ...],
    outputs: tuple[Any, ...],
    layouts: bytes,
    workspace: int,
    stream: int,
    /,
    *scalars: float,
) -> bool:
    """False, with nothing run, if the operands are not laid out as the sb_tensors in `layouts`."""

def bind(general: Callable[..., Any], export: Callable[[Any], object], /) -> None:
    """`export` gives an operand's sb_tensor as bytes, or its DLPack capsule."""

def check(status: int, /) -> None: ...
def describe(operand: object, /) -> tuple[bytes, int, object]:
    """Its sb_tensor, whether it is read-only, and what keeps its memory alive."""

def export(tensor: object, versioned: bool, /) -> Any:
    """A DLPack capsule of a samebits.Tensor."""

def current_stream() -> Any: ...
def swap_stream(stream: Any, /) -> Any: ...
def use_torch(
    library: int,
    tensor: type,
    parameter: type,
    dtypes: tuple[Any, ...],
    empty_strided: Callable[..., Any],
    /,
) -> None:
    """`library` is a handle from dlopen. `empty_strided` takes a shape, strides and a dtype."""

def torch_kernel(
    recipe: str,
    operator: str,
    device: str,
    argument_names: tuple[str, ...],
    in_place: bool,
    in_python: Callable[..., Any],
    gate: tuple[Any, ...] = ...,
    /,
) -> Callable[..., Any]:
    """A kernel for torch.library, which passes to `in_python` what its recipe does not take."""

def arithmetic_to_mark() -> str:
    """The one in force. Those kernels note that an autograd node may now be marked with it."""
