"""A worker's hold on the process that its jobs run in.

A quick job takes less time than a new process takes to warm up, so its process is kept for the next one.
"""

import atexit
import contextlib

import psutil

from oscweb.runs import child
from oscweb.runs.fork_server import processes
from oscweb.runs.models import LEASE

# A process that holds more after its job is ended, which gives the memory back.
MOST_KEPT_BYTES = 2**30


class JobProcess:
    def __init__(self) -> None:
        self.connection, childs_connection = processes.Pipe()
        childs_pulse, self._pulse = processes.Pipe(duplex=False)
        self.process = processes.Process(
            target=child.serve, args=(childs_connection, childs_pulse, LEASE.total_seconds())
        )
        with childs_connection, childs_pulse:
            self.process.start()

    def pulse(self, state: bytes = child.WORKING) -> None:
        with contextlib.suppress(BrokenPipeError):
            self._pulse.send_bytes(state)

    def is_worth_keeping(self) -> bool:
        with contextlib.suppress(psutil.NoSuchProcess):
            return self.process.is_alive() and psutil.Process(self.process.pid).memory_info().rss < MOST_KEPT_BYTES
        return False

    def end(self) -> None:
        """Closing the pulse has its guard end whatever the jobs started."""
        with self.connection, self._pulse:
            self.process.kill()
            self.process.join()
            self.process.close()


_kept: dict[str, JobProcess] = {}


def take(queue: str) -> JobProcess:
    """The queue's kept process, or a new one. The caller must `keep` it or end it."""
    if kept := _kept.pop(queue, None):
        if kept.is_worth_keeping():
            return kept
        kept.end()
    return JobProcess()


def keep(queue: str, job_process: JobProcess) -> None:
    """After a job that succeeded. A training's process is never kept, since it may hold a GPU."""
    if queue == "quick" and job_process.is_worth_keeping():
        job_process.pulse(child.RESTING)
        _kept[queue] = job_process
    else:
        job_process.end()


@atexit.register
def end_kept() -> None:
    """Python would otherwise wait for them as it exits."""
    while _kept:
        _kept.popitem()[1].end()
