"""A worker takes one queue's runs from the table, one at a time."""

import contextlib
import hashlib
import logging
import os
import platform
import signal
import socket
import sys
import time
import uuid
from functools import cache
from importlib.metadata import version
from pathlib import Path
from queue import Empty, SimpleQueue

import psutil
from django.db import DatabaseError, connection
from django.db.models.functions import Now

import engine
from engine.errors import InputError
from oscweb.runs import broker, fork_server, lifecycle
from oscweb.runs.attempt import attempt
from oscweb.runs.models import LEASE, Worker

LIBRARIES = ["oscweb", "numpy", "scipy", "torch", "torch-geometric", "scikit-learn", "pywavelets", "tslearn", "andes"]
# How often the table is read, where no broker can wake the worker and where one can.
POLL_S = {"quick": 0.1, "training": 0.25}
POLL_WITH_BROKER_S = 1.0
TRAINING_NICENESS = 10
logger = logging.getLogger(__name__)


@cache
def versions() -> dict[str, str]:
    sources = sorted(Path(engine.__file__).parent.rglob("*.py"))
    code = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]
    return {"engine source": code, "python": platform.python_version()} | {name: version(name) for name in LIBRARIES}


class Runner:
    def __init__(self, queue: str) -> None:
        memory_gb = psutil.virtual_memory().total / 2**30
        self.worker = Worker(
            name=f"{socket.gethostname()}-{uuid.uuid4().hex[:6]}",
            queue=queue,
            cpu=f"CPU ({platform.machine()}, {os.cpu_count()} cores, {memory_gb:.0f} GB)",
        )
        self._stopping = False
        # Unlike an Event, it may be used from a signal handler.
        self._wake_ups: SimpleQueue[None] = SimpleQueue()
        self._next_check_in = 0.0

    def wake(self) -> None:
        self._wake_ups.put(None)

    def stop(self) -> None:
        self._stopping = True
        self.wake()

    def drain(self) -> None:
        """Work until the queue is empty."""
        while self._keep_going() and (run := lifecycle.claim(self.worker, versions())):
            attempt(run, self._keep_going)

    def work_until_stopped(self) -> None:
        while not self._stopping:
            pause_s = POLL_S[self.worker.queue] if broker.is_embedded() else POLL_WITH_BROKER_S
            try:
                self.drain()
            except Exception as error:
                logger.error("The worker will try again: %s", error, exc_info=not isinstance(error, DatabaseError))
                connection.close()
                pause_s = POLL_WITH_BROKER_S
            # Messages can be lost, so the table is read without one as well.
            with contextlib.suppress(Empty):
                self._wake_ups.get(timeout=pause_s)

    def check_in(self) -> None:
        self.worker.seen_at = Now()
        self.worker.save()

    def sign_off(self) -> None:
        Worker.objects.filter(name=self.worker.name).delete()

    def _keep_going(self) -> bool:
        if time.monotonic() >= self._next_check_in:
            self._next_check_in = time.monotonic() + LEASE.total_seconds() / 5
            self.check_in()
            Worker.objects.filter(seen_at__lt=Now() - 100 * LEASE).delete()
            lifecycle.recover()
        return not self._stopping


def drain(queue: str) -> None:
    """Run all that waits in a queue, in this thread and with no broker."""
    fork_server.start("quick")
    runner = Runner(queue)
    runner.drain()
    runner.sign_off()


def check_health() -> None:
    if not Worker.objects.alive().filter(name__startswith=f"{socket.gethostname()}-").exists():
        raise InputError("no worker on this host has reported lately")


def serve(queue: str) -> None:
    """Work until SIGTERM or SIGINT. A run that is under way then goes back to its queue."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    if queue == "training":
        # Its jobs inherit this, so that pages and uploads come first.
        os.nice(TRAINING_NICENESS)
    runner = Runner(queue)
    try:
        # The fork server's imports take seconds, and meanwhile the worker should show as present.
        with contextlib.suppress(DatabaseError):
            runner.check_in()
        fork_server.start(queue)
        if queue == "training":
            runner.worker.gpu = fork_server.find_gpu()
        for stop in (signal.SIGTERM, signal.SIGINT):
            signal.signal(stop, lambda *_: runner.stop())
        broker.listen(queue, runner.worker.name, runner.wake)
        runner.work_until_stopped()
    finally:
        fork_server.stop()
        with contextlib.suppress(DatabaseError):
            runner.sign_off()
