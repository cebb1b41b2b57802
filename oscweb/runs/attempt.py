"""One attempt at a run: hand it to a process, keep the lease alive, and record how it ended."""

import json
import logging
import signal
import time
from collections.abc import Callable
from typing import Any, cast

from django.conf import settings
from django.db import DatabaseError, close_old_connections

from engine.context import Device
from engine.errors import InputError
from oscweb.disk import has_no_room
from oscweb.runs import child, job_process, lifecycle
from oscweb.runs.models import Run, State
from oscweb.runs.storage import remove
from oscweb.runs.submission import job_values

HEARTBEAT_S = 0.5
CRASH_TRIES = 2
logger = logging.getLogger(__name__)


def attempt(run: Run, keep_going: Callable[[], bool]) -> None:
    """`keep_going` is asked at each heartbeat; when it says no, the run goes back to its queue."""
    try:
        ending = _watch(run, keep_going)
        if ending.get("done") and lifecycle.succeed(run):
            return
    except Exception as error:
        if not isinstance(error, InputError):
            logger.exception("Run %s could not be completed", run.pk)
        # A commit whose answer was lost may still have gone through.
        if Run.objects.filter(pk=run.pk, attempt=run.attempt, state=State.SUCCEEDED).exists():
            return
        ending = {"error": child.explain(error, "the worker's log")}
        if isinstance(error, DatabaseError):
            ending = {"error": "the database did not take its results; see the worker's log", "passing": True}
    if ending.keys() & {"error", "exit_code"} and has_no_room(settings.FILES_DIR):
        ending = {"error": child.FULL_DISK}
        remove(run.checkpoints)
    # First, because on a full disk the database needs the room too.
    remove(run.folder)
    if "exit_code" in ending:
        lifecycle.retry(run, _crash_reason(ending["exit_code"]), CRASH_TRIES)
    elif ending.get("passing"):
        lifecycle.retry(run, _one_line(ending["error"]), CRASH_TRIES)
    elif "error" in ending:
        lifecycle.fail(run, _one_line(ending["error"]))
    else:
        lifecycle.release(run)
    state = Run.objects.filter(key=run.key).values_list("state", flat=True).first()
    if state in (None, State.CANCELLED, State.FAILED):
        remove(run.checkpoints if state else run.home)


def _order(run: Run) -> child.Order:
    for field in run.paths:
        if not all(path.exists() for path in run.stored_paths(field)):
            raise InputError(f"{field}: deleted before the run could start")
    return child.Order(
        kind=run.kind,
        values=job_values(run),
        seed=run.seed,
        # Only the training queue's workers look for a GPU.
        device=cast(Device, run.device) if run.queue == "training" else "cpu",
        folder=run.folder,
        checkpoints=run.checkpoints,
        log_file=run.log_file,
        curves_file=run.curves_file,
    )


def _watch(run: Run, keep_going: Callable[[], bool]) -> dict[str, Any]:
    """The job's last report, its exit code if it made none, or nothing if it had to be ended."""
    order = _order(run)
    for earlier in range(1, run.attempt):
        remove(run.home / f"attempt-{earlier}")
    job, ending = job_process.take(run.queue), {}
    try:
        job.pulse()
        job.connection.send(order)
        ending = _follow(run, job, keep_going)
    except (EOFError, ConnectionError):
        job.process.join()
        ending = {"exit_code": job.process.exitcode}
    finally:
        job_process.keep(run.queue, job) if ending.get("done") else job.end()
    return ending


def _follow(run: Run, job: job_process.JobProcess, keep_going: Callable[[], bool]) -> dict[str, Any]:
    reports = job.connection
    progress, step = 0.0, run.step
    next_beat = time.monotonic() + HEARTBEAT_S
    while True:
        if reports.poll(max(0, next_beat - time.monotonic())):
            report = json.loads(reports.recv_bytes())
            if "progress" not in report:
                return report
            progress, step = min(1.0, max(0.0, report["progress"])), _one_line(report["step"])[:200]
        if time.monotonic() < next_beat:
            continue
        next_beat = time.monotonic() + HEARTBEAT_S
        # Processes that the job forked may hold the pipe open after its death.
        if not job.process.is_alive() and not reports.poll():
            raise EOFError
        try:
            if not (keep_going() and lifecycle.heartbeat(run, progress, step)):
                return {}
        except DatabaseError as error:
            # With no pulse, the guard ends the job at about the time when its lease runs out.
            logger.warning("Run %s missed a heartbeat: %s", run.pk, error)
            close_old_connections()
            continue
        job.pulse()


def _crash_reason(exit_code: int) -> str:
    if exit_code == -signal.SIGKILL:
        return "the system killed it, most likely because it ran out of memory; try less data or a smaller batch"
    cause = signal.strsignal(-exit_code) if exit_code < 0 else f"exit code {exit_code}"
    return f"its process crashed ({cause}); see the log"


def _one_line(text: str) -> str:
    text = text.replace(f"{settings.FILES_DIR}/", "")
    return "".join(letter if letter.isprintable() else " " for letter in text)[:2000]
