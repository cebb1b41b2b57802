"""Keeps `oscweb up`'s workers alive for exactly as long as it is."""

import logging
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

STOP_TIMEOUT_S = 5
RESTART_PAUSE_S = 1

log = logging.getLogger(__name__)


def _start(queue: str) -> subprocess.Popen[bytes]:
    # Its own group, so that Ctrl-C reaches it once, through the closing of its standard input. Not its own session:
    # Linux weighs priorities only within one.
    command = [sys.executable, "-P", "-m", "oscweb.supervisor", "worker", "--queue", queue]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, process_group=0)


def _keep_running(queue: str, stopping: threading.Event) -> None:
    while not stopping.is_set():
        with _start(queue) as worker:
            while worker.poll() is None and not stopping.wait(0.5):
                pass
        if not stopping.is_set():
            log.warning("The %s worker ended with status %s; starting another.", queue, worker.returncode)
            stopping.wait(RESTART_PAUSE_S)


@contextmanager
def supervised_workers(queues: list[str]) -> Iterator[None]:
    stopping = threading.Event()
    keepers = [threading.Thread(target=_keep_running, args=(queue, stopping), daemon=True) for queue in queues]
    for keeper in keepers:
        keeper.start()
    try:
        yield
    finally:
        stopping.set()
        for keeper in keepers:
            keeper.join()


def _end_with_supervisor() -> None:
    """Standard input closes when the supervisor ends, even by `kill -9`."""
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)
    threading.Event().wait(STOP_TIMEOUT_S)
    os.kill(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    from oscweb.cli import main

    threading.Thread(target=_end_with_supervisor, daemon=True).start()
    sys.exit(main())
