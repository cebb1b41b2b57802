"""What two dozen labelled events of a kind that the starter gets wrong do to the verdicts on it, and on all else."""

from collections.abc import Iterator, Sequence

import numpy as np

from benchmarks.accuracy_verdicts import SEED
from benchmarks.multimachine.events import PlantEvent, simulate
from benchmarks.report import Figure
from engine.detection.detector import Detector, load_detector
from engine.signals.preparation import prepare
from engine.verdicts.course import Sighting
from engine.verdicts.training import LabelledEvent

# A fault often throws such a plant straight onto its limit cycle, which then looks like forcing.
HARD_KIND, TAUGHT = "mistuned stabilizer and fault", 24


def _sighted(events: Sequence[PlantEvent]) -> list[tuple[str, Sighting]]:
    found = ((event.verdict, LabelledEvent(prepare(event.recording), False).find()) for event in events)
    return [(truth, sighting) for truth, sighting in found if sighting]


def _percent_wrong(detector: Detector, cases: Sequence[tuple[str, Sighting]]) -> float:
    return 100 * float(np.mean([detector.judge(sighting).verdict != truth for truth, sighting in cases]))


def run(quick: bool) -> Iterator[Figure]:
    draws, tested = (1, 16) if quick else (5, 150)
    hard = _sighted(simulate(draws * TAUGHT + tested, SEED + 1, (HARD_KIND,)))
    others = _sighted([event for event in simulate(22 if quick else 220, SEED) if event.kind != HARD_KIND])
    starter = load_detector()
    taught = [starter.taught((each, False) for _, each in hard[n * TAUGHT :][:TAUGHT]) for n in range(draws)]
    for name, cases in (("its kind", hard[draws * TAUGHT :]), ("the other kinds", others)):
        before, *after = (_percent_wrong(each, cases) for each in (starter, *taught))
        note = f"{len(cases)} events; by draw {', '.join(f'{each:.1f}' for each in after)}"
        title = f"After {TAUGHT} events, not right on {name}"
        yield Figure(title, float(np.mean(after)), "%", before, "the starter", note)
