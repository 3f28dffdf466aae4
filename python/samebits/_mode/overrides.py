"""Decides the fate of each of PyTorch's operators, and registers the kernels that carry it out."""

import collections
import contextlib
import functools
import warnings
from collections.abc import Iterator

import torch

from . import collectives, forms, guard, hot, interception, passing, recorder, replacements, visible  # noqa: F401
from .registry import REPLACEMENTS, WHOLES, WRAPPERS, Function, Override
from .stock import Stock, schema_of

_NAMESPACES = ("aten", "quantized", "_quantized", "onednn", "mkldnn", "mkldnn_prepacked", "mkl",
               "sparse", "prepacked")  # fmt: skip
_ON_CPU = ("CPU", "CompositeExplicitAutograd", "CompositeExplicitAutogradNonFunctional")
_ELSEWHERE = ("CUDA", "MPS", "XPU", "MTIA", "PrivateUse1", "MkldnnCPU", *(
    layout + device
    for layout in ("Sparse", "SparseCsr", "Quantized", "NestedTensor")
    for device in ("CPU", "CUDA")
))  # fmt: skip
# They are registered as compositions of other operators, but compute for themselves.
_CALL_FBGEMM = ("fbgemm_linear", "quantized_gru", "quantized_lstm", "quantized_rnn")
_IN_OUTS_DTYPE = ("cumsum", "mean", "nansum", "prod", "sum")
_EXACT_ON_INTEGERS = ("add.Tensor", "mul.Tensor", "sub.Tensor")
_has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key


def _stem(name: str) -> str:
    """aten::add_.Tensor has the stem add."""
    stem = name.removeprefix("aten::").partition(".")[0]
    return stem if stem.endswith("__") else stem.removesuffix("_")


@functools.cache
def _families() -> dict[str, list[str]]:
    found = collections.defaultdict(list)
    for name in torch._C._dispatch_get_all_op_names():
        if name.partition("::")[0] in _NAMESPACES:
            found[_stem(name)].append(name)
    return found


def _inputs(name: str) -> list[str]:
    return [str(given.type) for given in schema_of(name).arguments if not given.is_out]


@functools.cache
def forms_of(name: str) -> list[str]:
    """The overload, and its in-place and out= forms. Empty if this PyTorch lacks it."""
    family = _families().get(_stem(name), [])
    if name not in family:
        return []
    if schema_of(name).is_mutable:
        return [name]
    writers = (other for other in family if schema_of(other).is_mutable)
    return [name, *(other for other in writers if _inputs(other) == _inputs(name))]


def _writing_forms(name: str, functional: Function, takes_into: bool) -> Iterator[Override]:
    short = name.removeprefix("aten::")
    outs = {
        form: [given.name for given in schema_of(form).arguments if given.is_out]
        for form in forms_of(name)[1:]
    }
    in_place = None
    for form in (form for form, names in outs.items() if not names):
        in_place = hot.in_place(short, forms.in_place(functional, takes_into, Stock(form)))
        yield form, "CPU", in_place
    for form in (form for form, names in outs.items() if names):
        options = _stem(name) in _IN_OUTS_DTYPE, in_place if takes_into else None
        yield form, "CPU", forms.with_out(functional, outs[form], *options, name, Stock(form))


def _replacing() -> Iterator[Override]:
    for short, replacement in REPLACEMENTS.items():
        if forms_of(name := f"aten::{short}"):
            kernel = forms.functional(replacement.compute, stock := Stock(name))
            if short in _EXACT_ON_INTEGERS:
                kernel = forms.integers_to_stock(kernel, stock)
            kernel = hot.functional(short, kernel)
            yield name, "CPU", kernel
            yield from _writing_forms(name, kernel, replacement.takes_into)
    for short, wrapper in WRAPPERS.items():
        stock = Stock(name := f"aten::{short}")
        yield name, "CPU", forms.functional(functools.partial(wrapper, stock), stock)


def _out_forms_of_wholes() -> Iterator[Override]:
    for short in WHOLES:
        yield from _writing_forms(f"aten::{short}", getattr(torch.ops.aten, short), False)


@functools.cache
def replaced() -> frozenset[str]:
    named = (f"aten::{short}" for short in (*REPLACEMENTS, *WHOLES))
    return frozenset(
        (*(f for name in named for f in forms_of(name)), *(f"aten::{s}" for s in WRAPPERS))
    )


@functools.cache
def trapped() -> list[tuple[str, str]]:
    """Each overload and key whose kernel is neither replaced nor known to be harmless."""
    found = []
    replaced_stems = {_stem(name) for name in replaced()}
    for stem, family in _families().items():
        for name in () if passing.is_exact(stem) else family:
            if passing.is_view(schema_of(name)):
                continue
            found += [(name, key) for key in _ELSEWHERE if _has_kernel(name, key)]
            if name in replaced() or passing.passes_on_cpu(stem):
                continue
            # With no kernel of its own, such as add.Scalar, it calls its replaced relative.
            if stem.startswith(_CALL_FBGEMM) or any(
                _has_kernel(name, key) for key in _ON_CPU[: 1 if stem in replaced_stems else None]
            ):
                found.append((name, "CPU"))
    return found


class Overrides:
    """In force from its making until `remove`."""

    def __init__(self, *, record_only: bool) -> None:
        self._libraries: dict[str, torch.library.Library] = {}
        self._undo = contextlib.ExitStack()
        # Every stock kernel is in hand before the first is displaced.
        if record_only:
            names = {*replaced(), *(name for name, key in trapped() if key == "CPU")}
            leaves = (name for name in names if any(_has_kernel(name, key) for key in _ON_CPU))
            self._register([(name, "CPU", recorder.kernel_of(Stock(name))) for name in leaves])
            return
        traps = [(name, key, guard.trap(Stock(name, key))) for name, key in trapped()]
        visible.define_operators()
        plain = [*_replacing(), *_out_forms_of_wholes(), *collectives.kernels(), *traps]
        plain += [*interception.at_transforms(), *interception.at_vmap()]
        with_keys = [
            *interception.at_autograd(),
            *interception.at_products(),
            *interception.at_moments(),
            *interception.at_matrices(),
        ]
        interception.at_decompose(self._undo)
        self._register(plain)
        self._register(with_keys, with_keys=True)

    def _register(self, overrides: list[Override], with_keys: bool = False) -> None:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
            for name, key, kernel in overrides:
                namespace = name.partition("::")[0]
                if namespace not in self._libraries:
                    self._libraries[namespace] = torch.library.Library(namespace, "IMPL")
                self._libraries[namespace].impl(
                    name, kernel, key, with_keyset=with_keys, allow_override=True
                )

    def remove(self) -> None:
        self._undo.close()
        for library in self._libraries.values():
            library._destroy()
