"""What runs in a job's own process. It imports the engine, and no Django."""

import contextlib
import gc
import json
import logging
import os
import signal
import sys
import tempfile
import time
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from filelock import FileLock
from pydantic_core import to_json

from engine.context import Context, Device
from engine.errors import InputError
from engine.jobs import find_job
from oscweb.disk import is_full_disk

PROGRESS_EVERY_S = 0.1
FULL_DISK = "the disk is full; free some space and run it again"
OUT_OF_MEMORY = "it ran out of memory; try less data or a smaller batch"
# The pulses that a guard takes. After a rest, it waits for as long as the worker lives.
WORKING, RESTING = b"working", b"resting"
logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Order:
    kind: str
    values: dict[str, Any]
    seed: int
    device: Device
    folder: Path
    checkpoints: Path
    log_file: Path
    curves_file: Path


def serve(worker: Connection, pulse: Connection, lease_s: float) -> None:
    """Carry out the worker's orders in turn. The last report on each is `{"done": true}` or `{"error": ...}`."""
    os.setpgid(0, 0)
    _start_guard(pulse, worker, lease_s)
    # A collection would otherwise copy every page that holds one of the server's objects.
    gc.freeze()
    with contextlib.suppress(OSError):
        # When memory runs out, Linux should end this job and not the server.
        Path("/proc/self/oom_score_adj").write_text("1000")
    with contextlib.suppress(EOFError):
        while True:
            worker.send_bytes(json.dumps(_carry_out(worker.recv(), worker)).encode())
            # A run's files may be deleted next, so none stays open or mapped.
            _log_to(Path(os.devnull))
            gc.collect()


def _carry_out(order: Order, reports: Connection) -> dict[str, Any]:
    try:
        order.checkpoints.mkdir(parents=True, exist_ok=True)
        # Keeps the job of a frozen worker from overlapping its successor.
        with FileLock(order.folder.parent / "lock"):
            _log_to(order.log_file)
            # With the checkpoints, so that even a killed job's temporary files go when its run ends.
            tempfile.tempdir = tempfile.mkdtemp(dir=order.checkpoints)
            _execute(order, reports)
        ending: dict[str, Any] = {"done": True}
    except Exception as error:
        ending = {"error": explain(error)}
        logger.error("%s", ending["error"], exc_info=not isinstance(error, InputError))
    with contextlib.suppress(OSError):
        sys.stdout.flush()
    return ending


def report_gpu(reports: Connection) -> None:
    from engine.learning.device import gpu_name

    with contextlib.suppress(BrokenPipeError):
        reports.send_bytes(gpu_name().encode())


def _start_guard(pulse: Connection, reports: Connection, lease_s: float) -> None:
    """End the whole process group when the worker dies or falls silent. Unlike a thread, this needs no GIL."""
    if os.fork():
        pulse.close()
        return
    try:
        reports.close()
        last = WORKING
        while pulse.poll(lease_s if last == WORKING else None):
            last = pulse.recv_bytes()
    finally:
        os.killpg(0, signal.SIGKILL)


def _log_to(path: Path) -> None:
    with path.open("ab") as log:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log.fileno(), stream.fileno())
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", datefmt="%H:%M:%S", force=True)
    for name in ("engine", __name__):
        logging.getLogger(name).setLevel(logging.INFO)


def _execute(order: Order, reports: Connection) -> None:
    last_sent, last_words = 0.0, ""

    def progress(done: float, words: str) -> None:
        nonlocal last_sent, last_words
        if words != last_words or time.monotonic() - last_sent > PROGRESS_EVERY_S:
            last_sent, last_words = time.monotonic(), words
            reports.send_bytes(json.dumps({"progress": float(done), "step": words}).encode())

    def metrics(step: int, values: dict[str, float]) -> None:
        point = [int(step), {name: float(value) for name, value in values.items()}]
        with order.curves_file.open("ab") as curves:
            # The leading newline ends whatever a killed attempt left half written.
            curves.write(b"\n" + to_json(point, inf_nan_mode="null"))

    job = find_job(order.kind)
    logger.info("%s: %s", job.title, order.folder.name.replace("-", " "))
    context = Context(order.folder, order.checkpoints, order.seed, order.device, progress, metrics)
    job.execute(job.settings.parse(order.values), context)
    # The row must never say "succeeded" over files that a power cut could still take away.
    for path in order.folder.rglob("*"):
        if path.is_file():
            with path.open("rb") as file:
                os.fsync(file.fileno())
    logger.info("Finished")


def explain(error: Exception, log: str = "its log") -> str:
    if isinstance(error, InputError):
        return str(error)
    if is_full_disk(error):
        return FULL_DISK
    # Torch reports exhausted memory as a RuntimeError.
    if isinstance(error, MemoryError) or "out of memory" in str(error) or "can't allocate memory" in str(error):
        return OUT_OF_MEMORY
    if isinstance(error, OSError) and error.strerror:
        return f"the system refused it ({error.strerror.lower()}); {log} has the details"
    return f"it met a fault in OscWeb; {log} has the details"
