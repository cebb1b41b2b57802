"""Trains HKD-SVM on labelled windows: first the features, then the classifier on them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch.nn import functional

from engine.context import Context
from engine.detection.augmentation import altered
from engine.detection.detector import Detector
from engine.detection.envelopes import STEPS
from engine.detection.examples import Examples, spread_over_events
from engine.detection.extraction import Described, Extractor
from engine.detection.features import feature_names
from engine.detection.network import Network
from engine.detection.settings import Pipeline
from engine.detection.svm_training import (
    Search,
    calibrate,
    fit_projection,
    fit_svm,
    search_svm,
)
from engine.learning.device import choose_device, one_thread
from engine.learning.splits import folds_by_event
from engine.learning.state import module_arrays
from engine.learning.training import History, Schedule, fit, in_batches, seed_torch

# With fewer in a class, no event can be spared for calibration.
MIN_EVENTS_TO_KEEP_BACK = 20
CROSS_CALIBRATION_FOLDS, CROSS_CALIBRATION_WINDOWS = 3, 900
# Batches shrink on little data, so that an epoch still moves the network.
MIN_STEPS_PER_EPOCH = 16
WATCHED_WINDOWS = 256
# An SVM's training time grows with the square of its windows, and a classification's in proportion.
SVM_WINDOWS_WITH_COPIES, SVM_WINDOWS = 6000, 12_000
# Of the learning rate. Faster tuning moves the features away from the old support vectors.
FINE_TUNING_RATE = 0.02


Vary = Callable[[torch.Tensor], torch.Tensor]


def _as_they_are(views: torch.Tensor) -> torch.Tensor:
    return views


@dataclass(frozen=True)
class Learned:
    extractor: Extractor
    history: History
    # Features of what the network trained on, and of the events kept back from it.
    seen: Examples
    kept_back: Examples | None


def learn_features(
    train: Examples,
    watched: Examples,
    rate_hz: float,
    pipeline: Pipeline,
    context: Context,
    start: Extractor | None = None,
) -> Learned:
    """Train the encoder. `watched` only gives the learning curve: nothing is fitted to it or chosen by it."""
    kept_back = None
    if pipeline.calibration_share and min(train.events_by_class(testable_only=True)) >= MIN_EVENTS_TO_KEEP_BACK:
        train, kept_back = train.split(pipeline.calibration_share, context.seed)
    extractor = start or Extractor(pipeline, train.x.shape[1], rate_hz, feature_names(pipeline.feature_groups), {})

    context.progress(0, "Computing the knowledge features")
    random = np.random.default_rng(context.seed)
    copies = 1 + pipeline.altered_copies
    parts = [extractor.describe(altered(train.x, train.y, random) if copy else train.x) for copy in range(copies)]
    described = Described(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))
    y, event = np.tile(train.y, copies), np.tile(train.event, copies)
    history: History = []
    if extractor.architecture.encoder != "none":
        seed_torch(context.seed)
        network = Network.trained(start.architecture, start.weights) if start else Network(pipeline)
        watched = watched.at_most(WATCHED_WINDOWS, context.seed)
        watched = replace(watched, x=extractor.describe(watched.x).views)
        views = replace(train, x=described.views, y=y, event=event)
        with one_thread(extractor.architecture.view == "tracks"):
            history = _train(network, views, watched, pipeline, context.stage(0.1, 0.95), bool(start))
        extractor = replace(extractor, weights=module_arrays(network))
    rows = spread_over_events(event, SVM_WINDOWS_WITH_COPIES if copies > 1 else SVM_WINDOWS, context.seed)
    features = extractor.fuse(Described(described.knowledge[rows], described.views[rows]))
    seen = replace(train, x=features, y=y[rows], event=event[rows])
    return Learned(extractor, history, seen, replace(kept_back, x=extractor(kept_back.x)) if kept_back else None)


def train_encoder(
    views: Examples, pipeline: Pipeline, context: Context, vary: Vary = _as_they_are
) -> dict[str, np.ndarray]:
    """The weights of a new network that has learned the classes of these tracks, each batch changed by `vary`."""
    seed_torch(context.seed)
    network = Network(pipeline, views.x.shape[1])
    with one_thread():
        _train(network, views, views.at_most(WATCHED_WINDOWS, context.seed), pipeline, context, False, vary)
    return module_arrays(network)


def fit_classifier(
    learned: Learned, pipeline: Pipeline, context: Context, start: Detector | None = None
) -> tuple[Detector, Search | None]:
    if start:
        return _refit_classifier(learned, start), None
    seen = learned.seen
    projection = fit_projection(seen.x, pipeline)
    real = seen.real()
    search = search_svm(projection(real.x), real.y, real.event, pipeline, context.stage(0, 0.7))
    context.progress(0.7, "Fitting the SVM")
    svm = fit_svm(projection(seen.x), seen.y, seen.weights(), search.penalty, search.gamma)
    slope = calibrate(search.decisions, real.y[search.rows], sum(real.events_by_class()))
    return _calibrated(Detector(learned.extractor, projection, svm, slope), learned.kept_back), search


def cross_calibrated(detector: Detector, train: Examples, pipeline: Pipeline, context: Context) -> Detector:
    """Where no events could be kept back, smaller detectors show how far one like it holds on events new to it."""
    some = train.real().at_most(CROSS_CALIBRATION_WINDOWS, context.seed)
    fold, decisions = folds_by_event(some.y, some.event, CROSS_CALIBRATION_FOLDS, context.seed), np.zeros(len(some))
    for number in np.unique(fold):
        context.progress(number / CROSS_CALIBRATION_FOLDS, "Calibrating on events left out in turn")
        quiet, left_out = Context(seed=context.seed, device=context.device), some[fold == number]
        if not all((rest := some[fold != number]).events_by_class()):
            continue
        learned = learn_features(rest, left_out, detector.rate_hz, pipeline, quiet)
        seen, projection = learned.seen, fit_projection(learned.seen.x, pipeline)
        svm = fit_svm(
            projection(seen.x), seen.y, seen.weights(), detector.svm.penalty.item(), detector.svm.gamma.item()
        )
        decisions[fold == number] = svm(projection(learned.extractor(left_out.x)))
    return replace(detector, slope=calibrate(decisions, some.y, sum(some.events_by_class())))


def _refit_classifier(learned: Learned, start: Detector) -> Detector:
    """The old support vectors stand for all that the detector learned before, and the new windows join them."""
    seen, old = learned.seen, start.svm
    points, y = np.vstack([start.projection(seen.x), old.support]), np.append(seen.y, old.weights > 0)
    weights = np.append(seen.weights(), np.ones(len(old.weights)))
    svm = fit_svm(points, y, weights, old.penalty.item(), old.gamma.item())
    tuned = Detector(learned.extractor, start.projection, svm, start.slope, shortest_share=start.shortest_share)
    return _calibrated(tuned, learned.kept_back)


def _calibrated(detector: Detector, unseen: Examples | None) -> Detector:
    """The folds of the search share one network, which has seen them all; events that it has not seen are better."""
    if unseen is None:
        return detector
    return replace(detector, slope=calibrate(detector.decide(unseen.x), unseen.y, sum(unseen.events_by_class())))


def _train(
    network: Network,
    train: Examples,
    watched: Examples,
    pipeline: Pipeline,
    context: Context,
    tuning: bool,
    vary: Vary = _as_they_are,
) -> History:
    device = choose_device(context.device)
    network.to(device)
    x, y, watched_x, watched_y = (torch.as_tensor(a, device=device) for a in (train.x, train.y, watched.x, watched.y))
    weights = torch.tensor(train.weights(), dtype=torch.float32, device=device)

    def batch_loss(rows: torch.Tensor) -> torch.Tensor:
        # While tuning, the normalization keeps its statistics, which a few events would skew.
        network.train(not tuning)
        losses = functional.cross_entropy(network(vary(x[rows])), y[rows], reduction="none")
        return (losses * weights[rows]).sum() / weights[rows].sum()

    def validate() -> dict[str, float]:
        scores = in_batches(network, watched_x)
        return {
            "held_out_loss": functional.cross_entropy(scores, watched_y).item(),
            "held_out_accuracy": (scores.argmax(dim=1) == watched_y).float().mean().item(),
        }

    # A fixed softmax layer keeps the tuned features where the old support vectors expect them.
    network.softmax.requires_grad_(not tuning)
    batch_size = min(pipeline.batch_size, max(8, len(y) // MIN_STEPS_PER_EPOCH))
    learning_rate = pipeline.learning_rate * (FINE_TUNING_RATE if tuning else 1)
    # Tracks are too small to gain from half precision.
    schedule = Schedule(pipeline.epochs, batch_size, learning_rate, mixed_precision=x.shape[2] > STEPS)
    return fit(network, batch_loss, len(y), schedule, context, validate)
