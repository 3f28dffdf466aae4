"""samebits.testing.assert_same."""

import json
from pathlib import Path

import numpy as np
import pytest
import samebits as sb
from samebits.testing import GoldenWritten, assert_same

X = np.array([[0, 1.5, np.nan], [3, 4, 5]], "f4")
STORED = Path(__file__).parent / "stored"


@pytest.fixture
def golden(tmp_path, monkeypatch):
    monkeypatch.delenv("SAMEBITS_GOLDEN", raising=False)
    with pytest.warns(GoldenWritten):
        assert_same(X, tmp_path / "new" / "golden")
    return tmp_path / "new" / "golden"


def rewrite(path, **changes):
    with np.load(path) as archive:
        bits, about = archive["bits"], json.loads(str(archive["about"]))
    with path.open("wb") as file:
        np.savez(file, bits=bits, about=json.dumps(about | changes))


@pytest.mark.filterwarnings("error")
def test_equal_bits_pass_in_any_layout(golden):
    assert_same(np.asfortranarray(X), golden)


@pytest.mark.parametrize(("version", "arithmetic"), [(1, "ieee"), (2, "hopper")])
def test_a_stored_file_opens(monkeypatch, version, arithmetic):
    monkeypatch.setenv("SAMEBITS_GOLDEN", "require")
    path = STORED / f"golden-{version}.npz"
    assert_same(sb.cast(X, dtype="bf16"), path)
    changed = pytest.raises(AssertionError, match=f"at assert_same {arithmetic} -> ampere")
    with sb.settings(arithmetic="ampere"), changed:
        assert_same(sb.cast(X + 1, dtype="bf16"), path)


def test_a_changed_arithmetic_is_named(golden):
    other = golden.with_name("hopper")
    with sb.settings(arithmetic="hopper"), pytest.warns(GoldenWritten):
        assert_same(X, other)
    with pytest.raises(AssertionError, match="written: arithmetic at assert_same hopper -> ieee\n"):
        assert_same(X + 1, other)


def test_a_tensor_from_an_earlier_block_is_not_said_to_be_ieees(golden, monkeypatch):
    monkeypatch.setattr(sb._settings, "arithmetics_so_far", set())
    with sb.settings(arithmetic="hopper"):
        y = sb.cast(X, dtype="f32")
    with pytest.warns(GoldenWritten):
        assert_same(y, other := golden.with_name("late"))
    sb._settings.arithmetics_so_far.clear()  # as in a later run
    told = "perhaps the arithmetic\nThe golden was computed under hopper or ieee, and .* under ieee"
    with pytest.raises(AssertionError, match=told):
        assert_same(X + 1, other)


def test_the_first_difference_and_changed_versions_are_named(golden):
    rewrite(golden, versions={"samebits": sb.__version__, "numpy": "1.0"})
    changed = X.copy()
    changed[0, 0], changed[1, 2] = -0.0, 6
    with pytest.raises(AssertionError) as raised:
        assert_same(changed, golden)
    assert "2 of 6 elements differ. The first is at [0, 0]: -0.0 (0x80000000)" in str(raised.value)
    assert f"written: numpy 1.0 -> {np.__version__}\n" in str(raised.value)


def test_a_shape_or_dtype_differs(golden):
    for other in (X.ravel(), X.view("i4")):
        with pytest.raises(AssertionError, match=r"the golden is f32\[2, 3\]"):
            assert_same(other, golden)


def test_policies(golden, monkeypatch):
    monkeypatch.setenv("SAMEBITS_GOLDEN", "update")
    with pytest.warns(GoldenWritten):
        assert_same(X + 1, golden)
    monkeypatch.setenv("SAMEBITS_GOLDEN", "require")
    assert_same(X + 1, golden)
    with pytest.raises(AssertionError, match="does not exist"):
        assert_same(X, golden.with_name("other"))
    monkeypatch.setenv("SAMEBITS_GOLDEN", "yes")
    with pytest.raises(ValueError, match="require or update"):
        assert_same(X, golden)


def test_a_file_that_cannot_be_read_is_left_alone(golden, monkeypatch):
    monkeypatch.setenv("SAMEBITS_GOLDEN", "update")
    rewrite(golden, format=3)
    with pytest.raises(ValueError, match="newer samebits"):
        assert_same(X, golden)
    golden.write_text("notes")
    with pytest.raises(ValueError, match="not a golden file"):
        assert_same(X, golden)
    assert golden.read_text() == "notes"


def test_an_update_keeps_links_permissions_and_other_arrays(golden, monkeypatch):
    with np.load(golden) as archive, golden.with_name("kept.npz").open("wb") as file:
        np.savez(file, **archive, inputs=X[1])
    target, link = golden.with_name("kept.npz"), golden.with_name("link.npz")
    target.chmod(0o640)
    link.symlink_to(target.name)
    monkeypatch.setenv("SAMEBITS_GOLDEN", "update")
    with pytest.warns(GoldenWritten):
        assert_same(X + 1, link)
    assert link.is_symlink() and target.stat().st_mode & 0o777 == 0o640
    with np.load(target) as archive:
        assert archive["inputs"].tolist() == [3, 4, 5] and archive["bits"].view("f4")[1, 0] == 4


@pytest.mark.filterwarnings("ignore::samebits.testing.GoldenWritten")
@pytest.mark.parametrize("first", [X, X + 1], ids=["matched", "rewritten"])
def test_an_update_refuses_two_tensors_for_one_file(golden, monkeypatch, first):
    monkeypatch.setenv("SAMEBITS_GOLDEN", "update")
    assert_same(first, golden)
    with pytest.raises(AssertionError, match="two tensors in one run"):
        assert_same(X + 2, golden.parent / ".." / "new" / golden.name)
    assert_same(first, golden)
    golden.unlink()
    assert_same(X + 2, golden)
