"""Diagnosing a minute of 12 waveforms at 10 kHz, from the CSV file to the result."""

import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.report import Figure
from benchmarks.speed_ingest import in_own_process
from engine.context import Context
from engine.jobs.diagnose import JOB, DiagnoseSettings

RATE_HZ = 10_000
# What each plant sends out for its voltage at the tone.
PLANTS = {"Alder": -0.4 + 1j, "Birch": 2 + 1.5j}


def _write(path: Path, duration_s: int, tone_hz: float) -> Path:
    """A tone that grows from a third of the way in, and then holds."""
    rng, time_s = np.random.default_rng(0), np.arange(duration_s * RATE_HZ) / RATE_HZ
    size, columns = np.minimum(0.001 * np.exp(time_s - duration_s / 3), 0.04), {"Time (s)": time_s}
    for turn, phase in enumerate("ABC"):
        mains, tone = (np.exp(2j * np.pi * (hertz * time_s - turn / 3)) for hertz in (60, tone_hz))
        for plant, admittance in PLANTS.items():
            columns[f"{plant} V{phase} (kV)"] = rng.normal(281.7 * (mains + size * tone).real, 0.1)
            columns[f"{plant} I{phase} (A)"] = rng.normal(470 * (mains + admittance * size * tone).real, 0.5)
    pl.DataFrame(columns).write_csv(path, float_precision=6)
    return path


def _diagnose(path: Path) -> None:
    JOB.execute(DiagnoseSettings.parse({"files": [path]}), Context(path.parent / "result"))


def _cpu_seconds(work: Callable[[Path], object], path: Path) -> float:
    """The median of three, summed over the cores."""
    times = []
    for _ in range(3):
        start = time.process_time()
        work(path)
        times.append(time.process_time() - start)
    return float(np.median(times))


def run(quick: bool) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as scratch:
        for tone_hz in (24, 820):
            path = _write(Path(scratch) / "waveforms.csv", 10 if quick else 60, tone_hz)
            ours, parsing = _cpu_seconds(_diagnose, path), _cpu_seconds(pl.read_csv, path)
            note = f"{ours / parsing:.1f} times; the target is 10"
            yield Figure(
                f"Diagnose waveforms with a tone at {tone_hz} Hz", ours, "CPU s", parsing, "Polars' parse", note
            )
            yield Figure(
                "Its peak memory", in_own_process(_diagnose, path)[2] / 1000, "GB", note="the target is under 1"
            )
