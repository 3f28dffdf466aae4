"""`samebits run` puts this folder on PYTHONPATH, so that any Python loads it as it starts."""

import importlib.machinery
import importlib.util
import os
import sys

importlib.import_module("_samebits_startup").start()

# The system's or the user's own module of this name still has its turn.
_others = [
    folder
    for folder in sys.path
    if not os.path.exists(f"{folder}/_samebits_startup.py")
    or os.path.basename(folder) != "_startup"
]
_spec = importlib.machinery.PathFinder.find_spec("sitecustomize", _others)
if _spec and _spec.loader:
    sys.modules["sitecustomize"] = importlib.util.module_from_spec(_spec)
    _spec.loader.exec_module(sys.modules["sitecustomize"])
