"""Runs PyTorch's OpInfo samples with and without the mode, and prints what happened as JSON.

Usage: opinfo_sweep.py compare|digest DTYPE SAMPLES [NAME...]
"""

import collections
import functools
import itertools
import json
import sys
import types
import warnings

import residuals
import samebits
import samebits.torch
import torch
from samebits._mode import guard, overrides
from torch.testing._internal.common_methods_invocations import SampleInput, op_db
from torch.utils import _pytree

# Their results are uninitialised, or come from the random generators, which the mode replaces.
UNPREDICTABLE = ("empty", "rand", "dropout", "normal", "uniform", "bernoulli", "multinomial",
                 "exponential", "cauchy", "geometric", "resize_", "rrelu", "fractional_max_pool",
                 "multi_head_attention_forward")  # fmt: skip
TOLERANCES = {torch.float64: 1e-9, torch.float32: 1e-4, torch.bfloat16: 4e-2, torch.float16: 5e-3}
reached = collections.Counter()
arguments_seen = {}


def library_calls():
    info = samebits.cache_info()
    return info.hits + info.misses


def watch_replacements():
    """Counts each replacement's calls that it did not decline, and in which the library ran."""
    register = overrides.Overrides._register
    declines = collections.Counter()

    def watched(name, kernel):
        stem = overrides._stem(name)

        def run(*args, **kwargs):
            calls, declined = library_calls(), declines[stem]
            has_sample = name in arguments_seen and suits_every_form(arguments_seen[name])
            given = None if has_sample else _pytree.tree_map(copied, (args, kwargs))
            result = kernel(*args, **kwargs)
            if declines[stem] == declined:
                reached[name] += library_calls() > calls
                if given and library_calls() > calls:
                    arguments_seen[name] = given
            return result

        return run if name in overrides.replaced() else kernel

    def declined(stock, *args, original=guard.declined):
        declines[overrides._stem(stock.name)] += 1
        return original(stock, *args)

    guard.declined = declined
    overrides.Overrides._register = lambda self, entries, **options: register(
        self, [(name, key, watched(name, kernel)) for name, key, kernel in entries], **options
    )


def suits_every_form(arguments):
    """The first tensor has the others' dtype, and is no smaller."""
    first, *others = [x for x in tensors_of(arguments) if x.is_floating_point()] or [torch.ones(2)]
    fits = all(x.dtype == first.dtype and x.numel() <= first.numel() for x in others)
    return fits and first.numel() > 1


def copied(x):
    if not isinstance(x, torch.Tensor) or x.layout != torch.strided:
        return x
    return x.detach().clone().requires_grad_(x.requires_grad)


def tensors_of(result):
    return [x for x in _pytree.tree_leaves(result) if isinstance(x, torch.Tensor)]


def run(info, sample, form, up_to_sign=True):
    torch.manual_seed(1)
    given = _pytree.tree_map(copied, (sample.input, sample.args, sample.kwargs))
    x, args, kwargs = given
    with torch.set_grad_enabled(form == "gradient"):
        results = (info.inplace_variant if form == "in place" else info.op)(x, *args, **kwargs)
        if form == "out":
            outs = _pytree.tree_map_only(torch.Tensor, lambda y: y.new_empty(0), results)
            results = info.op(
                x, *args, **kwargs | {"out": tuple(outs) if isinstance(outs, tuple) else outs}
            )
        results = tensors_of(results)
        if up_to_sign:
            results = residuals.invariants(info.full_name, x, args, kwargs, results)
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
    forms = {
        "plain": True,
        "out": info.supports_out,
        "in place": info.inplace_variant,
        "gradient": has_gradient,
    }
    torch.manual_seed(0)
    samples = list(
        itertools.islice(info.sample_inputs("cpu", dtype, requires_grad=has_gradient), count)
    )
    return [(sample, form) for sample in samples for form, has_it in forms.items() if has_it]


def kinds_of(tensors):
    return [(y.shape, y.dtype) for y in tensors]


