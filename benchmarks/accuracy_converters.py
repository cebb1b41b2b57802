"""The plant and the verdict for converter-driven events, from each plant's COMTRADE record and with no model.

The events take some seconds each to solve. `OSCWEB_CONVERTER_EVENTS` names a folder in which to keep them.
"""

import json
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.converters.events import KINDS
from benchmarks.converters.records import TRUTH, Truth, write_event
from benchmarks.report import Figure
from engine.diagnosis import diagnose
from engine.diagnosis_results import DiagnosedEvent
from engine.signals.preparation import open_prepared

# Seeds below this one guided the method.
FIRST_SEED = 2000

Outcome = tuple[Truth, DiagnosedEvent | None]


def run(quick: bool) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(os.environ.get("OSCWEB_CONVERTER_EVENTS", scratch))
        seeds = range(FIRST_SEED, FIRST_SEED + len(KINDS) * (2 if quick else 12))
        outcomes = [_diagnosed(seed, folder / f"{seed:04}") for seed in seeds]
    yield _plants("all events", outcomes)
    yield _plants("a neighbour swings more", [one for one in outcomes if one[0]["largest_current"] != one[0]["source"]])
    yield _plants("with a series capacitor", [one for one in outcomes if one[0]["series_capacitor"]])
    for kind in KINDS:
        yield _plants(kind.replace("_", " "), [one for one in outcomes if one[0]["kind"] == kind])
    for verdict in ("forced", "natural"):
        events = [event for truth, event in outcomes if truth["verdict"] == verdict]
        wrong = [event for event in events if event and event["verdict"] not in (verdict, "inconclusive")]
        sure = sum(abs(event["p_forced"] - 0.5) > 0.4 for event in wrong)
        right = np.mean([bool(event and event["verdict"] == verdict) for event in events])
        note = f"{len(events)} events; {len(wrong)} wrong, {sure} of them above 0.9"
        yield Figure(f"Verdict right, {verdict}", 100 * float(right), "%", note=note)


def _diagnosed(seed: int, folder: Path) -> Outcome:
    kept = folder / TRUTH
    truth = json.loads(kept.read_bytes()) if kept.exists() else write_event(seed, folder)
    events = diagnose(open_prepared(sorted(path for path in folder.iterdir() if path != kept))).events
    return truth, events[0] if events else None


def _plants(title: str, outcomes: list[Outcome]) -> Figure:
    ours = [
        [(one["bus"], one["beyond"]) for one in event["sources"][:1]] == [(truth["source"], None)]
        for truth, event in outcomes
        if event
    ]
    largest = sum(truth["largest_current"] == truth["source"] for truth, _ in outcomes)
    count = len(outcomes) or 1
    title = f"The plant first, {title}"
    return Figure(title, 100 * sum(ours) / count, "%", 100 * largest / count, "the largest current", f"{count} events")
