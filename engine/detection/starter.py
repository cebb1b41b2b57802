"""The recipe of the starter detector, from simulation alone."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from itertools import islice

import numpy as np
import torch

from engine.context import Context
from engine.detection import event_stage, gate
from engine.detection.array_encoder import ArrayEncoder
from engine.detection.detector import Detector, event_digests
from engine.detection.event_stage import EventStage
from engine.detection.examples import USUAL_RATE_HZ, Examples, spread_over_events
from engine.detection.fitting import fit_classifier, learn_features, train_encoder
from engine.detection.gate import Gate
from engine.detection.settings import Pipeline
from engine.detection.starter_events import (
    LEFT_OUT_GRID,
    Seen,
    ambient_windows,
    archetype_events,
    controlled_events,
    grid_events,
)
from engine.detection.svm_training import balanced_weights, calibrate, fit_projection, fit_svm
from engine.events.settings import FINDER
from engine.learning.metrics import classification_metrics
from engine.simulation.archetypes.converters import Converters
from engine.simulation.archetypes.machines import Machines
from engine.verdicts.features import Features
from engine.verdicts.views import PHASE_TRACKS, STEPS

SUBSYNCHRONOUS_RATE_HZ, SUBSYNCHRONOUS_SHORTEST_SHARE = 300.0, 0.05

_WINDOWS = Pipeline(epochs=10, altered_copies=0, calibration_share=0.06, last_dropout=0.05)
_EVENTS = Pipeline(wavelet=event_stage.WAVELET, widths=(32, 48, 48, 48), epochs=14, pca_variance=0.97)
_GATE = Pipeline(wavelet=gate.WAVELET, widths=(16, 16, 16, 16), epochs=6, last_dropout=0)
_EVENT_PENALTY, _EVENT_GAMMA, _SVM_EVENTS, _ANCHORS = 1.0, 0.005, 12_000, 1500
# Nonlinear machines' and converters' events, and ambient windows, for each of the linear archetypes.
_MACHINES_SHARE, _CONVERTERS_SHARE, _AMBIENT_SHARE = 0.5, 0.3, 1.0
_JITTER, _TRACK_DROPOUT = 0.1, 0.08
_DISTORTED, _AT_ONCE_CYCLES, _AT_ONCE_KEPT_EVERY = 0.2, 3, 3
_AMBIENT_PASSING = 0.02
_TEST_EVENTS = 400
# One event in this many is kept back, to calibrate the probabilities.
_KEPT_BACK_EVERY = 12


def build_starter(on_grids: int, archetypes: int, context: Context) -> Detector:
    """From this many records of events on the training grids, and this many on random linear systems."""
    seed, machines, converters = (
        context.seed,
        round(_MACHINES_SHARE * archetypes),
        round(_CONVERTERS_SHARE * archetypes),
    )
    of_grids = _take(grid_events(seed), on_grids, context.stage(0, 0.15))
    of_machines = _take(controlled_events(Machines, machines, seed), machines, context.stage(0.15, 0.25))
    of_converters = _take(controlled_events(Converters, converters, seed), converters, context.stage(0.25, 0.35))
    linear = _take(archetype_events(seed), archetypes, context.stage(0.35, 0.65))
    unseen = _take(grid_events(seed, [LEFT_OUT_GRID]), min(on_grids, _TEST_EVENTS), context.stage(0.65, 0.67))
    ambient = ambient_windows(round(_AMBIENT_SHARE * archetypes), np.random.default_rng([seed, 3]))

    stage = fit_event_stage(of_grids + of_machines + of_converters + linear, context.stage(0.7, 0.82))
    detector = fit_windows(of_grids + of_machines + linear, USUAL_RATE_HZ, context.stage(0.82, 0.92))
    faster = fit_windows(of_converters + linear[::2], SUBSYNCHRONOUS_RATE_HZ, context.stage(0.92, 0.97))
    faster = replace(faster, shortest_share=SUBSYNCHRONOUS_SHORTEST_SHARE, limits=_limits(faster))

    windows = _windows(unseen)
    metrics = classification_metrics(windows.y, (detector.classify(windows.x, USUAL_RATE_HZ) > 0.5).astype(int))
    metrics["event_accuracy"] = float(np.mean((stage.svm(_points(stage, unseen)) > 0) == _events(unseen).y))
    return replace(
        detector,
        event_stage=stage,
        gate=fit_gate(detector, of_grids + of_machines + of_converters + linear, ambient, context.stage(0.97, 1)),
        subsynchronous=faster,
        metrics=metrics,
        limits=_limits(detector),
        trained_on=event_digests(item.name for item in of_grids),
        finder=asdict(FINDER),
    )


def _limits(detector: Detector) -> list[str]:
    return [
        "Trained on simulation alone: the Kundur, IEEE 14, NPCC and WECC 179 grids, and small random systems.",
        f"It reads windows of {detector.window_s:g} s at {detector.rate_hz:g} Hz, and whole events of any length.",
        "A limit cycle whose growth the record missed looks like forcing, and is usually called forced.",
    ]


def _take(events: Iterable[Seen], count: int, context: Context) -> list[Seen]:
    taken: list[Seen] = []
    for item in islice(events, count):
        context.progress(len(taken) / count, "Simulating and measuring events")
        taken.append(item)
    return taken


def _is_typical(place: int, item: Seen) -> bool:
    """The nonlinear systems are hit harder than real ones, so too many limit cycles are far from sinusoidal or begin at
    their full size. Kept, they would teach that such forcing is natural."""
    if item.kind != "unstable control":
        return True
    features = Features.from_vector(item.knowledge)
    at_once = features.rise_cycles < _AT_ONCE_CYCLES and features.swells == 1
    return features.strongest_harmonic < _DISTORTED and not (at_once and place % _AT_ONCE_KEPT_EVERY)


def fit_event_stage(seen: Sequence[Seen], context: Context) -> EventStage:
    seen = [item for place, item in enumerate(seen) if _is_typical(place, item)]
    events, knowledge = _events(seen), np.array([item.knowledge for item in seen])
    kept_back = np.unique(events.event, return_inverse=True)[1] % _KEPT_BACK_EVERY == 0
    network = train_encoder(events[~kept_back], _EVENTS, context, _varied)
    encode = ArrayEncoder(network, _EVENTS.wavelet, STEPS)
    deep = np.vstack([encode(views) for views in np.array_split(events.x, 1 + len(events) // 200)])
    fused = np.hstack([knowledge, deep])
    projection = fit_projection(fused[~kept_back], _EVENTS)
    points = replace(events, x=projection(fused))
    train, kept = points[~kept_back].at_most(_SVM_EVENTS, context.seed), points[kept_back]
    svm = fit_svm(train.x, train.y, balanced_weights(train.y), _EVENT_PENALTY, _EVENT_GAMMA)
    slope = calibrate(svm(kept.x), kept.y, len(kept))
    whitening = np.diag(1 / train.x.std(axis=0))
    whitening /= np.quantile(np.linalg.norm(train.x @ whitening, axis=1), 0.99)
    anchors = train.x[spread_over_events(train.event, _ANCHORS, context.seed)]
    svm = replace(svm, weights=svm.weights * slope, bias=np.array(svm.bias * slope))
    return EventStage(network, projection, svm, whitening.astype(np.float32), anchors.astype(np.float32))


def _varied(views: torch.Tensor) -> torch.Tensor:
    """Without this, the network learns its events by heart, and the simulators' fine detail with them."""
    each_track = views[..., :1]
    views[:, PHASE_TRACKS] *= torch.randn_like(views[:, :1, :1]).sign()
    return (views + _JITTER * torch.randn_like(each_track)) * (torch.rand_like(each_track) > _TRACK_DROPOUT)


