"""A scan of a simulated week of minute files, against the simulator's own list of events."""

import tempfile
from collections.abc import Iterator
from datetime import datetime
from itertools import combinations
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.report import Figure
from engine.scanning.archive import scan
from engine.simulation.archive import START, Archive

SEED = 613
WITHIN_S = 10


def write_minutes(archive: Archive, folder: Path) -> Path:
    """As a PDC does: a folder for each day, and a timestamp on each row."""
    for part in archive.pieces(60):
        assert part.start_time
        stamps = np.datetime64(part.start_time.replace(tzinfo=None), "us") + np.rint(part.time_s * 1e6).astype("m8[us]")
        columns = {
            f"{channel.name} ({channel.unit})": row for channel, row in zip(part.channels, part.values, strict=True)
        }
        path = folder / f"{part.start_time:%Y-%m-%d/%H%M%S}.csv"
        path.parent.mkdir(parents=True, exist_ok=True)
        pl.DataFrame({"Timestamp": stamps, **columns}).write_csv(path, float_precision=4)
    return folder


def figures(archive: Archive, folder: Path) -> Iterator[Figure]:
    events = scan(folder)["events"]
    spans_s = np.array(
        [
            [(datetime.fromisoformat(e[name]) - START).total_seconds() for name in ("start_time", "end_time")]
            for e in events
        ]
    )
    frequency_hz = np.array([event["frequency_hz"] for event in events])
    found, explained = {}, np.zeros(len(events), bool)
    for truth in archive.episodes:
        during = (spans_s[:, 0] < truth.end_s + WITHIN_S) & (spans_s[:, 1] > truth.start_s)
        # A kick rings every mode, and its end is wherever that sinks into the noise.
        is_kick = truth.verdict == "natural"
        own = np.flatnonzero(during & (is_kick | (abs(frequency_hz / truth.frequency_hz - 1) < 0.05)))
        explained[own] = True
        if len(own) == 1 and (abs(spans_s[own[0]] - [truth.start_s, truth.end_s]) <= WITHIN_S)[: 2 - is_kick].all():
            found[truth] = events[own[0]]["group"]
    yield Figure(f"Events found once, within {WITHIN_S} s", len(found), f"of {len(archive.episodes)}")
    for name, are_repeats in (("Pairs of repeats", True), ("Other pairs", False)):
        shared = [found[a] == found[b] for a, b in combinations(found, 2) if (a.group == b.group) == are_repeats]
        yield Figure(f"{name} that share a group", sum(shared), f"of {len(shared)}")
    # For some hours of each day the slowest mode truly is damped at under 4%.
    weak = [
        archive.damping_percent(span_s.mean())[0] < 4 and abs(hz / archive.modes_hz[0] - 1) < 0.1
        for span_s, hz in zip(spans_s, frequency_hz, strict=True)
    ]
    yield Figure("Events at the mode while it is weakly damped", int(np.sum(~explained & weak)), "events")
    yield Figure("Other events", int(np.sum(~explained & ~np.array(weak))), f"in {archive.duration_s / 86400:g} days")


def run(quick: bool) -> Iterator[Figure]:
    archive = Archive(3 * 3600 if quick else 7 * 86400, events=6 if quick else 50, seed=SEED)
    with tempfile.TemporaryDirectory() as folder:
        yield from figures(archive, write_minutes(archive, Path(folder)))
