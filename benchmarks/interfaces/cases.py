"""A small and a large input for each feature, all simulated."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.accuracy_scan import write_minutes
from benchmarks.converters.records import write_event
from benchmarks.jobs import run_job
from engine.datasets import load_datasets
from engine.formats.csv_export import write_csv
from engine.simulation.archetypes.recordings import draw_ambient
from engine.simulation.archive import Archive

# No default or bundled model was chosen on this seed's data.
SEED = 2718


@dataclass(frozen=True)
class Case:
    name: str
    kind: str
    settings: dict[str, Any] = field(default_factory=dict)
    # Files that are sent with the work, and those that the web has stored as a dataset beforehand.
    files: tuple[Path, ...] = ()
    datasets: tuple[Path, ...] = ()
    # An archive, which the server reads where it lies.
    folder: Path | None = None
    # More than one where the work is so short that one trial says little.
    trials: int = 1


def _as_npz(folder: Path, samples: int, rate_hz: float) -> Path:
    windows, path = load_datasets([folder]).windows(samples, rate_hz), folder.with_suffix(".npz")
    np.savez(path, x=windows.x, y=windows.y, event=windows.event, rate_hz=rate_hz)
    return path


def _long_recording(path: Path, minutes: int) -> Path:
    """Ambient noise at 60 Hz on 100 channels, with a minute's oscillation at another frequency every ten minutes."""
    random = np.random.default_rng(SEED)
    recording = draw_ambient(random, 60 * minutes, 60, 100)
    time_s = recording.time_s
    burst = np.sin(2 * np.pi * (0.4 + 0.23 * (time_s // 600)) * time_s) * (time_s // 60 % 10 == 4)
    write_csv(replace(recording, values=(100 + recording.values + np.outer(random.normal(0, 3, 100), burst))), path)
    return path


def cases(scratch: Path, quick: bool) -> Iterator[Case]:
    def sizes(small: int, large: int) -> tuple[int, ...]:
        return (small,) if quick else (small, large)

    most = sizes(3, 50)[-1]
    events = run_job("simulate", scratch, SEED, grid=["npcc"], events=most, recordings=most)
    recordings = tuple(sorted((events / "recordings").iterdir()))
    yield Case("Diagnose a minute of 16 PMUs", "diagnose", files=recordings[:1], trials=7)
    write_event(SEED, scratch / "plants")
    records = tuple(sorted([*scratch.glob("plants/*.cfg"), *scratch.glob("plants/*.dat")]))
    yield Case("Diagnose four plants' waveform records", "diagnose", files=records, trials=3)
    if not quick:
        yield Case("Diagnose an hour of 100 channels", "diagnose", files=(_long_recording(scratch / "hour.csv", 60),))
    for count in sizes(3, 50):
        yield Case(f"Classify {count} recordings", "classify-batch", files=recordings[:count])
    for minutes in sizes(10, 60):
        archive = Archive(60 * minutes, plants=16, rate_hz=30, events=1, seed=SEED)
        yield Case(f"Scan {minutes} minute files", "scan", folder=write_minutes(archive, scratch / f"{minutes}-files"))
    for count in sizes(5, 100):
        yield Case(f"Simulate {count} events", "simulate", {"events": count})
    for count in sizes(20, 80):
        events = run_job("simulate", scratch, SEED, grid=["npcc"], events=count, terminals=50, duration_s=40)
        yield Case(f"Train a detector on {count} events", "train-detector", datasets=(_as_npz(events, 1200, 30),))
    for count in sizes(80, 2000):
        windows = run_job("simulate-wind", scratch, SEED, preset="forced", count=count)
        yield Case(f"Synthesize from {count:,} windows", "synthesize", datasets=(_as_npz(windows, 200, 200),))
    for count in sizes(500, 2000):
        yield Case(f"Train a localizer on {count:,} samples", "train-localizer", {"samples": count, "epochs": 10})
