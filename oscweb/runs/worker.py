"""What makes a Celery worker take runs: a row that tells others of it, the fork server, and beat."""

import contextlib
import hashlib
import logging
import os
import platform
import socket
import threading
import uuid
import warnings
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import psutil
from celery import beat, bootsteps
from celery.exceptions import SecurityWarning
from django.db import DatabaseError, connection
from django.db.models.functions import Now

import engine
from engine.errors import InputError
from oscweb.celery import UPKEEP, app, stopping
from oscweb.runs import fork_server
from oscweb.runs.models import LEASE, QUEUES, Worker
from oscweb.runs.waking import send_to

LIBRARIES = ["oscweb", "numpy", "scipy", "torch", "torch-geometric", "scikit-learn", "pywavelets", "tslearn", "andes"]
TRAINING_NICENESS = 10
logger = logging.getLogger(__name__)

# This process's row for each queue that it takes runs from, once it can start a job.
ready: dict[str, Worker] = {}


@cache
def versions() -> dict[str, str]:
    sources = sorted(Path(engine.__file__).parent.rglob("*.py"))
    code = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]
    return {"engine source": code, "python": platform.python_version()} | {name: version(name) for name in LIBRARIES}


class TakeRuns(bootsteps.StartStopStep):
    """A step of every `celery -A oscweb worker`. Its `--queues` say whose runs it takes."""

    def __init__(self, parent: Any, **options: Any) -> None:
        super().__init__(parent, **options)
        app.amqp.queues.select_add(UPKEEP)
        memory_gb = psutil.virtual_memory().total / 2**30
        cpu = f"CPU ({platform.machine()}, {os.cpu_count()} cores, {memory_gb:.0f} GB)"
        self.queues = [queue for queue in QUEUES if queue in app.amqp.queues.consume_from]
        self.rows = [Worker(name=f"{queue}:{parent.hostname}", queue=queue, cpu=cpu) for queue in self.queues]
        self._presence = threading.Thread(target=self._stay_present, name="presence", daemon=True)

    def start(self, parent: Any) -> None:
        if self.queues == ["training"]:
            # Its jobs inherit this, so that pages and uploads come first.
            os.nice(TRAINING_NICENESS)
        self._presence.start()
        threading.Thread(target=self._get_ready, name="getting ready", daemon=True).start()
        # In every worker, so that recurring work goes on for as long as any of them lives.
        beat.EmbeddedService(app, thread=True, scheduler_cls=beat.Scheduler).start()

    def close(self, parent: Any) -> None:
        """Called before the worker waits for its tasks."""
        stopping.set()
        if self._presence.is_alive():
            self._presence.join()

    def _get_ready(self) -> None:
        try:
            fork_server.start(*self.queues)
            for row in self.rows:
                row.gpu = fork_server.find_gpu() if row.queue == "training" else ""
                if row.gpu:
                    Worker.objects.filter(name=row.name).update(gpu=row.gpu)
        except (OSError, EOFError, DatabaseError):
            if not stopping.is_set():
                logger.exception("The worker could not prepare for its jobs.")
        for row in self.rows:
            ready[row.queue] = row
            # Runs may have been waiting since before this worker started.
            send_to(row.node, row.queue)

    def _stay_present(self) -> None:
        while not stopping.is_set():
            try:
                for row in self.rows:
                    row.seen_at = Now()
                    row.save()
            except DatabaseError as error:
                logger.warning("The worker could not report to the database: %s", error)
                connection.close()
            stopping.wait(LEASE.total_seconds() / 5)
        with contextlib.suppress(DatabaseError):
            Worker.objects.filter(name__in=[row.name for row in self.rows]).delete()


def check_health() -> None:
    if not Worker.objects.alive().filter(name__endswith=f"@{socket.gethostname()}").exists():
        raise InputError("no worker on this host has reported lately")


def serve(queue: str) -> None:
    """`celery -A oscweb worker --queues QUEUE`, under a name of its own. When stopped, it hands its run back."""
    # Celery's warning against running as root would greet every user of a container or of WSL.
    warnings.simplefilter("ignore", SecurityWarning)
    name = f"{uuid.uuid4().hex[:6]}@{socket.gethostname()}"
    app.Worker(hostname=name, queues=[queue], quiet=True, without_mingle=True, without_gossip=True).start()
