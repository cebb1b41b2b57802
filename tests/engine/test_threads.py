import threading

import pytest
import scipy.linalg  # noqa: F401 (its BLAS is a second one)
from threadpoolctl import threadpool_info, threadpool_limits

from engine import threads
from engine.threads import map_on_threads, on_this_thread, one_blas_thread


def blas_threads():
    """Of those that can have more than one, which the BLAS in ANDES's solver cannot."""
    return {library["num_threads"] for library in threadpool_info() if library.get("threading_layer") == "pthreads"}


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(threads, "CORES", 2)
    with threadpool_limits(2, "blas"):
        yield


def test_work_beside_other_processes_starts_no_threads():
    with on_this_thread():
        assert set(map_on_threads(lambda _: threading.get_ident(), range(4))) == {threading.get_ident()}
    assert threading.get_ident() not in map_on_threads(lambda _: threading.get_ident(), range(4))


def test_every_blas_has_one_thread_until_the_last_user_leaves():
    with one_blas_thread():
        assert map_on_threads(lambda _: blas_threads(), range(3)) == 3 * [{1}]
        assert blas_threads() == {1}
    assert blas_threads() == {2}


def test_a_failure_reaches_the_caller_and_restores_blas():
    with pytest.raises(ZeroDivisionError):
        map_on_threads(lambda number: 1 / number, [1, 0, 2])
    assert blas_threads() == {2}


def test_items_run_side_by_side_and_inner_maps_start_no_threads():
    both = threading.Barrier(2, timeout=30)

    def work(item):
        both.wait()
        return item, set(map_on_threads(lambda _: threading.get_ident(), range(4))) == {threading.get_ident()}

    assert map_on_threads(work, "ab") == [("a", True), ("b", True)]
