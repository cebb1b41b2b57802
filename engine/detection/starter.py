"""The recipe of the starter detector: both stages, from simulation alone."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from engine.context import Context
from engine.detection.detector import Detector, event_digests
from engine.detection.examples import USUAL_RATE_HZ, Examples
from engine.detection.fitting import fit_classifier, learn_features
from engine.detection.settings import Pipeline
from engine.detection.starter_events import LEFT_OUT_GRID, Named, archetype_events, grid_events
from engine.learning.metrics import classification_metrics
from engine.samples import USUAL_WINDOW_S
from engine.verdicts.classifier import Evidence, cut_windows, votes_on, voting_windows
from engine.verdicts.features import Features, event_features
from engine.verdicts.training import fit_networks, fit_pooling

LIMITS = [
    "Trained on simulation alone: the Kundur, IEEE 14, NPCC and WECC 179 grids, and small random systems.",
    f"HKD-SVM reads windows of {USUAL_WINDOW_S:g} s at {USUAL_RATE_HZ:g} Hz. "
    "Shorter records and faster oscillations are judged on the physics of the whole event alone.",
    "A limit cycle whose growth the record missed looks like forcing, and is usually called forced.",
]

_WINDOWS_PER_EVENT = 3
_TEST_EVENTS = 200
# One event in this many is kept back, to weigh the two stages against each other and calibrate the result.
_KEPT_BACK_EVERY = 7


@dataclass(frozen=True)
class _Seen:
    name: str
    forced: bool
    features: Features
    windows: np.ndarray


def build_starter(on_grids: int, archetypes: int, context: Context) -> Detector:
    """From this many events on the training grids, and this many on random small systems."""
    seed = context.seed
    seen = _look_at(grid_events(seed), on_grids, _KEPT_BACK_EVERY, context.stage(0, 0.4))
    seen += _look_at(archetype_events(seed), archetypes, _KEPT_BACK_EVERY, context.stage(0.4, 0.75))
    unseen = _look_at(grid_events(seed, [LEFT_OUT_GRID]), min(on_grids // 2, _TEST_EVENTS), 1, context.stage(0.75, 0.8))
    train = [item for item, kept_back in seen if not kept_back]
    kept, test = ([item for item, kept_back in items if kept_back] for items in (seen, unseen))

    pipeline = Pipeline()
    learned = learn_features(_windows(train), _windows(kept), USUAL_RATE_HZ, pipeline, context.stage(0.8, 0.9))
    detector = fit_classifier(learned, pipeline, context.stage(0.9, 0.95))[0]
    context.progress(0.95, "Fitting the event stage")
    # The grids' events are fewer and more like real ones, so they count twice.
    weighted = train + [item for item in train if not item.name.startswith("archetype")]
    stage = fit_networks([item.features for item in weighted], _labels(weighted), seed)
    stage = fit_pooling(stage, _evidence(kept, detector), _labels(kept), features_too=False)

    windows = _windows(test)
    metrics = classification_metrics(windows.y, (votes_on(windows.x, detector) > 0.5).astype(int))
    metrics["event_accuracy"] = float(np.mean((stage.p_forced(_evidence(test, detector)) > 0.5) == _labels(test)))
    known = event_digests(item.name for item, _ in seen[:on_grids])
    return replace(detector, event_stage=stage, metrics=metrics, limits=LIMITS, trained_on=known)


def _look_at(examples: Iterable[Named], count: int, kept_back_every: int, context: Context) -> list[tuple[_Seen, bool]]:
    """Those in which the event is found, and whether each is kept back."""
    rng = np.random.default_rng(context.seed)
    seen = []
    for index, (name, example) in enumerate(islice(examples, count)):
        context.progress(index / count, "Simulating and measuring events")
        if not (event := example.find()):
            continue
        kept_back = index % kept_back_every == 0
        if kept_back:
            windows = voting_windows(event, USUAL_WINDOW_S, USUAL_RATE_HZ)
        else:
            # Users classify windows from any channel, cut anywhere.
            rows = rng.permutation(event.clear_rows[:12])[:_WINDOWS_PER_EVENT]
            latest_s = max(event.start_s, event.end_s - 0.8 * USUAL_WINDOW_S)
            starts_s = [event.start_s - rng.uniform(0, 0.5) * USUAL_WINDOW_S] * 2 + [
                rng.uniform(event.start_s, latest_s)
            ]
            cuts = zip(rows[:, None], starts_s, strict=False)
            windows = np.vstack([cut_windows(event, *cut, USUAL_WINDOW_S, USUAL_RATE_HZ) for cut in cuts])
        seen.append((_Seen(name, example.forced, event_features(event), windows), kept_back))
    return seen


def _labels(seen: list[_Seen]) -> np.ndarray:
    return np.array([item.forced for item in seen])


def _windows(seen: list[_Seen]) -> Examples:
    counts = [len(item.windows) for item in seen]
    names = np.repeat([item.name for item in seen], counts)
    return Examples(np.vstack([item.windows for item in seen]), np.repeat(_labels(seen), counts).astype(int), names)


def _evidence(seen: list[_Seen], detector: Detector) -> list[Evidence]:
    votes = np.split(votes_on(_windows(seen).x, detector), np.cumsum([len(item.windows) for item in seen]))
    return [Evidence(item.features, own) for item, own in zip(seen, votes, strict=False)]
