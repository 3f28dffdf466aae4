"""Regression tests that compare bits."""

import errno
import json
import os
import platform
import shutil
import sys
import tempfile
import warnings
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

from . import _library, _settings, _tensor

__all__ = ["GoldenWritten", "assert_same"]

_FORMAT = 2
# A tensor does not say what computed it, so only this is known.
_ARITHMETIC = "arithmetic at assert_same"
_PACKAGES = ("numpy", "torch", "transformers", "sentence_transformers", "tokenizers")
# The digest that this process has vouched for in each file, under SAMEBITS_GOLDEN=update.
_accepted: dict[str, str] = {}


class GoldenWritten(UserWarning):
    """Nothing was compared, because the golden file was written instead."""


def _versions() -> dict[str, str]:
    settings = _settings.current_settings()
    found = {
        "samebits": _library.VERSION,
        "numerics": str(_library.NUMERICS_VERSION),
        "level": str(settings.level),
        _ARITHMETIC: settings.arithmetic,
        "python": platform.python_version(),
    }
    if mode := sys.modules.get("samebits._mode.switch"):
        found["the PyTorch mode"] = "on" if mode.is_enabled() else "off"
    elif "torch" in sys.modules:
        found["the PyTorch mode"] = "off"
    return found | {
        name: str(sys.modules[name].__version__) for name in _PACKAGES if name in sys.modules
    }


def _possible_arithmetics() -> list[str]:
    """Those under which this process may have computed a tensor."""
    return sorted({_settings.arithmetic_in_force(), *_settings.arithmetics_so_far})


def _changes(earlier: dict[str, str], possible_then: list[str]) -> str:
    now, possible_now = _versions(), _possible_arithmetics()
    changes = [
        f"{name} {was} -> {now[name]}" for name, was in earlier.items() if now.get(name, was) != was
    ]
    if len(possible_then) == len(possible_now) == 1:
        return f"Changed since it was written: {', '.join(changes) or 'no version'}"
    return (
        f"Changed since it was written: {', '.join(changes) or 'perhaps the arithmetic'}\n"
        f"The golden was computed under {' or '.join(possible_then)}, "
        f"and this tensor under {' or '.join(possible_now)}."
    )


def _write(path: Path, bits: npt.NDArray[Any], dtype: str) -> None:
    """Writes whole or not at all, through any link. Permissions and other arrays are kept."""
    origin = {"versions": _versions(), "possible_arithmetics": _possible_arithmetics()}
    about = json.dumps({"format": _FORMAT, "dtype": dtype, **origin})
    target = Path(os.path.realpath(path))
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        made = Path(folder, "golden.npz")
        np.savez(made, bits=bits, about=about)
        if target.exists():
            with zipfile.ZipFile(target) as old, zipfile.ZipFile(made, "a") as new:
                for name in sorted({*old.namelist()} - {*new.namelist()}):
                    new.writestr(old.getinfo(name), old.read(name))
        with made.open("rb") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, made)
        made.replace(target)


def _read(path: Path) -> tuple[npt.NDArray[Any], str, dict[str, str], list[str]]:
    """The bits, the dtype, the versions and the possible arithmetics."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            about = json.loads(str(archive["about"]))
            if about["format"] in (1, _FORMAT):
                # Format 1 is from when there was one arithmetic.
                versions = dict(about["versions"])
                versions.setdefault(_ARITHMETIC, versions.pop("arithmetic", "ieee"))
                possible = about.get("possible_arithmetics", [versions[_ARITHMETIC]])
                return archive["bits"], about["dtype"], versions, possible
    except (zipfile.BadZipFile, KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is not a golden file of assert_same: {error}") from None
    raise ValueError(f"{path} has format {about['format']}; it needs a newer samebits")


def _spell(bits: npt.NDArray[Any], dtype: str) -> str:
    name = _tensor.LONG_DTYPES[_library.DTYPES.index(dtype)]
    value = _tensor.widen_bf16(bits) if dtype == "bf16" else bits.view(name)
    return f"{value[0]!s} (0x{bits.tobytes()[::-1].hex()})"


def _difference(bits: npt.NDArray[Any], dtype: str, golden: npt.NDArray[Any], was: str) -> str:
    if (dtype, bits.shape) != (was, golden.shape):
        return f"it is {dtype}{list(bits.shape)}, but the golden is {was}{list(golden.shape)}"
    differing = np.flatnonzero(bits != golden)
    if not differing.size:
        return ""
    first = differing[:1]
    index = [int(at) for at in np.unravel_index(first[0], bits.shape)]
    return (
        f"{differing.size} of {bits.size} elements differ. The first is at {index}: "
        f"{_spell(bits.ravel()[first], dtype)}, "
        f"but the golden is {_spell(golden.ravel()[first], dtype)}"
    )


def _identity(bits: npt.NDArray[Any], dtype: str) -> str:
    return f"{dtype}{bits.shape} {_tensor.digest(bits.reshape(-1).view(np.uint8))}"


def _accept(path: Path, policy: str, bits: npt.NDArray[Any], dtype: str) -> None:
    if policy == "update":
        _accepted[os.path.realpath(path)] = _identity(bits, dtype)


def assert_same(x: _tensor.Operand, golden_path: str | os.PathLike[str]) -> None:
    """Fails unless `x` has the dtype, shape and bits that `golden_path` holds.

    A missing file is written, with a warning. SAMEBITS_GOLDEN=require makes that a failure, and
    SAMEBITS_GOLDEN=update also rewrites each file that differs.
    """
    __tracebackhide__ = True
    path, policy = Path(golden_path), os.environ.get("SAMEBITS_GOLDEN", "")
    if policy not in ("", "require", "update"):
        raise ValueError(f"SAMEBITS_GOLDEN is {policy!r}, but must be require or update")
    operand = _tensor.inspected(x)
    bits, dtype = _tensor.bits_of(operand), _library.DTYPES[_tensor.layout_of(operand).dtype]
    if path.exists():
        golden, golden_dtype, earlier, possible = _read(path)
        if not (difference := _difference(bits, dtype, golden, golden_dtype)):
            _accept(path, policy, bits, dtype)
            return
        if policy == "update" and _accepted.get(os.path.realpath(path)) == _identity(
            golden, golden_dtype
        ):
            raise AssertionError(
                f"{path} is given two tensors in one run, and can hold only one: {difference}\n"
                "Give each its own file. If the second is the right one, remove the file first."
            )
        if policy != "update":
            raise AssertionError(
                f"the tensor is not the same as {path}: {difference}\n"
                f"{_changes(earlier, possible)}\n"
                "SAMEBITS_GOLDEN=update accepts the new bits."
            )
    elif policy == "require":
        raise AssertionError(f"{path} does not exist, and SAMEBITS_GOLDEN=require")
    _write(path, bits, dtype)
    _accept(path, policy, bits, dtype)
    warnings.warn(f"wrote {path}; later runs are compared with it", GoldenWritten, stacklevel=2)
