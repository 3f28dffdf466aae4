"""The neural-network operators from the command line, beside plain NumPy in float64."""

import numpy as np
from tensors import assert_same, random


def test_attention_with_grouped_heads(cli):
    q, k, v = random((4, 70, 80)), random((2, 150, 80), seed=1), random((2, 150, 24), seed=2)
    scores = q.astype(np.float64) @ k.repeat(2, 0).transpose(0, 2, 1) / np.sqrt(80)
    weights = np.exp(scores) * np.tri(70, 150, 80)
    expected = weights / weights.sum(-1, keepdims=True) @ v.repeat(2, 0)
    np.testing.assert_allclose(cli.op("attention", q, k, v, causal=1), expected, atol=2e-6)


def test_a_fused_operator_equals_its_steps(cli):
    x = 5 * random((3, 700))
    e = cli.op("exp", cli.op("sub", x, cli.op("max", x, axis=1, keepdims=1)))
    steps = cli.op("mul", e, cli.op("rcp", cli.op("sum", e, axis=1, keepdims=1)))
    assert_same(cli.op("softmax", x), steps)


def test_two_outputs_take_two_files(cli):
    words = ["op", "topk", *cli.save(np.float32([3, 9, 5])), "k=2"]
    result = cli.json(*words, "-o", "values.npy", "-o", "indices.npy")
    assert_same(np.load(cli.directory / "values.npy"), np.float32([9, 5]))
    assert_same(np.load(cli.directory / "indices.npy"), np.int64([1, 2]))
    assert [each["dtype"] for each in result["outputs"]] == ["f32", "i64"]
    assert len(cli.succeeds(*words).splitlines()) == 2
    assert "has 2 outputs" in cli.fails(*words, "-o", "only.npy", code=2)
    assert "given twice" in cli.fails(*words, "-o", "x.npy", "-o", "x.npy", code=2)


def test_an_operator_with_no_inputs(cli):
    values = cli.op("uniform", shape="50,40", seed=3, dtype="f16")
    assert values.shape == (50, 40) and 0 <= values.min() < 0.01 and 0.99 < values.max() < 1


def test_an_index_out_of_range_leaves_no_file(cli):
    files = cli.save(np.int64([[0, 7]]), random((7, 2)))
    message = cli.fails("op", "embedding", *files, "-o", "out.npy")
    assert "indices[0,1] is 7, which is not from 0 to 6" in message
