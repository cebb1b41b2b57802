"""The starter's verdicts on whole events and on windows, from grids, controls and a solver that it never saw."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.multimachine.events import RATE_HZ, PlantEvent, simulate
from benchmarks.report import Figure, public_data
from engine.detection.detector import load_detector, verdicts
from engine.detection.starter_events import LEFT_OUT_GRID, labelled
from engine.diagnosis import Scope, diagnose
from engine.events.finder import find_events
from engine.recording import Quantity, Recording
from engine.results import NATURES
from engine.signals.preparation import open_prepared, prepare
from engine.simulation.electromechanical.events import simulate_events
from engine.simulation.electromechanical.settings import SimulateSettings
from engine.verdicts.course import Sighting, trace
from engine.verdicts.features import event_features
from engine.verdicts.training import sighting_of

# No other use of the simulators takes this seed.
SEED = 977
WINDOW_SAMPLES, LEAD_S, CLEAREST = 1200, 8, 3
CONTEST_CASES, CONTEST_SPANS_S = (1, 3, 6, 9, 11, 12), ((20, 60), (30, 70), (35, 85), (40, 80), (50, 90))
OTHER_RECORDINGS = (
    "isone/case3.csv",
    "ringdown/PSDScase_Ex2MWB.mat",
    "ringdown/impulse_6508.csv",
    "ringdown/two_area_undamped.csv",
)

# The truth, and the record's strongest event, found with no hint of its time or frequency.
Case = tuple[str, Sighting | None]


def run(quick: bool) -> Iterator[Figure]:
    yield from on_plants(simulate(22 if quick else 220, SEED))
    yield from on_left_out_grid(20 if quick else 200)
    if data := public_data():
        yield from on_public_recordings(data)


def on_plants(events: Sequence[PlantEvent]) -> Iterator[Figure]:
    recordings = [prepare(event.recording) for event in events]
    cases = [(event.verdict, _strongest(recording)) for event, recording in zip(events, recordings, strict=True)]
    yield from whole_events("Nonlinear plants", cases)
    yield from windows("Nonlinear plants", cases)
    quiet = [recording for event, recording in zip(events, recordings, strict=True) if event.verdict == "none"]
    found = sum(truth == "none" and sighting is not None for truth, sighting in cases)
    yield Figure("Nonlinear plants: ambient records with an event", found, f"of {len(quiet)}")
    yield ambient(quiet)


def on_left_out_grid(count: int) -> Iterator[Figure]:
    events = simulate_events(SimulateSettings(grid=(LEFT_OUT_GRID,), events=count), SEED)
    cases = [(str(event.truth.verdict), _strongest(labelled(event).recording)) for event in events]
    yield from whole_events(LEFT_OUT_GRID, cases)
    yield from windows(LEFT_OUT_GRID, cases)


def on_public_recordings(data: Path) -> Iterator[Figure]:
    cases = [open_prepared([data / f"contest/Case{number}.zip"]) for number in CONTEST_CASES]
    spans = [(case, span_s) for case in cases for span_s in CONTEST_SPANS_S]
    groups = {
        "Contest cases, all forced": [diagnose(case) for case in cases],
        "Spans of them": [diagnose(case, Scope(*span_s)) for case, span_s in spans],
        "The spans alone": [diagnose(_excerpt(case, case.span(*span_s))) for case, span_s in spans],
    } | {name: [diagnose(open_prepared([data / name]))] for name in OTHER_RECORDINGS}
    for name, diagnoses in groups.items():
        firsts = [event for found in diagnoses for event in found.events[:1]]
        p_forced, counts = [event["p_forced"] for event in firsts], Counter(event["verdict"] for event in firsts)
        note = f"up to {max(p_forced):.2f}; of {len(diagnoses)}, {dict(counts)}"
        yield Figure(f"{name}: the least p_forced", min(p_forced), "", note=note)


def _excerpt(recording: Recording, part: slice) -> Recording:
    return replace(recording, **{name: getattr(recording, name)[..., part] for name in ("time_s", "values", "filled")})


def _strongest(recording: Recording) -> Sighting | None:
    return next((sighting_of(event, recording) for event in find_events(recording)), None)


def _plain_rule(sighting: Sighting) -> str:
    """What holds its amplitude for most of its time, and did not gather pace on the way there, is forced."""
    features = event_features(trace(sighting))
    return "forced" if features.plateau_share > 0.5 and features.rise_bend < 0.2 else "natural"


def whole_events(name: str, cases: Sequence[Case]) -> Iterator[Figure]:
    for nature in NATURES:
        own = [sighting for truth, sighting in cases if truth == nature]
        outcomes = Counter({"not found": own.count(None)})
        for judged in (load_detector().judge(sighting) for sighting in own if sighting):
            wrong = "wrong above 0.9" if max(judged.p_forced, 1 - judged.p_forced) > 0.9 else "wrong"
            outcomes[{nature: "right", "inconclusive": "inconclusive"}.get(judged.verdict, wrong)] += 1
        plain = sum(_plain_rule(sighting) == nature for sighting in own if sighting)
        note = ", ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common() if count)
        right, plain_right = (100 * count / len(own) for count in (outcomes["right"], plain))
        yield Figure(f"{name}: {nature} events right", right, "%", plain_right, "a rule on the envelope", note)


def windows(name: str, cases: Sequence[Case]) -> Iterator[Figure]:
    """The first channels on which each event was measured, cut from a little before its start."""
    for nature in NATURES:
        cut = np.array([_around_onset(sighting) for truth, sighting in cases if truth == nature and sighting])
        for what, x in (("single windows", cut.reshape(-1, WINDOW_SAMPLES)), (f"windows of {CLEAREST} channels", cut)):
            called = verdicts(load_detector().classify_or_explain(x, RATE_HZ)[0])
            note = f"{len(x)} windows, {np.mean(called == 'inconclusive'):.1%} inconclusive"
            yield Figure(f"{name}: {nature} {what} right", 100 * np.mean(called == nature), "%", note=note)


def _around_onset(sighting: Sighting) -> np.ndarray:
    values = sighting.recording.values[np.resize(sighting.rows, CLEAREST)]
    first = int(np.clip((sighting.start_s - LEAD_S) * RATE_HZ, 0, values.shape[1] - WINDOW_SAMPLES))
    return values[:, first : first + WINDOW_SAMPLES]


def ambient(recordings: Sequence[Recording]) -> Figure:
    x = np.vstack(
        [
            row[: len(row) // WINDOW_SAMPLES * WINDOW_SAMPLES].reshape(-1, WINDOW_SAMPLES)
            for recording in recordings
            for row, channel in zip(recording.values, recording.channels, strict=True)
            if channel.quantity != Quantity.CURRENT_ANGLE
        ]
    )
    judged = verdicts(load_detector().classify_or_explain(x, RATE_HZ)[0]) != "inconclusive"
    return Figure(
        "Nonlinear plants: ambient windows with a verdict", 100 * judged.mean(), "%", note=f"{len(x)} windows"
    )
