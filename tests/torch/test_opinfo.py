"""PyTorch's own samples for its operators: plain, in place, with out=, and differentiated."""

import json
import sys
from pathlib import Path

import pytest
import refusals
from conftest import OTHER_MACHINES, execute, needs_full
from samebits._mode import overrides, registry

SWEEP = [sys.executable, Path(__file__).with_name("opinfo_sweep.py")]
ALL = 1000  # samples of an operator

# Where the mode's result is not stock PyTorch's, to within the tolerance.
RESIZES_ITS_INPUT = {"addbmm"}
TIES = {"argsort", "msort", "sort", "topk"}
HAVE_WEIGHTS_IN_F32 = {"nn.functional.hardsigmoid", "nn.functional.interpolate.inter-area"}
IN_16_BITS = TIES | {"nn.functional.scaled_dot_product_attention"}  # its gradient, by a rounding
IN_16_BITS |= {"matrix_exp"}  # stock gives NaN
# Single precision does not resolve these samples. In complex128 they agree.
ILL_CONDITIONED = {"linalg.householder_product", "pca_lowrank", "svd_lowrank"}
# Stock rounds the sampled positions to 16 bits, and the mode keeps them in f32.
IN_16_BITS |= {"nn.functional.grid_sample", "grid_sampler_2d", "grid_sampler_3d"}
# Stock has a rational fit here. test_distributions.py holds ours to mpmath.
APPROXIMATED = {"_dirichlet_grad"}
KNOWN = {
    "float32": RESIZES_ITS_INPUT | APPROXIMATED,
    "float64": RESIZES_ITS_INPUT | HAVE_WEIGHTS_IN_F32,
    "bfloat16": RESIZES_ITS_INPUT | IN_16_BITS,
    "float16": RESIZES_ITS_INPUT | IN_16_BITS,
    "int64": RESIZES_ITS_INPUT | TIES,
    "complex64": RESIZES_ITS_INPUT | ILL_CONDITIONED,
}


def sweep(task, dtype, samples=ALL, **variables):
    return json.loads(execute(*SWEEP, task, dtype, samples, **variables).stdout)


def unknown_faults(found, dtype):
    return {k: v for k, v in found["faults"].items() if k.split()[0] not in KNOWN[dtype]}


def test_the_first_samples_agree_with_pytorch():
    found = sweep("compare", "float32", samples=2)
    assert found["cases"] > 1000 and not unknown_faults(found, "float32")
    page = refusals.PAGE.read_text()
    assert all(f"`{name}` |" in page for names in refusals.refused(found) for name in names)
    assert refusals.without_kernels() in page


@needs_full
def test_every_replacement_runs_our_kernels_and_agrees_with_pytorch():
    found = sweep("compare", "float32")
    print(found["cases"], "cases;", len(overrides.replaced()), "replaced overloads")
    assert found["cases"] > 20_000 and not unknown_faults(found, "float32")
    assert not found["unreached"]
    assert all(ran >= 0.95 * count for ran, count in refusals.coverage(found))
    assert refusals.page(found) == refusals.PAGE.read_text(), "refusals.py writes the page anew"
    assert {name.removeprefix("aten::") for name in found["idle"]} <= registry.WRAPPERS.keys()


@needs_full
@pytest.mark.parametrize("dtype", [*KNOWN][1:])
def test_other_dtypes_agree_with_pytorch(dtype):
    found = sweep("compare", dtype)
    assert found["cases"] > 5000 and not unknown_faults(found, dtype)


@needs_full
@pytest.mark.parametrize("dtype", KNOWN)
def test_all_that_the_mode_runs_has_the_same_bits_on_other_kernels(dtype):
    """This holds the operators that pass through to account, too."""
    here = sweep("digest", dtype)
    assert len(here) > 500
    for machine in OTHER_MACHINES:
        there = sweep("digest", dtype, **machine)
        assert not [name for name in here | there if here.get(name) != there.get(name)], machine
