"""A batch of recordings, from their files to their verdicts, beside Polars parsing the same files."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import polars as pl

from benchmarks.jobs import run_job
from benchmarks.report import Figure, seconds
from engine.batch import classify_all
from engine.context import Context
from engine.detection.detector import load_detector

# Nothing was chosen on this seed's data.
SEED = 1618


def _parse(files: list[Path]) -> None:
    for file in files:
        pl.read_csv(file)


def run(quick: bool) -> Iterator[Figure]:
    sizes = [(3, 60), (20, 60)] if quick else [(3, 60), (100, 60), (20, 600)]
    for count, duration_s in sizes:
        with tempfile.TemporaryDirectory() as scratch:
            settings = {"grid": ["npcc"], "events": count, "recordings": count, "duration_s": duration_s}
            files = sorted((run_job("simulate", Path(scratch), SEED, **settings) / "recordings").iterdir())
            work = partial(classify_all, files, [], None, load_detector(), Context())
            ours, plain = seconds(work, 1), seconds(partial(_parse, files), 3)
        name = f"Classify {count} recordings of 16 PMUs, {duration_s} s each"
        yield Figure(name, ours, "s", plain, "Polars parsing them", f"{ours / plain:.1f} times")
