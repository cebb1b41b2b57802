"""A real OscWeb follows 100 PMUs at 60 frames a second: its CPU, its delay to an alert, a cut stream and a kill."""

import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from benchmarks.receivers import mail_server, webhook
from benchmarks.report import Figure
from benchmarks.trial.server import Server
from engine.formats.c37118.configuration import ALL_FLOATS, Configuration, Phasor, Station
from engine.simulation.archive import NOMINAL_HZ, Archive
from engine.streams.replay import Replay

PMUS, RATE_HZ, FREQUENCY_HZ = 100, 60, 1.0
# The oscillation lasts through the cut and the kill, and the run until it has cleared.
LASTS_S, CLEARS_S = 100, 70


def pdc(duration_s: float, onset_s: float, amplitude_mw: float) -> tuple[Configuration, np.ndarray]:
    """Each PMU sends a voltage and a current phasor, its frequency and ROCOF. The first plant forces the next few."""
    phasors = (Phasor("V1", False), Phasor("Tie I1", True))
    stations = tuple(Station(f"Plant{n}", n, ALL_FLOATS, phasors) for n in range(1, PMUS + 1))
    shares = np.r_[1, -(0.5 ** np.arange(1, PMUS))][:, None] * amplitude_mw
    parts, angle_deg = [], np.zeros((PMUS, 1))
    for number, piece in enumerate(Archive(duration_s, PMUS, RATE_HZ, events=0).pieces(60)):
        mw, mvar, kv, hz = piece.values.reshape(PMUS, 4, -1).transpose(1, 0, 2)
        since_s = 60 * number + piece.time_s - onset_s
        swing = shares * ((since_s > 0) & (since_s < LASTS_S)) * np.sin(2 * np.pi * FREQUENCY_HZ * since_s)
        hz = hz + 1e-4 * swing
        angle_deg = angle_deg[:, -1:] + np.cumsum(hz - NOMINAL_HZ, axis=1) * 360 / RATE_HZ
        volts = kv * 1e3 / 3**0.5
        current = (mw + swing - 1j * mvar) * 1e6 / 3 / volts
        rocof = np.gradient(hz, axis=1) * RATE_HZ
        rows = [0 * hz, volts, angle_deg, abs(current), angle_deg + np.angle(current, True), hz, rocof]
        parts.append(np.stack(rows, axis=1).reshape(7 * PMUS, -1).astype(np.float32))
    return Configuration(1, stations, RATE_HZ), np.hstack(parts)


def _wait(is_so: Callable[[], object], most_s: float) -> None:
    until_s = time.monotonic() + most_s
    while not is_so() and time.monotonic() < until_s:
        time.sleep(0.5)


def _follower(server: Server) -> psutil.Process:
    return next(one for one in psutil.Process(server.process.pid).children() if "quick" in one.cmdline())


def run(quick: bool) -> Iterator[Figure]:
    # The full run is long enough to hold the finder's slow blocks and the mode meter's first window.
    onset_s, amplitude_mw = 60 if quick else 1300, float(os.environ.get("OSCWEB_BENCHMARK_MW", 20))
    configuration, values = pdc(onset_s + LASTS_S + CLEARS_S + 60, onset_s, amplitude_mw)
    with ExitStack() as stack:
        server = stack.enter_context(Server(Path(stack.enter_context(tempfile.TemporaryDirectory())), "--no-demo"))
        inboxes = {"mail": stack.enter_context(mail_server()), "webhook": stack.enter_context(webhook())}

        def listed(path: str) -> list[Any]:
            return server.api("GET", path).json()["results"]

        own = {"project": listed("projects/")[0]["id"]}
        for name, inbox in inboxes.items():
            server.api("POST", "destinations/", json=own | {"name": name, "url": inbox.url})
        with Replay(configuration, values) as replay:
            server.api("POST", "monitors/", json=own | {"name": "PDC", "source": replay.address})
            _wait(lambda: replay.frames_sent > 20 * RATE_HZ, 180)
            assert replay.began_s
            worker, began_s = _follower(server), time.monotonic()
            used_s = -sum(worker.cpu_times()[:2])
            _wait(lambda: all(inbox.messages for inbox in inboxes.values()), onset_s + 40)
            cores = (used_s + sum(worker.cpu_times()[:2])) / (time.monotonic() - began_s)
        yield Figure(f"CPU of the worker, over {time.monotonic() - began_s:.0f} s", cores, "cores", 1, "the aim")
        yield Figure("Its memory", worker.memory_info().rss / 1e9, "GB")
        raised = datetime.fromisoformat(listed("alerts/")[-1]["created_at"])
        load = f"load average {os.getloadavg()[0]:.1f}"
        yield Figure("From the onset to the alert", raised.timestamp() - replay.began_s - onset_s, "s", note=load)
        for name, inbox in inboxes.items():
            first = inbox.messages[0]
            delay_s = first.came_s - replay.began_s - onset_s
            yield Figure(f"From the onset to the {name}", delay_s, "s", 20, "the aim", first.title)
        stored = {entry["id"] for entry in listed("logged-events/")}
        time.sleep(5)
        with Replay(configuration, values[:, replay.frames_sent :], replay.port) as resumed:
            _wait(lambda: resumed.frames_sent > 20 * RATE_HZ, 60)
            with suppress(psutil.NoSuchProcess):
                worker.kill()
            _wait(lambda: all("cleared" in inbox.titles[-1] for inbox in inboxes.values()), LASTS_S + CLEARS_S + 30)
            events = listed("logged-events/")
        for name, inbox in inboxes.items():
            yield Figure(f"Messages by {name}, after a cut and a kill", len(inbox.titles), "", note=str(inbox.titles))
        spans = "; ".join(f"{one['summary']} {one['start_time']} to {one['end_time']}" for one in events)
        yield Figure("Events in the log", len(events), "", note=spans)
        yield Figure("Stored events that were lost", len(stored - {entry["id"] for entry in events}), "")