def fault_in(actual, expected, dtype, is_predictable):
    if isinstance(actual, Exception):
        return f"{type(actual).__name__}: {actual}"
    if kinds_of(actual) != kinds_of(expected):
        return f"gave {kinds_of(actual)}, not {kinds_of(expected)}"
    for ours, theirs in zip(actual, expected, strict=True) if is_predictable else ():
        tolerance, finite = TOLERANCES.get(dtype, 0), theirs[theirs.isfinite()]
        scale = max(1, float(finite.double().abs().max())) if finite.numel() else 1
        exact = not (ours.is_floating_point() or ours.is_complex())
        limits = (
            {}
            if exact
            else {"rtol": 0, "atol": max(tolerance, TOLERANCES.get(ours.dtype, 1e-4)) * scale}
        )
        try:
            torch.testing.assert_close(ours, theirs, equal_nan=True, **limits)
        except AssertionError as error:
            return " ".join(str(error).split())
    return None


def overload(name):
    operator, _, rest = name.removeprefix("aten::").partition(".")
    return getattr(getattr(torch.ops.aten, operator), rest or "default")


def call(name, arguments, **outs):
    torch.manual_seed(1)
    args, kwargs = _pytree.tree_map(copied, arguments)
    args = [x for x in args if not isinstance(x, torch.DispatchKeySet)]
    with torch.no_grad():
        return tensors_of(overload(name)(*args, **kwargs, **outs))


def faults_of_other_forms():
    """Gives the samples that an operator got to those of its forms that no OpInfo calls."""
    for name, arguments in list(arguments_seen.items()):
        for form in overrides.forms_of(name)[1:]:
            if reached[form]:
                continue
            expected = call(name, arguments)
            names = [given.name for given in overload(form)._schema.arguments if given.is_out]
            outs = {out: y.new_empty(0) for out, y in zip(names, expected, strict=False)}
            try:
                actual = call(form, arguments, **outs)
                assert [*map(digest_of, actual)] == [*map(digest_of, expected)], "other bits"
            except Exception as error:
                yield form, f"{type(error).__name__}: {error}"


def further_cases():
    """For the replaced operators that no OpInfo reaches."""
    x, aten = torch.linspace(0.1, 0.9, 144).view(2, 2, 6, 6), torch.ops.aten
    calls = {
        "_convolution": lambda x: aten._convolution(
            x, x, None, [1], [2], [1], False, [0], 1, *[False] * 4
        ),
        "_native_batch_norm_legit": lambda x: aten._native_batch_norm_legit(
            x, None, None, True, 0.1, 1e-5
        ),
        "_upsample_bicubic2d_aa": lambda x: aten._upsample_bicubic2d_aa(x, [4, 9], False),
        "_weight_norm_interface": lambda x: aten._weight_norm_interface(
            x, x[:, :1, :1, :1].clone()
        ),
        "_euclidean_dist": lambda x: aten._euclidean_dist(x, x[:1] + 1),
        "_dirichlet_grad": lambda x: torch._dirichlet_grad(x, x + 1, x + 3),
        "_standard_gamma_grad": lambda x: torch._standard_gamma_grad(x + 1, x + 0.5),
        "random gamma": lambda x: (torch._standard_gamma(x), torch._sample_dirichlet(x)),
        "random counts": lambda x: (torch.poisson(x), torch.binomial((x * 9).ceil(), x)),
        "bernoulli_": lambda x: x.bernoulli_(x.clone()),
        "clamp_max": lambda x: x.clamp_max(0.5),
        "conv_tbc": lambda x: torch.conv_tbc(x[0], x[1], x[0, 0, 0], 1),
        "kaiser_window": lambda x: (torch.kaiser_window(9), torch.kaiser_window(9, False)),
        "kaiser_window.beta": lambda x: torch.kaiser_window(9, True, 5.0),
        "linalg__powsum": lambda x: aten.linalg__powsum(x, 3, [1]),
        "norm": lambda x: aten.norm(x, 3, [1], False, dtype=torch.float64),
        "normal": lambda x: torch.normal(1.0, x),
        "range": lambda x: torch.range(0, 5, 0.1),
    }
    for name, op in (calls | further_optimizers(aten) | further_layers(aten)).items():
        yield types.SimpleNamespace(full_name=name, op=op), SampleInput(x), "plain"


