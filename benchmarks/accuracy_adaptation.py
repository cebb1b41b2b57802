"""What two dozen labelled events of a kind that the starter gets wrong do to the verdicts on it, and on all else."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from benchmarks.accuracy_verdicts import SEED
from benchmarks.multimachine.events import PlantEvent, simulate
from benchmarks.report import Figure
from engine.detection.detector import Detector, load_detector
from engine.signals.preparation import prepare
from engine.verdicts.course import Sighting, trace
from engine.verdicts.training import LabelledEvent

# A fault often throws such a plant straight onto its limit cycle, which then looks like forcing.
HARD_KIND, TAUGHT = "mistuned stabilizer and fault", 24


def _sighted(events: Sequence[PlantEvent]) -> list[tuple[str, Sighting]]:
    found = ((event.verdict, LabelledEvent(prepare(event.recording), False).find()) for event in events)
    return [(truth, sighting) for truth, sighting in found if sighting]


def _percent_wrong(detector: Detector, cases: Sequence[tuple[str, Sighting]]) -> float:
    return 100 * float(np.mean([detector.judge(sighting).verdict != truth for truth, sighting in cases]))


def run(quick: bool) -> Iterator[Figure]:
    hard = _sighted(simulate(TAUGHT + (16 if quick else 100), SEED + 1, (HARD_KIND,)))
    others = _sighted([event for event in simulate(22 if quick else 220, SEED) if event.kind != HARD_KIND])
    starter = load_detector()
    stage = starter.judging_stage.adapted([trace(sighting) for _, sighting in hard[:TAUGHT]], np.zeros(TAUGHT, bool))
    for name, cases in (("its kind", hard[TAUGHT:]), ("the other kinds", others)):
        after, before = (_percent_wrong(each, cases) for each in (replace(starter, event_stage=stage), starter))
        yield Figure(
            f"After {TAUGHT} events, not right on {name}", after, "%", before, "the starter", f"{len(cases)} events"
        )
