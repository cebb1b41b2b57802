import json
from datetime import timedelta
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from engine.diagnosis import diagnose
from engine.formats import read_recording
from engine.results import result_json
from engine.scanning.scanner import Found, Update
from engine.signals.preparation import prepare
from oscweb.monitoring import monitors
from oscweb.monitoring.episodes import Episodes
from oscweb.monitoring.models import Monitor
from tests.pmu import START, pmu_csv
from tests.web.library.conftest import browser, commit_hooks_run_at_once, uploaded  # noqa: F401


@cache
def forced():
    """A recording of a forced oscillation at 0.8 Hz, 80 MW peak to peak, and its event."""
    with TemporaryDirectory() as folder:
        (path := Path(folder) / "a.csv").write_bytes(pmu_csv())
        recording = read_recording([path])
    return recording, json.loads(result_json(diagnose(prepare(recording)).events[0]))


def at(seconds):
    return START + timedelta(seconds=seconds)


def sighting(start_s, end_s, **changes):
    times = {"start_time": at(start_s), "peak_time": at(end_s), "end_time": at(end_s)}
    return (
        forced()[1] | {name: time.isoformat() for name, time in times.items()} | {"group": 0, "excerpt": None} | changes
    )


def update(ongoing=(), finished=(), modes=(), problems=()):
    return Update(ongoing, [Found(event, forced()[0]) for event in finished], modes, problems)


def window(minute, damping_percent, frequency_hz=0.3, spread=0.8):
    bounds = {"damping_low_percent": damping_percent - spread, "damping_high_percent": damping_percent + spread}
    shape = [{"channel": "North P", "bus": "North", "magnitude": 1.0, "phase_deg": 0.0}]
    mode = {"frequency_hz": frequency_hz, "damping_percent": damping_percent, "shape": shape, **bounds}
    return {"time": at(60 * minute).isoformat(), "modes": [mode]}


@pytest.fixture
def administrator(owner):
    owner.is_superuser = True
    owner.save()
    return owner


@pytest.fixture
def monitor(project, tmp_path_factory):
    """Claimed, as a worker has it."""
    made = monitors.save(Monitor(project=project, name="West PDC", source=str(tmp_path_factory.mktemp("pdc"))))
    return monitors.claim(made.pk)


@pytest.fixture
def episodes(monitor):
    return Episodes(monitor)
