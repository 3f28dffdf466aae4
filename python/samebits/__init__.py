"""Tensor operators that give the same bits on any thread count, batch size and CPU.

Each operator is a function of NumPy arrays or DLPack tensors. `samebits.torch` is the PyTorch mode,
and `samebits.dist` has sharded tensors.
"""

import importlib
from typing import TYPE_CHECKING

from . import _library, _plugins
from ._llm import LLM as LLM
from ._llm import Generation as Generation
from ._llm import RequestError as RequestError
from ._llm import Score as Score
from ._operators import *  # noqa: F403
from ._plans import CacheInfo as CacheInfo
from ._plans import Plan as Plan
from ._plans import PlanInfo as PlanInfo
from ._plans import cache_info as cache_info
from ._plugins import load_operators as load_operators
from ._recording import Profile as Profile
from ._recording import diff as diff
from ._recording import dump as dump
from ._recording import named as named
from ._recording import profile as profile
from ._settings import Settings as Settings
from ._settings import configure as configure
from ._settings import current_settings as current_settings
from ._settings import devices as devices
from ._settings import instruction_sets as instruction_sets
from ._settings import settings as settings
from ._streams import Graph as Graph
from ._streams import Stream as Stream
from ._tensor import Tensor as Tensor
from ._tensor import digest as digest
from ._tensor import empty as empty
from ._tensor import to_device as to_device

__version__ = _library.VERSION
numerics_version = _library.NUMERICS_VERSION

if TYPE_CHECKING:
    from . import dist as dist
    from . import testing as testing
    from . import torch as torch
else:

    def __getattr__(name: str) -> object:
        if name not in ("dist", "testing", "torch"):
            try:
                return globals().setdefault(name, _plugins.function_of(name))
            except (ValueError, TypeError) as error:
                raise AttributeError(f"module 'samebits' has no {name!r}: {error}") from None
        return importlib.import_module(f".{name}", __name__)
