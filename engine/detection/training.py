"""Trains a detector from datasets, tests it on held-out events, and saves it with its evidence."""

import logging
from dataclasses import replace
from itertools import islice

import numpy as np

from engine.context import Context
from engine.datasets import Dataset, load_datasets
from engine.detection.detector import Detector, event_digests, load_detector
from engine.detection.evaluation import Assessment, assess, whole_events
from engine.detection.examples import MIN_EVENTS, labelled_windows, require_both_classes, window_shape
from engine.detection.fitting import Learned, cross_calibrated, fit_classifier, learn_features
from engine.detection.report_files import write_curves, write_predictions, write_splits
from engine.detection.results import DetectorTraining
from engine.detection.settings import TrainDetectorSettings
from engine.errors import InputError
from engine.learning.device import choose_device
from engine.verdicts.training import fit_event_stage

logger = logging.getLogger(__name__)

MAX_WHOLE_EVENTS = 1000
FEW_TEST_EVENTS = 20


def train_detector(settings: TrainDetectorSettings, context: Context) -> DetectorTraining:
    choose_device(context.device)
    dataset = load_datasets(settings.datasets, settings.rate_hz)
    start = load_detector(settings.start_from) if settings.fine_tune or settings.start_from else None
    if start and settings.window_s and round(settings.window_s * start.rate_hz) != start.samples:
        raise InputError(f"fine-tuning keeps the detector's window of {start.window_s:g} s; leave the length out")
    samples, rate_hz = (start.samples, start.rate_hz) if start else window_shape(dataset, settings.window_s)
    examples, notes = labelled_windows(dataset, samples, rate_hz)
    # Fine-tuning keeps C and gamma, so it needs no folds.
    require_both_classes(examples, MIN_EVENTS - 1 if start else MIN_EVENTS)
    if start:
        examples = replace(examples, already_learned=examples.already_learned | start.knows(examples.event.tolist()))
    train, test = examples.split(settings.test_share, context.seed)
    logger.info("Training on %d windows and testing on %d", len(train), len(test))

    extractor = start.extractor if start else None
    learned = learn_features(train, test, rate_hz, settings, context.stage(0, 0.6), extractor)
    detector, search = fit_classifier(learned, settings, context.stage(0.6, 0.7), start)
    if settings.calibration_share and not (start or learned.kept_back):
        detector = cross_calibrated(detector, train, settings, context.stage(0.7, 0.85))
    context.progress(0.85, "Fitting the event stage")
    detector = _with_event_stage(detector, start, dataset, learned)
    context.progress(0.92, "Testing on held-out events")
    assessment = assess(detector, test, rate_hz, dataset)
    if len(assessment.events) < FEW_TEST_EVENTS:
        notes.append(f"Only {len(assessment.events)} events are held out, so these figures are rough.")
    if not start:
        notes += _beside_the_starter(assessment)
    limits = [
        f"{'Fine-tuned' if start else 'Trained'} on {sum(train.events_by_class()):,} events, "
        f"in windows of {detector.window_s:g} s at {rate_hz:g} Hz.",
        "Its figures hold for data like its own; measure it on other grids and meters before relying on it there.",
    ]
    known = event_digests(train.event.tolist()) | (start.trained_on if start else set())
    detector = replace(detector, metrics=assessment.metrics, limits=limits, trained_on=known)
    detector.save(context.folder)

    sides = {"train": train, "test": test}
    if learned.kept_back:
        sides |= {"train": train.without(learned.kept_back.event), "calibration": learned.kept_back}
    write_splits(context.folder, sides)
    write_predictions(context.folder, assessment)
    grid = search and {"penalties": settings.penalties, "gammas": settings.gammas, "scores": search.scores.tolist()}
    write_curves(context.folder, detector, assessment, context.seed, history=learned.history, search=grid)
    return {
        "metrics": detector.metrics,
        **assessment.confusions(),
        "test_set": test.identity(),
        "split": [
            {"side": side, "windows": len(part), "natural": natural, "forced": forced}
            for side, part in sides.items()
            for natural, forced in [part.events_by_class()]
        ],
        "window_s": detector.window_s,
        "rate_hz": rate_hz,
        "fine_tuned": start is not None,
        "svm": {
            "penalty": round(detector.svm.penalty.item(), 6),
            "gamma": round(detector.svm.gamma.item(), 6),
            "support_vectors": len(detector.svm.support),
            "components": detector.svm.support.shape[1],
        },
        "events_judged_by": sorted({event.judged_by for event in assessment.events}),
        "model_version": detector.version,
        "notes": notes,
    }


def _beside_the_starter(assessment: Assessment) -> list[str]:
    try:
        p_forced = load_detector().classify(assessment.windows.x, assessment.rate_hz)
    except InputError:
        return []
    accuracy = np.mean((p_forced > 0.5) == assessment.windows.y)
    if accuracy <= assessment.metrics["accuracy"]:
        return []
    return [f"The bundled starter does better on these windows, with {accuracy:.1%}. Consider fine-tuning it instead."]


def _with_event_stage(detector: Detector, start: Detector | None, dataset: Dataset, learned: Learned) -> Detector:
    """Adapts the starting event stage to the whole events among those trained on, or else keeps it as it is."""
    base = (start if start and start.event_stage else load_detector()).event_stage
    assert base, "the starter has an event stage"
    # Events that the first stage has not learned show how far it can be trusted.
    wanted = set((learned.kept_back or learned.seen).event.tolist())
    events = [example for _, example in islice(whole_events(dataset, wanted), MAX_WHOLE_EVENTS)]
    return replace(detector, event_stage=fit_event_stage(events, detector, base))
