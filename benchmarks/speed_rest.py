"""Classification through REST beside the same in process, and twenty clients at once while a detector trains."""

import io
import json
import statistics
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from urllib.error import URLError
from urllib.request import Request, urlopen

import numpy as np

from benchmarks.report import Figure, seconds
from benchmarks.trial.installation import forget_services, scratch_project
from benchmarks.trial.services import Service, free_port, wait_until

RATE_HZ, SAMPLES, CLIENTS = 30, 1200, 20


def _windows(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Steady and decaying sinusoids in noise, and which are steady."""
    chance = np.random.default_rng(0)
    steady = np.arange(count) % 2
    time_s = np.arange(SAMPLES) / RATE_HZ
    waves = np.exp(-np.outer(0.1 * (1 - steady), time_s)) * np.sin(np.outer(chance.uniform(2, 9, count), time_s))
    return (waves + chance.normal(0, 0.05, waves.shape)).astype(np.float32), steady


def _npy(array: np.ndarray) -> bytes:
    packed = io.BytesIO()
    np.save(packed, array)
    return packed.getvalue()


def _is_up(url: str) -> bool:
    try:
        return urlopen(f"{url}/healthz").status == 200
    except URLError:
        return False


def _start_training(project: Any) -> Any:
    from oscweb.runs.extensions import Resolved
    from oscweb.runs.storage import absolute
    from oscweb.runs.submission import submit

    x, y = _windows(4000)
    np.savez(absolute("training.npz"), x=x, y=y, event=np.arange(len(x)) % 40)
    ready = {"datasets": Resolved([absolute("training.npz")])}
    run = submit(project, None, "train-detector", {"rate_hz": RATE_HZ, "preset": "paper"}, ready=ready)
    wait_until(run.curves)
    return run


def run(quick: bool) -> Iterator[Figure]:
    from engine.detection.detector import load_detector

    forget_services()
    windows, _ = _windows(1000 if quick else 10_000)
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    up = [sys.executable, "-m", "oscweb.cli", "up", "--no-demo", "--port", str(port)]
    with scratch_project() as (project, owner), Service(up):
        from oscweb.runs.models import State, Worker

        secret = owner.tokens.create(name="benchmark").secret
        headers = {"Authorization": f"Token {secret}", "Content-Type": "application/x-npy"}

        def post(body: bytes) -> Any:
            return json.load(urlopen(Request(f"{url}/api/v1/classify/?rate_hz={RATE_HZ}", body, headers)))

        def timed_call(body: bytes) -> float | None:
            try:
                return seconds(lambda: post(body), repeats=1, warm_ups=0)
            except OSError:
                return None

        wait_until(lambda: _is_up(url) and Worker.objects.count() == 2)
        detector, many, few = load_detector(), _npy(windows), _npy(windows[:10])
        in_process = len(windows) / seconds(lambda: detector.report(windows, RATE_HZ))
        through_rest = len(windows) / seconds(lambda: post(many))
        yield Figure(f"Classify {len(windows):,} windows as .npy", through_rest, "windows/s", in_process, "in process")

        def crowd() -> list[float | None]:
            with ThreadPoolExecutor(CLIENTS) as clients:
                return list(clients.map(timed_call, [few] * CLIENTS * (3 if quick else 15)))

        idle = crowd()
        training = _start_training(project)
        busy = crowd()
        training.refresh_from_db()
        note = f"{len(busy)} calls of 10 windows" + ("" if training.state == State.RUNNING else "; it ended early")
        yield Figure(f"Errors, {CLIENTS} clients while training", busy.count(None), "", idle.count(None), "idle", note)
        medians = [1000 * statistics.median(filter(None, times)) for times in (busy, idle)]
        yield Figure(f"Median answer, {CLIENTS} clients while training", medians[0], "ms", medians[1], "idle", note)
