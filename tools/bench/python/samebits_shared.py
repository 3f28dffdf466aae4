"""What the plug-in and the peer sides both use."""

import importlib.util
import sys
from enum import IntEnum
from pathlib import Path
from types import ModuleType
from typing import Any

Json = dict[str, Any]


class Code(IntEnum):
    """sb_bench_code."""

    CONFIG = 1
    BACKEND = 2
    INCOMPATIBLE = 3
    SYSTEM = 4


class Failure(Exception):
    def __init__(self, code: Code, message: str) -> None:
        super().__init__(message)
        self.code = code


def import_file(name: str) -> ModuleType:
    """As for a script, the files beside it can be imported."""
    path = Path(name).resolve()
    module_name = f"samebits file {path}".replace(".", "_")
    if module_name not in sys.modules:
        spec = importlib.util.spec_from_file_location(module_name, path)
        if not (spec and spec.loader and path.is_file()):
            raise Failure(Code.CONFIG, f"there is no Python file {name}")
        sys.path.append(str(path.parent))
        sys.modules[module_name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[module_name])
        except Exception:
            del sys.modules[module_name]
            raise
    return sys.modules[module_name]
