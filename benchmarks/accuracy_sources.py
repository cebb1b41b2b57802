"""How often the source is found: under simulated model error, and in the public contest cases."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from benchmarks.model_error import DURATION_S, trials
from benchmarks.report import Figure, public_data
from engine.diagnosis import diagnose
from engine.grids import load_grid
from engine.grids.case import find_case
from engine.localization.lcgs import localizer
from engine.localization.sources import locate
from engine.signals.preparation import open_prepared, prepare
from engine.simulation.electromechanical.events import simulate_events
from engine.simulation.electromechanical.settings import SimulateSettings

# Each case's sources, the forced one first. The kinds are model-labelled.
CONTEST = {
    1: {"1431": "governor"},
    3: {"1131": "exciter"},
    6: {"7031": "governor"},
    9: {"6533": "governor", "4131": "poor damping"},
    11: {"4009": "load"},
    12: {"6335": "governor"},
}


def run(quick: bool) -> Iterator[Figure]:
    yield from _under_model_error("NPCC", ["npcc"], 3 if quick else 9)
    yield from _with_the_bundled_localizer(12 if quick else 100)
    if data := public_data():
        files = sorted((data / "wecc240").glob("240bus*"))
        yield from _under_model_error("WECC 240", files, 3 if quick else 18)
        yield from _contest(data, files)


def _under_model_error(name: str, files: list[Any], grids: int) -> Iterator[Figure]:
    grid = load_grid(files)
    # For each measure and event: whether we were right and, for some measures, whether energy flow alone was.
    results: defaultdict[str, list[tuple[bool, ...]]] = defaultdict(list)
    for trial in trials(find_case(files), grids, seed=2024):
        found, alone = (locate(trial.recording, 0, DURATION_S, trial.frequency_hz, model) for model in (grid, None))
        sources, first = found["sources"], found["sources"][0]
        right = first["bus"] in trial.sources and not first["beyond"]
        # Energy flow is credited with the far end of a line that it points along.
        outcome = (
            right,
            max(alone["localization"]["bus_scores"], key=alone["localization"]["bus_scores"].__getitem__)
            in trial.sources,
        )
        metered = bool(trial.sources.keys() & set(found["localization"]["metered_buses"]))
        results["a true source first"].append(outcome)
        results[f"the same, {'metered' if metered else 'unmetered'} sources"].append(outcome)
        results["a true source in the first three"].append((any(s["bus"] in trial.sources for s in sources[:3]),))
        if found["localization"]["confidence"] == "high":
            results["right when confidence is high"].append((right,))
        if right:
            results["its kind right too"].append((first["kind"] == trial.sources[first["bus"]],))
        if len(trial.sources) > 1:
            results["two sources in the first two places"].append(
                ({s["bus"] for s in sources[:2]} == set(trial.sources),)
            )
        else:
            results["one source reported as one"].append((sum(source["active"] for source in sources) == 1,))
    for measure, outcomes in results.items():
        ours, *baseline = 100 * np.mean(outcomes, axis=0)
        note = f"{len(outcomes)} simulated events"
        yield Figure(f"{name}: {measure}", ours, "%", baseline[0] if baseline else None, "energy flow", note)


def _with_the_bundled_localizer(events: int) -> Iterator[Figure]:
    """It joins by default on WECC 179, so it must not spoil what the other methods get right."""
    grid, outcomes = load_grid("wecc179"), []
    kinds = ("governor", "exciter", "load", "negative_damping", "limit_cycle", "weak_damping")
    for event in simulate_events(SimulateSettings.parse({"events": events, "terminals": 60, "kinds": kinds}), 560):
        truth = event.truth
        span = truth.start_s + 1, truth.end_s, truth.frequency_hz
        find = partial(locate, prepare(event.recording), *span, grid, natural=truth.verdict == "natural")
        with patch.object(localizer, "bundled_localizer", return_value=None):
            without = find()
        firsts = (found["sources"][:1] for found in (find(), without))
        outcomes.append([any(s["bus"] in truth.source_buses and not s["beyond"] for s in first) for first in firsts])
    joined, left_out = np.array(outcomes).T
    note = f"{events} simulated events; it spoils {np.sum(left_out & ~joined)}"
    title = "WECC 179 with the bundled localizer: a true source first"
    yield Figure(title, 100 * joined.mean(), "%", 100 * left_out.mean(), "without it", note)


def _contest(data: Path, files: list[Path]) -> Iterator[Figure]:
    grid, right = load_grid(files), []
    for case, truth in CONTEST.items():
        recording = open_prepared([data / "contest" / f"Case{case}.zip"])
        sources = diagnose(recording, grid=grid).events[0]["sources"]
        named = {source["bus"]: source["kind"] for source in sources[: len(truth)]}
        forced = next(iter(truth))
        right.append(named.keys() == truth.keys() and named[forced] == truth[forced])
        yield Figure(f"Contest case {case}: score of the first source", sources[0]["score"], "", note=str(named))
    yield Figure("Contest cases with every source and the forced one's kind right", sum(right), f"of {len(right)}")
