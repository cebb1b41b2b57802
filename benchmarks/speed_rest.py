"""Classification through REST beside the same in process, and twenty clients at once while a detector trains."""

import io
import json
import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

import numpy as np

from benchmarks.report import Figure, seconds
from benchmarks.trial.server import Server
from benchmarks.trial.services import wait_until

RATE_HZ, SAMPLES, CLIENTS = 30, 1200, 20
NPY, JSON = "application/x-npy", "application/json"


def _windows(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Steady and decaying sinusoids in noise, and which are steady."""
    chance = np.random.default_rng(0)
    steady = np.arange(count) % 2
    time_s = np.arange(SAMPLES) / RATE_HZ
    waves = np.exp(-np.outer(0.1 * (1 - steady), time_s)) * np.sin(np.outer(chance.uniform(2, 9, count), time_s))
    return (waves + chance.normal(0, 0.05, waves.shape)).astype(np.float32), steady


def _body(windows: np.ndarray, content_type: str) -> bytes:
    if content_type == JSON:
        return json.dumps({"windows": windows.astype(float).round(5).tolist()}).encode()
    packed = io.BytesIO()
    np.save(packed, windows)
    return packed.getvalue()


def _classify(server: Server, body: bytes, content_type: str = NPY) -> None:
    # The plainest client, since it shares the cores with the server.
    connection = HTTPConnection(urlsplit(server.url).netloc)
    headers = {"Authorization": f"Token {server.token}", "Content-Type": content_type}
    connection.request("POST", f"/api/v1/classify/?rate_hz={RATE_HZ}", body, headers)
    if "p_forced" not in json.load(connection.getresponse()):
        raise OSError("the call was refused")


def _one_client(server: Server, counts: list[int]) -> Iterator[Figure]:
    from engine.detection.detector import load_detector

    for count in counts:
        windows, repeats = _windows(count)[0], 3 if count > 100 else 40
        in_process_ms = 1000 * seconds(partial(load_detector().report, windows, RATE_HZ), repeats)
        for name, content_type in ((".npy", NPY), ("JSON", JSON)):
            ms = 1000 * seconds(partial(_classify, server, _body(windows, content_type), content_type), repeats)
            yield Figure(f"Classify {count:,} through REST, as {name}", ms, "ms", in_process_ms, "in process")


def _crowd(server: Server, calls: int) -> tuple[int, float]:
    """The errors, and the median answer in ms."""
    call = partial(_classify, server, _body(_windows(10)[0], NPY))
    with ThreadPoolExecutor(CLIENTS) as clients:
        answers = [clients.submit(seconds, call, repeats=1, warm_ups=0) for _ in range(calls)]
    times_s = [answer.result() for answer in answers if not answer.exception()]
    return calls - len(times_s), 1000 * statistics.median(times_s)


def _start_training(server: Server) -> str:
    """The run's address, once it has finished an epoch."""
    x, y = _windows(2000)
    packed = io.BytesIO()
    np.savez(packed, x=x, y=y, event=np.arange(len(x)) % 40, rate_hz=RATE_HZ)
    (upload,) = server.api("POST", "uploads/", files={"files": ("training.npz", packed.getvalue())}).json()["uploads"]
    dataset = wait_until(lambda: server.api("GET", f"uploads/{upload['id']}/").json()["dataset"])
    settings = {"datasets": [dataset], "preset": "paper"}
    address = f"runs/{server.api('POST', 'runs/', json={'kind': 'train-detector', 'settings': settings}).json()['id']}/"
    wait_until(lambda: server.api("GET", f"{address}curves/").json() or server.api("GET", address).json()["error"])
    return address


def run(quick: bool) -> Iterator[Figure]:
    start = time.perf_counter()
    with TemporaryDirectory() as folder, Server(Path(folder), "--no-demo") as server:
        yield Figure("A first `oscweb up`, until it answers", time.perf_counter() - start, "s")
        # A run ends only once the workers have started, and their imports must not share the cores with a timing.
        server.api("POST", "runs/", json={"kind": "simulate-wind", "settings": {"count": 1}})
        wait_until(lambda: server.api("GET", "runs/?state=succeeded").json()["count"])
        first_s = seconds(partial(_classify, server, _body(_windows(1)[0], NPY)), repeats=1, warm_ups=0)
        yield Figure("The first call to classify", 1000 * first_s, "ms")
        yield from _one_client(server, [1, 100, 1000 if quick else 10_000])

        calls = CLIENTS * (3 if quick else 15)
        idle = _crowd(server, calls)
        training = _start_training(server)
        busy = _crowd(server, calls)
        ended = server.api("GET", training).json()["state"] != "running"
        note = f"{calls} calls of 10 windows" + ("; the training ended early" if ended else "")
        yield Figure(f"Errors, {CLIENTS} clients while training", busy[0], "", idle[0], "idle", note)
        yield Figure(f"Median answer, {CLIENTS} clients while training", busy[1], "ms", idle[1], "idle", note)
