"""A Celery worker that takes one queue's runs from the table, one at a time."""

import contextlib
import hashlib
import logging
import os
import platform
import signal
import socket
import sys
import threading
import time
import uuid
import warnings
from functools import cache
from importlib.metadata import version
from pathlib import Path

import psutil
from celery.exceptions import SecurityWarning
from celery.signals import worker_shutting_down
from django.db import DatabaseError, connection
from django.db.models.functions import Now

import engine
from engine.errors import InputError
from oscweb.runs import broker, lifecycle
from oscweb.runs.attempt import attempt, find_gpu
from oscweb.runs.models import LEASE, Worker

LIBRARIES = ["oscweb", "numpy", "scipy", "torch", "torch-geometric", "scikit-learn", "pywavelets", "tslearn", "andes"]
POLL_S, POLL_WITH_BROKER_S = 0.25, 1.0
logger = logging.getLogger(__name__)


@cache
def versions() -> dict[str, str]:
    sources = sorted(Path(engine.__file__).parent.rglob("*.py"))
    code = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]
    return {"engine source": code, "python": platform.python_version()} | {name: version(name) for name in LIBRARIES}


class Runner:
    def __init__(self, queue: str, gpu: str = "") -> None:
        memory_gb = psutil.virtual_memory().total / 2**30
        self.worker = Worker(
            name=f"{socket.gethostname()}-{uuid.uuid4().hex[:6]}",
            queue=queue,
            cpu=f"CPU ({platform.machine()}, {os.cpu_count()} cores, {memory_gb:.0f} GB)",
            gpu=gpu,
        )
        self.stopping = threading.Event()
        self._busy = threading.Lock()
        self._next_check_in = 0.0

    def drain(self) -> None:
        """Work until the queue is empty."""
        while self._keep_going() and (run := lifecycle.claim(self.worker, versions())):
            attempt(run, self._keep_going)

    def drain_alone(self) -> None:
        """As `drain`, for the two threads that call it: Celery's and the poller. Nothing may end either."""
        with self._busy:
            try:
                self.drain()
            except Exception as error:
                logger.error("The worker will try again: %s", error, exc_info=not isinstance(error, DatabaseError))
                connection.close()
                self.stopping.wait(POLL_WITH_BROKER_S)

    def poll(self) -> None:
        while not self.stopping.is_set():
            self.drain_alone()
            self.stopping.wait(POLL_S if broker.is_embedded() else POLL_WITH_BROKER_S)

    def sign_off(self) -> None:
        Worker.objects.filter(name=self.worker.name).delete()

    def _keep_going(self) -> bool:
        if time.monotonic() >= self._next_check_in:
            self._next_check_in = time.monotonic() + LEASE.total_seconds() / 5
            self.worker.seen_at = Now()
            self.worker.save()
            Worker.objects.filter(seen_at__lt=Now() - 100 * LEASE).delete()
            lifecycle.recover()
        return not self.stopping.is_set()


def drain(queue: str) -> None:
    """Run all that waits in a queue, in this thread and with no broker."""
    runner = Runner(queue)
    runner.drain()
    runner.sign_off()


def check_health() -> None:
    if not Worker.objects.alive().filter(name__startswith=f"{socket.gethostname()}-").exists():
        raise InputError("no worker on this host has reported lately")


def serve(queue: str) -> None:
    """Work until SIGTERM or SIGINT. A run that is under way then goes back to its queue."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        _serve(Runner(queue, find_gpu()))
    finally:
        # The fork server would otherwise outlive this process by a moment.
        helpers = psutil.Process().children()
        for helper in helpers:
            with contextlib.suppress(psutil.NoSuchProcess):
                helper.kill()
        psutil.wait_procs(helpers, timeout=1)


def _serve(runner: Runner) -> None:
    app = broker.celery_app()
    # Its advice names an option that this command lacks, and its concern is pickled messages, which are refused.
    warnings.simplefilter("ignore", SecurityWarning)

    @app.task(name=broker.DRAIN_TASK)
    def woken() -> None:
        runner.drain_alone()

    worker_shutting_down.connect(lambda **_: runner.stopping.set(), weak=False)
    # Messages can be lost, so the table is read as well.
    poller = threading.Thread(target=runner.poll, name="poller")
    poller.start()
    try:
        app.Worker(
            hostname=runner.worker.name,
            queues=[runner.worker.queue],
            pool_cls="threads",
            concurrency=1,
            quiet=True,
            without_mingle=True,
            without_gossip=True,
            without_heartbeat=True,
        ).start()
    finally:
        runner.stopping.set()
        poller.join()
        runner.sign_off()
