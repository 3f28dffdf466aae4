"""Usage: mpirun python programs MODULE.FUNCTION [ARGUMENT...]"""

import importlib
import sys

module, function = sys.argv[1].split(".")
getattr(importlib.import_module(module), function)(*sys.argv[2:])
sys.stdout.write("finished\n")