def fit_windows(seen: Sequence[Seen], rate_hz: float, context: Context) -> Detector:
    windows = _windows(seen)
    learned = learn_features(windows, windows, rate_hz, _WINDOWS, context.stage(0, 0.8))
    return fit_classifier(learned, _WINDOWS, context.stage(0.8, 1))[0]


def fit_gate(detector: Detector, seen: Sequence[Seen], ambient: np.ndarray, context: Context) -> Gate:
    """A healthy mode that is shaken harder looks like ambient noise in one window, so it teaches neither class."""
    swings = _windows([item for item in seen if item.kind != "noise-driven swing"]).at_most(
        2 * len(ambient), context.seed
    )
    quiet, kept_back = np.split(detector.extractor.describe(ambient).views, [len(ambient) * 4 // 5])
    tracks = np.concatenate([quiet, detector.extractor.describe(swings.x).views])
    rows = np.arange(len(tracks))
    examples = Examples(tracks, (rows >= len(quiet)).astype(int), rows.astype(str))
    return Gate(train_encoder(examples, _GATE, context)).passing(_AMBIENT_PASSING, kept_back)


def _events(seen: Sequence[Seen]) -> Examples:
    forced, names = np.array([item.forced for item in seen], int), np.array([item.name for item in seen])
    return Examples(np.array([item.view for item in seen]), forced, names)


def _points(stage: EventStage, seen: Sequence[Seen]) -> np.ndarray:
    return stage.points(np.array([item.knowledge for item in seen]), _events(seen).x)


def _windows(seen: Sequence[Seen]) -> Examples:
    owners = [item for item in seen for _ in item.windows]
    forced, names = np.array([item.forced for item in owners], int), np.array([item.name for item in owners])
    return Examples(np.vstack([item.windows for item in seen]), forced, names)
