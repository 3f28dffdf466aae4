"""Reading the text files of a model's folder."""

import json
from pathlib import Path
from typing import Any


def read_text(path: Path) -> str:
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8; save it as that") from None
    if text.startswith("version https://git-lfs."):
        raise ValueError(
            f"{path} is a Git LFS pointer, not the file itself; "
            "run 'git lfs pull' in its folder, or fetch the model with 'hf download'"
        )
    return text


def is_present(path: Path) -> bool:
    """A broken link counts, so that reading it fails."""
    return path.exists() or path.is_symlink()


def read_json(path: Path) -> dict[str, Any]:
    """An absent file gives an empty dict."""
    try:
        found = json.loads(read_text(path)) if is_present(path) else {}
    except json.JSONDecodeError as error:
        raise ValueError(f"{path}: {error}") from None
    if not isinstance(found, dict):
        raise ValueError(f"{path} does not hold a JSON object")
    return found
