"""Complex operands, against NumPy and against the definition."""

import numpy as np
import pytest
import samebits as sb
import samebits.testing
from tensors import random


def draw(shape, dtype, seed):
    return (random(shape, seed=seed) + 1j * random(shape, seed=seed + 50)).astype(dtype)


@pytest.fixture(params=["c8", "c16"])
def operands(request):
    return [draw(shape, request.param, i) for i, shape in enumerate([(9, 200), (200, 7), (9, 7)])]


def test_results_are_numpys(operands):
    a, b, c = operands
    mixed = sb.contract("mk,kn", a, b, c, alpha=2, alpha_imag=-1, beta=0, beta_imag=3, conj=[0, 2])
    for ours, theirs in [
        (mixed, (2 - 1j) * (a.conj() @ b) + 3j * c.conj()),
        (sb.einsum("mk,kn,pn->p", a, b.real, c), np.einsum("mk,kn,pn->p", a, b.real, c)),
        (sb.mul(a, 2 - 3j), a * (2 - 3j)),
        (sb.div(a, a[::-1]), a / a[::-1]),
        (sb.sub(0.5, a), 0.5 - a),
        (sb.abs(a), abs(a)),
        (sb.mean(a, axis=0), a.mean(0)),
        (sb.permute(a), a.T),
        (sb.where(a.real > 0, a, sb.conj(a)), np.where(a.real > 0, a, a.conj())),
    ]:
        assert ours.dtype == theirs.dtype
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4)


def test_a_product_is_four_real_ones(operands):
    a, b, _ = operands
    product = sb.matmul(a, b)
    assert (product.real == sb.matmul(a.real, b.real) - sb.matmul(a.imag, b.imag)).all()
    assert (product.imag == sb.matmul(a.real, b.imag) + sb.matmul(a.imag, b.real)).all()


def test_in_place_and_with_strides_of_half_an_element(operands):
    a, b, c = operands
    expected = sb.contract("mk,kn", a, b, c)
    assert sb.digest(sb.contract("mk,kn", a, b, c, out=c)) == sb.digest(expected)
    records = np.zeros(len(a), [("z", a.dtype), ("x", a.real.dtype)])
    records["z"] = a[:, 0]
    assert sb.sum(records["z"]) == sb.sum(a[:, 0])


def test_what_has_no_complex_form_is_refused(operands):
    a = operands[0]
    with pytest.raises((TypeError, ValueError), match=r"dtype c\d+ is not supported"):
        sb.softmax(a.real, dtype=a.dtype)
    with pytest.raises(ValueError, match="the output must be complex"):
        sb.contract("mk,nk", a.real, a.real, alpha_imag=1)


def test_files_dumps_and_goldens(operands, command, tmp_path):
    a = operands[0]
    np.save(tmp_path / "a.npy", a.astype(a.dtype.newbyteorder(">")))
    command("op", "conj", "a.npy", "-o", "b.npy")
    assert (np.load(tmp_path / "b.npy") == a.conj()).all()
    command("op", "cast", "a.npy", "-o", "a.safetensors", code=int(a.itemsize == 16))

    changed = a.copy()
    changed[2, 3] = a[2, 3].real + 8j
    for name, x in (("one", a), ("other", changed)):
        with sb.dump(tmp_path / name, tensors="all"):
            sb.sum(x.T)
    assert "[3,2]" in (told := command("diff", "one", "other", code=1).stdout) and "+8j" in told

    with pytest.warns(samebits.testing.GoldenWritten):
        samebits.testing.assert_same(a, tmp_path / "golden.npz")
    with pytest.raises(AssertionError, match=r"first is at \[2, 3\]"):
        samebits.testing.assert_same(changed, tmp_path / "golden.npz")


def test_an_overflow_names_its_element():
    x = np.array([1, 1, 3e38j], "c8")
    with sb.settings(overflow=True), pytest.raises(ArithmeticError, match=r"infinity .* at \[2\]"):
        sb.add(x, x)


@pytest.mark.parametrize("scale", [1j, np.complex64(1j)])
def test_a_complex_scale_never_loses_a_part(scale):
    x = np.ones(2, "c8")
    for call in (sb.neg, sb.Plan("neg", x)):
        with pytest.raises(ValueError, match="alpha_imag"):
            call(x, alpha=scale)
