"""Two real weight matrices of GPT-2, against NumPy and the safetensors and xxhash packages."""

import itertools
import os

import numpy as np
import pytest
from tensors import assert_within

pytestmark = pytest.mark.skipif(
    os.environ.get("SAMEBITS_FULL") != "1",
    reason="downloads GPT-2 (548 MB): set SAMEBITS_FULL=1, with huggingface_hub, safetensors "
    "and xxhash installed",
)

NAMES = ["h.0.mlp.c_fc.weight", "h.0.mlp.c_proj.weight"]


def test_gpt2_weights(cli):
    import huggingface_hub
    import safetensors.numpy
    import xxhash

    cli.needs("einsum")
    model = huggingface_hub.hf_hub_download("openai-community/gpt2", "model.safetensors")
    command = ["einsum", "ik,kj->ij", *(f"{model}:{name}" for name in NAMES)]
    digest = cli.json(*command, "-o", "product.safetensors")["digest"]

    product = safetensors.numpy.load_file(cli.directory / "product.safetensors")["output"]
    assert (product.dtype, product.shape) == (np.float32, (768, 768))
    assert digest == xxhash.xxh3_128_hexdigest(product.tobytes())

    with safetensors.safe_open(model, "np") as weights:
        a, b = (weights.get_tensor(name).astype(np.float64) for name in NAMES)
    exact = a @ b
    # K = 3072 is a leaf of 64 under six levels of the tree: 70 roundings at worst.
    assert_within(product, exact, np.abs(a) @ np.abs(b), 70)
    assert np.linalg.norm(product - exact) < 3 * np.finfo(np.float32).eps * np.linalg.norm(exact)

    for level, threads, isa in itertools.product(range(4), (1, 2, 7), cli.instruction_sets()):
        result = cli.json(*command, "--level", level, "--threads", threads, "--isa", isa)
        assert (result["level"], result["threads"], result["isa"]) == (level, threads, isa)
        assert result["digest"] == digest
