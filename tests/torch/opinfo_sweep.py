"""Runs PyTorch's OpInfo samples with and without the mode, and prints what happened as JSON.

Usage: opinfo_sweep.py compare|digest DTYPE SAMPLES [NAME...]
"""

import collections
import itertools
import json
import sys
import warnings

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree

import samebits
import samebits.torch
from samebits._mode import guard, overrides

# Their results are uninitialised, or come from the random generators, which the mode replaces.
UNPREDICTABLE = ("empty", "rand", "dropout", "normal", "uniform", "bernoulli", "multinomial",
                 "exponential", "resize_", "rrelu", "fractional_max_pool")  # fmt: skip
TOLERANCES = {torch.float64: 1e-9, torch.float32: 1e-4, torch.bfloat16: 4e-2, torch.float16: 5e-3}
reached = collections.Counter()


def library_calls():
    info = samebits.cache_info()
    return info.hits + info.misses


def watch_replacements():
    """Counts the calls of each replacement that it did not decline, and in which the library ran."""
    register = overrides.Overrides._register
    declines = []

    def watched(name, kernel):
        def run(*args, **kwargs):
            before = library_calls(), len(declines)
            result = kernel(*args, **kwargs)
            if len(declines) == before[1]:
                reached[name] += library_calls() > before[0]
            return result

        return run if name in overrides.replaced() else kernel

    def declined(*args, original=guard.declined):
        declines.append(None)
        return original(*args)

    guard.declined = declined
    overrides.Overrides._register = lambda self, entries, **options: register(
        self, [(name, key, watched(name, kernel)) for name, key, kernel in entries], **options
    )


def copied(x):
    if not isinstance(x, torch.Tensor) or x.layout != torch.strided:
        return x
    return x.detach().clone().requires_grad_(x.requires_grad)


def tensors_of(result):
    return [x for x in _pytree.tree_leaves(result) if isinstance(x, torch.Tensor)]


def run(info, sample, form):
    torch.manual_seed(1)
    given = _pytree.tree_map(copied, (sample.input, sample.args, sample.kwargs))
    x, args, kwargs = given
    with torch.set_grad_enabled(form == "gradient"):
        results = (info.inplace_variant if form == "in place" else info.op)(x, *args, **kwargs)
        if form == "out":
            outs = _pytree.tree_map_only(torch.Tensor, lambda y: y.new_empty(0), results)
            results = info.op(x, *args, **kwargs | {"out": tuple(outs) if isinstance(outs, tuple) else outs})
        results = tensors_of(results)
        if form == "gradient":
            ends = [y for y in results if y.requires_grad]
            weights = [(torch.arange(y.numel()) % 5 - 1).view(y.shape).to(y.dtype) for y in ends]
            leaves = [y for y in tensors_of(given) if y.requires_grad]
            results = tensors_of(torch.autograd.grad(ends, leaves, weights, allow_unused=True))
    return [y.detach().to_dense().resolve_conj() for y in results]


def attempt(*arguments):
    try:
        return run(*arguments)
    except Exception as error:
        return error


def cases_of(info, dtype, count):
    has_gradient = dtype in info.supported_backward_dtypes("cpu") and info.supports_autograd
    forms = {"plain": True, "out": info.supports_out, "in place": info.inplace_variant, "gradient": has_gradient}
    torch.manual_seed(0)
    samples = list(itertools.islice(info.sample_inputs("cpu", dtype, requires_grad=has_gradient), count))
    return [(sample, form) for sample in samples for form, has_it in forms.items() if has_it]


def fault_in(actual, expected, dtype, is_predictable):
    if isinstance(actual, Exception):
        return f"{type(actual).__name__}: {actual}"
    if [(y.shape, y.dtype) for y in actual] != [(y.shape, y.dtype) for y in expected]:
        return f"gave {[(y.shape, y.dtype) for y in actual]}, not {[(y.shape, y.dtype) for y in expected]}"
    for ours, theirs in zip(actual, expected, strict=True) if is_predictable else ():
        tolerance, finite = TOLERANCES.get(dtype, 0), theirs[theirs.isfinite()]
        scale = max(1, float(finite.double().abs().max())) if finite.numel() else 1
        exact = not (ours.is_floating_point() or ours.is_complex())
        limits = {} if exact else {"rtol": 0, "atol": max(tolerance, TOLERANCES.get(ours.dtype, 1e-4)) * scale}
        try:
            torch.testing.assert_close(ours, theirs, equal_nan=True, **limits)
        except AssertionError as error:
            return " ".join(str(error).split())
    return None


def compare(infos, dtype, count):
    watch_replacements()
    planned = []
    for info in infos:
        for sample, form in cases_of(info, dtype, count):
            if not isinstance(expected := attempt(info, sample, form), Exception):
                planned.append((info, sample, form, expected))
    with samebits.torch.mode():
        results = [attempt(info, sample, form) for info, sample, form, _ in planned]
    faults, refused = {}, {}
    for (info, sample, form, expected), actual in zip(planned, results, strict=True):
        name = f"{info.full_name} ({form})"
        is_predictable = not any(word in name for word in UNPREDICTABLE) and not sample.kwargs.get("dropout_p")
        if isinstance(actual, samebits.torch.NotReproducibleError):
            refused[name] = str(actual).partition(". With")[0]
        elif fault := fault_in(actual, expected, dtype, is_predictable):
            faults.setdefault(name, f"{fault} for {sample.summary()}"[:600])
    return {"cases": len(planned), "faults": faults, "refused": refused, "reached": reached}


def digest_of(y):
    y = torch.view_as_real(y) if y.is_complex() else y
    y = y.masked_fill(y.isnan(), torch.nan) if y.is_floating_point() else y.long()
    return samebits.digest(y)


def digest(infos, dtype, count):
    found = collections.defaultdict(list)
    with samebits.torch.mode():
        for info in infos:
            try:
                cases = [] if "empty" in info.name or "resize_" in info.name else cases_of(info, dtype, count)
            except samebits.torch.NotReproducibleError:
                continue  # making its samples needs an operator that is refused
            for sample, form in cases:
                if not isinstance(results := attempt(info, sample, form), Exception):
                    found[f"{info.full_name} ({form})"] += map(digest_of, results)
    return found


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    task, dtype, count, *names = sys.argv[1:]
    dtype = getattr(torch, dtype)
    infos = [info for info in op_db if dtype in info.supported_dtypes("cpu") and info.name in (names or [info.name])]
    print(json.dumps({"compare": compare, "digest": digest}[task](infos, dtype, int(count))))
