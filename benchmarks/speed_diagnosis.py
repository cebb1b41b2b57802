"""Diagnosing a contest case, and an hour of 200 channels, from the files to the result."""

import tempfile
import time
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.report import Figure, public_data, seconds
from benchmarks.speed_ingest import in_own_process
from engine.context import Context
from engine.formats.csv_export import write_csv
from engine.jobs.diagnose import JOB, DiagnoseSettings
from engine.simulation.archetypes.recordings import draw_ambient

CHANNELS = 200


def _diagnose(files: list[Path], grid: tuple[str, ...] = ()) -> None:
    JOB.execute(DiagnoseSettings.parse({"files": files, "grid": grid}), Context(files[0].parent / "result"))


def _write_long(path: Path, minutes: int) -> Path:
    """Ambient noise at 30 Hz, with an oscillation in one minute of every six."""
    rng = np.random.default_rng(0)
    recording = draw_ambient(rng, 60 * minutes, 30, CHANNELS)
    burst = np.sin(2 * np.pi * 0.83 * recording.time_s) * (recording.time_s // 60 % 6 == 3)
    values = recording.values + np.outer(rng.normal(0, 3, CHANNELS), burst)
    write_csv(replace(recording, values=(100 + values).round(4)), path)
    return path


def _time_warm(path: Path) -> None:
    """Leaves the seconds of a warm diagnosis beside the file."""
    _diagnose([path.with_name("1.csv")])
    start = time.perf_counter()
    _diagnose([path])
    path.with_suffix(".seconds").write_text(str(time.perf_counter() - start))


def _contest(data: Path, scratch: Path, repeats: int) -> Iterator[Figure]:
    zipfile.ZipFile(data / "contest/Case1.zip").extractall(scratch)
    files = sorted(scratch.rglob("*.txt"))
    plain = seconds(lambda: [np.loadtxt(file, skiprows=1) for file in files], repeats)
    grid = tuple(str(data / f"wecc240/240busWECC_2018_PSS.{suffix}") for suffix in ("raw", "dyr"))
    for name, model, allowed in (("Diagnose a contest case, warm", (), 5), ("The same with its grid model", grid, 25)):
        ours = seconds(partial(_diagnose, files, model), repeats)
        yield Figure(name, ours, "s", plain, "numpy.loadtxt", f"{ours / plain:.1f} times; the target is {allowed}")


def run(quick: bool) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        if data := public_data():
            yield from _contest(data, scratch, 2 if quick else 5)
        short, long = (2, 20) if quick else (6, 60)
        paths = [_write_long(scratch / f"{minutes}.csv", minutes) for minutes in (1, short, long)][1:]
        peak_mb = [in_own_process(_time_warm, path)[2] for path in paths][-1]
        short_s, long_s = (float(path.with_suffix(".seconds").read_text()) for path in paths)
        title = f"Diagnose {long} minutes of {CHANNELS} channels from CSV"
        yield Figure(title, long_s, "s", 10 * short_s, f"ten times {short} minutes")
        yield Figure("Its peak memory", peak_mb / 1000, "GB", note="the target is under 2")
