"""Ingesting an hour of 200 channels at 60 Hz, and ten times that, and zooming in what was stored."""

import multiprocessing
import os
import resource
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.report import Figure, public_data, seconds
from engine.context import Context
from engine.jobs.ingest import JOB, IngestSettings
from engine.signals.preparation import open_prepared
from engine.signals.thinning import thin

RATE_HZ, TERMINALS = 60, 40
_KINDS = (("F", "HZ"), ("VM", "KV"), ("VA", "DEG"), ("IM", "AMP"), ("IA", "DEG"))


def write_pmu_csv(path: Path, minutes: int) -> Path:
    """Forty PMU terminals with noise, a swing, wrapping angles and a few dropouts. One minute is repeated."""
    random = np.random.default_rng(0)
    time_s = np.arange(60 * RATE_HZ) / RATE_HZ
    values = random.normal(size=(TERMINALS, 5, len(time_s))) + 3 * np.sin(2 * np.pi * 0.5 * time_s)
    values = values * np.array([[1e-3], [0.02], [0.01], [1], [0.05]]) + np.array([[60], [205], [20], [500], [5]])
    values[:, [2, 4]] = (values[:, [2, 4]] + 6 * time_s + 180) % 360 - 180
    values[:2, :, 1000:1010] = np.nan
    minute = pl.from_numpy(values.reshape(-1, len(time_s)).T).write_csv(include_header=False, float_precision=4)
    lines = pl.Series(minute.splitlines())
    columns = [("Time", "T", "sec", "")]
    columns += [(f"Sub:{n}:Ln:{n}", kind, unit, f"Ln:{n}") for n in range(TERMINALS) for kind, unit in _KINDS]
    with path.open("wb", buffering=0) as file:
        file.write("".join(",".join(row) + "\n" for row in zip(*columns, strict=True)).encode())
        for number in range(minutes):
            rows = pl.DataFrame({"time": time_s + 60 * number, "values": lines})
            rows.write_csv(file, include_header=False, float_precision=4, quote_style="never")
    return path


def _parse(path: Path) -> None:
    schema = {str(column): pl.Float64 for column in range(1 + 5 * TERMINALS)}
    pl.read_csv(path, has_header=False, skip_lines=4, schema=schema)


def _ingest(path: Path) -> None:
    JOB.execute(IngestSettings.parse({"files": [path]}), Context(path.with_suffix("")))


def _measure(work: Callable[[Path], None], path: Path) -> tuple[float, float, float]:
    start_s, start_cpu_s = time.perf_counter(), time.process_time()
    work(path)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return time.perf_counter() - start_s, time.process_time() - start_cpu_s, peak / 1e6


def in_own_process(work: Callable[[Path], None], path: Path) -> tuple[float, float, float]:
    """Wall time, processor time and peak memory, in a process of its own."""
    # Else the disk would still be busy with the input that was just written.
    os.sync()
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(_measure, work, path).result()


def _slowest_zoom_ms(folder: Path, duration_s: float) -> float:
    spans_s = duration_s * np.geomspace(1e-4, 1, 25)
    views = [partial(thin, folder, range(8), (duration_s - span) / 3, (duration_s + 2 * span) / 3) for span in spans_s]
    return 1e3 * max(seconds(view, repeats=9) for view in views)


def _contest(case: Path) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(case) as archive:
        archive.extractall(folder)
        files = sorted(Path(folder).rglob("*.txt"))
        plain_s = seconds(lambda: [np.loadtxt(file, skiprows=1) for file in files])
        yield Figure(
            "Read and prepare a contest case", seconds(lambda: open_prepared(files)), "s", plain_s, "numpy.loadtxt"
        )


def run(quick: bool) -> Iterator[Figure]:
    minutes = 6 if quick else 60
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        short = write_pmu_csv(folder / "short.csv", 1)
        _ingest(short)
        long = write_pmu_csv(folder / "long.csv", minutes)
        plain, ours = (min(in_own_process(work, long) for _ in range(2)) for work in (_parse, _ingest))
        name = f"Ingest {minutes} minutes of 200 channels"
        yield Figure(name, ours[0], "s", plain[0], "Polars parsing it", "cleaned, with P and Q, and stored")
        yield Figure(f"{name}, processor time", ours[1], "s", plain[1], "Polars parsing it")
        yield Figure(f"{name}, peak memory", ours[2], "MB", plain[2], "Polars parsing it")
        zoom_ms = _slowest_zoom_ms(folder / "long/recordings/1", 60 * minutes)
        minute_ms = _slowest_zoom_ms(folder / "short/recordings/1", 60)
        yield Figure("Slowest zoom of 8 channels", zoom_ms, "ms", minute_ms, "a one-minute recording")
        longer = in_own_process(_ingest, write_pmu_csv(long, 10 * minutes))
        yield Figure("Ingest ten times the length", longer[0], "s", 10 * ours[0], "ten times the time")
        yield Figure("Ingest ten times the length, processor time", longer[1], "s", 10 * ours[1], "ten times the time")
        yield Figure("Ingest ten times the length, peak memory", longer[2], "MB", ours[2], "the shorter one")
    if data := public_data():
        yield from _contest(data / "contest/Case1.zip")
