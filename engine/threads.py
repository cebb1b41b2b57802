"""Spreads blocks of array work over the cores, with BLAS kept to one thread in each.

Its own thread pool spins while it waits, which makes small arrays tens of times slower on a busy machine.
"""

import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import TypeVar

import numpy as np  # noqa: F401 (loads the BLAS that is controlled here)
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


@cache
def _blas(with_scipy: bool) -> ThreadpoolController:
    """SciPy brings a BLAS of its own, so the libraries are looked up again once it is there."""
    return ThreadpoolController().select(user_api="blas")


# BLAS's count heeds both the cores that the process may use and OMP_NUM_THREADS.
CORES: int = max((library["num_threads"] for library in _blas(False).info()), default=1)

_limits = ExitStack()
_limited: list[ThreadpoolController] = []
_lock = threading.Lock()
_mapping = threading.local()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    # The setting is the process's, so the last to leave restores it.
    blas = _blas("scipy.linalg" in sys.modules)
    with _lock:
        if blas not in _limited:
            _limits.enter_context(blas.limit(limits=1))
        _limited.append(blas)
    try:
        yield
    finally:
        with _lock:
            _limited.remove(blas)
            if not _limited:
                _limits.close()


@contextmanager
def on_this_thread() -> Iterator[None]:
    """For work beside other processes that have the other cores."""
    was_busy, _mapping.busy = getattr(_mapping, "busy", False), True
    try:
        with one_blas_thread():
            yield
    finally:
        _mapping.busy = was_busy


def map_on_threads(work: Callable[[Item], Outcome], items: Sequence[Item]) -> list[Outcome]:
    """The outcomes, in the items' order. Called from one of its own threads, it stays on that thread."""
    with one_blas_thread():
        if min(CORES, len(items)) < 2 or getattr(_mapping, "busy", False):
            return [work(item) for item in items]
        with ThreadPoolExecutor(CORES, initializer=lambda: setattr(_mapping, "busy", True)) as pool:
            return list(pool.map(work, items))
