"""The samebits command, which is a native program in the package."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

from . import _native

_BUILT = Path(_native.__file__).absolute().parent
# The second is its place in a build folder.
BINARY = _BUILT / "bin/samebits" if (_BUILT / "bin").is_dir() else _BUILT.parents[1] / "samebits"


def main() -> NoReturn:
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    # An editable install keeps the modules in the source, apart from what was compiled.
    package = {
        "SAMEBITS_PYTHON_PACKAGE": str(Path(__file__).absolute().parent),
        "SAMEBITS_PYTHON_BUILT": str(_BUILT),
    }
    variables = {"SAMEBITS_PYTHON": sys.executable, **os.environ, **package}
    os.execve(BINARY, [str(BINARY), *sys.argv[1:]], variables)