def further_optimizers(aten):
    """Each gives the tensors that one step changes."""

    def step(name, lr, x):
        tensors, steps = [x.clone(), x.flip(0), x.flip(1), x.flip(2)], [torch.tensor(3.0)]
        lists, settings = [[part] for part in tensors], {"weight_decay": 0.1, "maximize": False}
        if name == "sgd":
            lists = lists[:3]
            settings |= {"momentum": 0.9, "dampening": 0, "nesterov": True, "is_first_step": False}
        elif name == "adagrad":
            lists, settings = [*lists[:3], steps], settings | {"lr_decay": 0.1, "eps": 1e-8}
        else:
            lists += [[], steps]
            settings |= {"beta1": 0.9, "beta2": 0.99, "eps": 1e-8, "amsgrad": False}
        overload = "tensor_lr" if torch.is_tensor(lr) else "default"
        getattr(getattr(aten, f"_fused_{name}_"), overload)(*lists, lr=lr, **settings)
        return tensors

    def unscale(x):
        grads, found_inf = [x.clone(), x / 0], torch.zeros(1)
        aten._amp_foreach_non_finite_check_and_unscale_(grads, found_inf, torch.tensor(0.3))
        return grads[0], found_inf

    return {"_amp_unscale": unscale} | {
        f"_fused_{name}.{type(lr).__name__}": functools.partial(step, name, lr)
        for name in ("adam", "adamw", "sgd", "adagrad")
        for lr in (0.1, torch.tensor(0.1))
    }


def further_layers(aten):
    """Each takes an x of [2, 2, 6, 6]. One that this PyTorch lacks fails, and so is left out."""
    ids, grid_modes = torch.tensor([[1, 2], [3, 3]]), (0, 0, False)

    def statistics(x):
        return x[0, :, 0, 0].clone(), x[1, :, 0, 0].clone()

    def batch_norm_into(x):
        outs = {name: x.new_empty(0) for name in ("out", "save_mean", "save_invstd")}
        operands = x, *statistics(x), *statistics(x), 0.1, 1e-5
        return aten._batch_norm_with_update.out(*operands, **outs, reserve=x.new_empty(0).byte())

    def ctc_loss(x):
        operands = x[0].transpose(0, 1).log_softmax(2), ids, ids[1] + 2, ids[0]
        results = aten._ctc_loss.Tensor(*operands)
        return aten._ctc_loss_backward.Tensor(x[0, 0, 0, :2], *operands, *results, 0)

    def weight_norm_gradient(x):
        g = x[:, :1, :1, :1].clone()
        return aten._weight_norm_interface_backward(x.flip(0), x, g, g + 1, 0)

    return {
        "_batch_norm_no_update": lambda x: aten._batch_norm_no_update(
            x, None, None, *statistics(x), 0.1, 1e-5
        ),
        "_batch_norm_with_update.out": batch_norm_into,
        "_ctc_loss.Tensor": ctc_loss,
        "_embedding_bag_forward_only": lambda x: torch.nn.functional.embedding_bag(ids, x[0, 0]),
        "_grid_sampler_2d_cpu_fallback": lambda x: (
            y := aten._grid_sampler_2d_cpu_fallback(x, x[..., :2], *grid_modes),
            aten._grid_sampler_2d_cpu_fallback_backward(y, x, x[..., :2], *grid_modes),
        ),
        "_upsample_bicubic2d_aa_backward": lambda x: aten._upsample_bicubic2d_aa_backward(
            x, [6, 6], [2, 2, 4, 9], False
        ),
        "_upsample_lanczos2d_aa": lambda x: (
            aten._upsample_lanczos2d_aa(x, [4, 9], False),
            aten._upsample_lanczos2d_aa_backward(x, [6, 6], [2, 2, 4, 9], False),
        ),
        "_weight_norm_interface_backward": weight_norm_gradient,
        "batch_norm_update_stats": lambda x: aten.batch_norm_update_stats(x, *statistics(x), 0.1),
        "glu_jvp": lambda x: aten.glu_jvp(aten.glu(x, 3), x, x.flip(0), 3),
        "max_unpool.out": lambda x: (
            aten.max_unpool2d.out(x, (x * 9).long(), [3, 3], out=x.new_empty(0)),
            aten.max_unpool3d.out(
                x, (x * 9).long(), [1, 3, 3], [1] * 3, [0] * 3, out=x.new_empty(0)
            ),
        ),
        "upsample_nearest.out": lambda x: [
            getattr(aten, f"{stem}{y.dim() - 2}d").out(y, [5] * (y.dim() - 2), out=x.new_empty(0))
            for stem in ("upsample_nearest", "_upsample_nearest_exact")
            for y in (x[0], x, x[None])
        ],
        "rrelu_with_noise.out": lambda x: aten.rrelu_with_noise.out(
            -x, x.clone(), 0.1, 0.3, True, out=torch.empty_like(x)
        ),
    }


