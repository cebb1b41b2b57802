"""A scan of minute files of 200 channels at 30 Hz beside Polars's parsing of them, and a diagnosis of ten hours."""

import tempfile
import time
import tracemalloc
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.accuracy_scan import write_minutes
from benchmarks.report import Figure
from benchmarks.speed_ingest import in_own_process
from engine.diagnosis import diagnose
from engine.scanning.archive import scan
from engine.simulation.archive import Archive


def _parse(folder: Path) -> None:
    for path in folder.rglob("*.csv"):
        pl.read_csv(path)


def _scan(folder: Path) -> None:
    scan(folder)


def scans(hours: float) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as name:
        folder = write_minutes(Archive(3600 * hours, plants=50, rate_hz=30, events=round(hours)), Path(name))
        plain, ours = (in_own_process(work, folder) for work in (_parse, _scan))
    for kind, own_s, plain_s in zip(("wall", "processor"), ours, plain, strict=False):
        yield Figure(
            f"Scan {hours:g} h, {kind} time", own_s, "s", plain_s, "polars.read_csv", f"{own_s / plain_s:.1f} times"
        )
    yield Figure("Its peak memory", ours[2], "MB")


def diagnoses(hours: int) -> Iterator[Figure]:
    """Of 16 channels that are in memory already, with one event in each hour."""
    parts = list(Archive(3600 * hours, rate_hz=30, events=hours).pieces(600))
    values = np.hstack([part.values for part in parts])
    recording = replace(parts[0], time_s=np.arange(values.shape[1]) / 30, values=values)
    tracemalloc.start()
    started_s = time.process_time()
    diagnose(recording)
    yield Figure(f"Diagnose {hours} h, processor time while traced", time.process_time() - started_s, "s")
    yield Figure("The most memory that it adds", tracemalloc.get_traced_memory()[1] / 1e6, "MB")
    tracemalloc.stop()


def run(quick: bool) -> Iterator[Figure]:
    for hours in (0.5,) if quick else (1, 10):
        yield from scans(hours)
    for hours in (1,) if quick else (1, 10):
        yield from diagnoses(hours)
