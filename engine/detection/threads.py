"""Spreads blocks of work over the cores, with the numerical libraries kept to one thread in each.

Their own thread pools spin while they wait, which makes small arrays tens of times slower on a busy machine.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import TypeVar

import torch
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

CORES = torch.get_num_threads()

_blas = ThreadpoolController().select(user_api="blas")
_blas_limit = ExitStack()
_lock = threading.Lock()
_working: set[int] = set()


@contextmanager
def _on_one_thread() -> Iterator[None]:
    # Torch's setting is the calling thread's. That of BLAS is the process's, so the last to leave restores it.
    before = torch.get_num_threads()
    with _lock:
        if not _working:
            _blas_limit.enter_context(_blas.limit(limits=1))
        _working.add(threading.get_ident())
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)
        with _lock:
            _working.remove(threading.get_ident())
            if not _working:
                _blas_limit.close()


def map_on_threads(work: Callable[[Item], Outcome], items: Sequence[Item]) -> list[Outcome]:
    if threading.get_ident() in _working:
        return [work(item) for item in items]
    with _on_one_thread():
        if min(CORES, len(items)) < 2:
            return [work(item) for item in items]
        with ThreadPoolExecutor(CORES) as pool:
            return list(pool.map(_on_one_thread()(work), items))