def compare(infos, dtype, count):
    watch_replacements()
    planned = []
    cases = ((info, *case) for info in infos for case in cases_of(info, dtype, count))
    for case in itertools.chain(cases, further_cases() if dtype == torch.float32 else ()):
        if not isinstance(expected := attempt(*case), Exception):
            planned.append((*case, expected))
    with samebits.torch.mode():
        results = [attempt(info, sample, form) for info, sample, form, _ in planned]
        faults, refused = dict(faults_of_other_forms() if dtype == torch.float32 else ()), {}
    for (info, sample, form, expected), actual in zip(planned, results, strict=True):
        name = f"{info.full_name} ({form})"
        is_predictable = not any(word in name for word in UNPREDICTABLE) and not sample.kwargs.get(
            "dropout_p"
        )
        if isinstance(actual, samebits.torch.NotReproducibleError):
            refused[name] = str(actual).partition(". With")[0]
        elif fault := fault_in(actual, expected, dtype, is_predictable):
            faults.setdefault(name, f"{fault} for {sample.summary()}"[:600])
    idle = sorted(name for name in overrides.replaced() if not reached[name])
    unreached = [name for name in idle if name not in reached]
    return {
        "cases": len(planned),
        "operators": len({info.full_name for info, *_ in planned if hasattr(info, "dtypes")}),
        "differentiable": len(
            {info.full_name for info, _, form, _ in planned if form == "gradient"}
        ),
        "faults": faults,
        "refused": refused,
        "idle": idle,
        "unreached": unreached,
    }


def digest_of(y):
    y = torch.view_as_real(y) if y.is_complex() else y
    y = y.masked_fill(y.isnan(), torch.nan) if y.is_floating_point() else y.long()
    return samebits.digest(y)


def digest(infos, dtype, count):
    found = collections.defaultdict(list)
    with samebits.torch.mode():
        for info in infos:
            try:
                cases = (
                    []
                    if "empty" in info.name or "resize_" in info.name
                    else cases_of(info, dtype, count)
                )
            except samebits.torch.NotReproducibleError:
                continue  # making its samples needs an operator that is refused
            for sample, form in cases:
                if not isinstance(results := attempt(info, sample, form, False), Exception):
                    found[f"{info.full_name} ({form})"] += map(digest_of, results)
    return found


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    task, dtype, count, *names = sys.argv[1:]
    dtype = getattr(torch, dtype)
    infos = [
        info
        for info in op_db
        if dtype in info.supported_dtypes("cpu") and info.name in (names or [info.name])
    ]
    print(json.dumps({"compare": compare, "digest": digest}[task](infos, dtype, int(count))))
