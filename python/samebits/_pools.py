"""Starts each worker of a process pool from the state of the thread that made the pool.

A pool starts some workers later, from a thread of its own or from whichever submits a job. Only its
initializer reaches them all.
"""

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any

from ._startup._samebits_startup import after_import

# It runs as a pool is made, and returns what each worker calls first, which must pickle.
Capture = Callable[[], Callable[[], None]]
_POOLS = {"multiprocessing.pool": "Pool", "concurrent.futures.process": "ProcessPoolExecutor"}


def _start_worker(resume: Callable[[], None], initializer: Any, *args: Any) -> None:
    resume()
    if initializer is not None:
        initializer(*args)


def _wrap_constructor(module: str, capture: Capture) -> None:
    pool_class = getattr(sys.modules[module], _POOLS[module])
    of_threads = getattr(sys.modules[module], "ThreadPool", ())
    stock = pool_class.__init__

    @functools.wraps(stock)
    def construct(pool: Any, *args: Any, **kwargs: Any) -> None:
        given = inspect.signature(stock).bind(pool, *args, **kwargs)
        own = given.arguments.get("initializer")
        # The pool itself rejects an initializer that cannot be called.
        if not isinstance(pool, of_threads) and (own is None or callable(own)):
            given.arguments["initializer"] = functools.partial(_start_worker, capture(), own)
            if own is None:
                given.arguments["initargs"] = ()
        stock(*given.args, **given.kwargs)

    pool_class.__init__ = construct


@functools.cache
def pass_on(capture: Capture) -> None:
    """For every pool that is made from now on."""
    for module in _POOLS:
        after_import(module, functools.partial(_wrap_constructor, module, capture))
