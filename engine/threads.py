"""Spreads blocks of array work over the cores, with BLAS kept to one thread in each.

Its own thread pool spins while it waits, which makes small arrays tens of times slower on a busy machine.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import TypeVar

import numpy as np  # noqa: F401 (loads the BLAS that is controlled here)
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_blas = ThreadpoolController().select(user_api="blas")
# BLAS's count heeds both the cores that the process may use and OMP_NUM_THREADS.
CORES: int = max((library["num_threads"] for library in _blas.info()), default=1)

_blas_limit = ExitStack()
_lock = threading.Lock()
_working: set[int] = set()


@contextmanager
def _on_one_thread() -> Iterator[None]:
    # The setting is the process's, so the last to leave restores it.
    with _lock:
        if not _working:
            _blas_limit.enter_context(_blas.limit(limits=1))
        _working.add(threading.get_ident())
    try:
        yield
    finally:
        with _lock:
            _working.remove(threading.get_ident())
            if not _working:
                _blas_limit.close()


def map_on_threads(work: Callable[[Item], Outcome], items: Sequence[Item]) -> list[Outcome]:
    """The outcomes, in the items' order. Called from within `work`, it stays on that thread."""
    if threading.get_ident() in _working:
        return [work(item) for item in items]
    with _on_one_thread():
        if min(CORES, len(items)) < 2:
            return [work(item) for item in items]
        with ThreadPoolExecutor(CORES) as pool:
            return list(pool.map(_on_one_thread()(work), items))
