"""Trains a detector from datasets, tests it on held-out events, and saves it with its evidence."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice

import numpy as np

from engine.context import Context
from engine.datasets import Dataset, load_datasets
from engine.detection.conditioning import without_mains
from engine.detection.detector import event_digests, load_detector
from engine.detection.evaluation import Assessment, assess, whole_events
from engine.detection.examples import MIN_EVENTS, Examples, labelled_windows, require_both_classes, window_shape
from engine.detection.fitting import cross_calibrated, fit_classifier, learn_features
from engine.detection.report_files import write_curves, write_predictions, write_splits
from engine.detection.results import DetectorTraining
from engine.detection.settings import TrainDetectorSettings
from engine.detection.starting import Start, as_read_by, choose_start
from engine.errors import InputError
from engine.learning.device import choose_device
from engine.verdicts.course import Sighting
from engine.verdicts.training import LabelledEvent, recording_of

logger = logging.getLogger(__name__)

MAX_WHOLE_EVENTS = 500
FEW_TEST_EVENTS = 20


def train_detector(settings: TrainDetectorSettings, context: Context) -> DetectorTraining:
    choose_device(context.device)
    dataset = load_datasets(settings.datasets, settings.rate_hz)
    starts, samples, rate_hz = _possible_starts(settings, dataset)
    examples, notes = labelled_windows(dataset, samples, rate_hz)
    # Fine-tuning keeps C and gamma, so it needs no folds.
    require_both_classes(examples, MIN_EVENTS - 1 if all(each.detector for each in starts) else MIN_EVENTS)
    if base := starts[0].detector:
        examples = replace(examples, already_learned=examples.already_learned | base.knows(examples.event.tolist()))
    train, test = examples.split(settings.test_share, context.seed)
    chosen = starts[0]
    if not settings.from_nothing:
        chosen, why = choose_start(starts, train, rate_hz, settings, context.stage(0, 0.3))
        notes += why
    start, train = chosen.detector, train if chosen.with_synthetic else train[~train.is_synthetic]
    logger.info("Training on %d windows and testing on %d", len(train), len(test))

    # A training that the starter beats is still run, for its curves.
    read, watched = (as_read_by(start, part, rate_hz) for part in (train, test))
    extractor = start.extractor if start else None
    learned = learn_features(read, watched, rate_hz, settings, context.stage(0.3, 0.65), extractor)
    detector, search = fit_classifier(learned, settings, context.stage(0.65, 0.7), start)
    if start and not chosen.learns:
        detector = replace(start, subsynchronous=None, finder=None)
    elif settings.calibration_share and not (start or learned.kept_back):
        detector = cross_calibrated(detector, read, settings, context.stage(0.7, 0.85))
    context.progress(0.85, "Adapting the verdict on whole events")
    detector = replace(detector, event_stage=start.event_stage if start else None)
    detector = detector.taught(_sighted(dataset, train, rate_hz))
    context.progress(0.92, "Testing on held-out events")
    assessment = assess(detector, test, rate_hz, dataset)
    if len(assessment.events) < FEW_TEST_EVENTS:
        notes.append(f"Only {len(assessment.events)} events are held out, so these figures are rough.")
    if not start:
        notes += _beside_the_starter(assessment)
    limits = [
        f"{'Fine-tuned' if start else 'Trained'} on {sum(train.events_by_class()):,} events, "
        f"in windows of {detector.window_s:g} s at {detector.rate_hz:g} Hz.",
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
        "rate_hz": detector.rate_hz,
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


def _possible_starts(settings: TrainDetectorSettings, dataset: Dataset) -> tuple[list[Start], int, float]:
    """The plainest first, with the samples and the rate at which the data is cut."""
    if settings.fine_tune or settings.start_from:
        return _fine_tuning(settings, dataset)
    samples, rate_hz = window_shape(dataset, settings.window_s)
    starter = load_detector().reader_of(samples, rate_hz)
    if (
        settings.from_nothing
        or settings.window_s
        or settings.changed_architecture
        or not starter.takes(samples, rate_hz)
    ):
        return [Start(None)], samples, rate_hz
    return [Start(starter, learns=False), Start(starter), Start(None)], samples, rate_hz


def _fine_tuning(settings: TrainDetectorSettings, dataset: Dataset) -> tuple[list[Start], int, float]:
    """The data is cut to the detector's window, unless its own windows are shorter and can be stretched."""
    start = load_detector(settings.start_from)
    with suppress(InputError):
        samples, rate_hz = window_shape(dataset, None)
        start = start.reader_of(samples, rate_hz)
        if samples / rate_hz < start.window_s and start.takes(samples, rate_hz) and not settings.window_s:
            return [Start(start)], samples, rate_hz
    if settings.window_s and round(settings.window_s * start.rate_hz) != start.samples:
        raise InputError(f"fine-tuning keeps the detector's window of {start.window_s:g} s; leave the length out")
    return [Start(start)], start.samples, start.rate_hz


def _sighted(dataset: Dataset, train: Examples, rate_hz: float) -> Iterator[tuple[Sighting, bool]]:
    """The real training events: whole where the data has them so, and otherwise from one window of each."""
    real = train[~train.is_synthetic]
    whole = list(islice(whole_events(dataset, set(real.event.tolist())), MAX_WHOLE_EVENTS))
    rest = real.without(name for name, _ in whole)
    rest = rest.at_most(min(sum(rest.events_by_class()), MAX_WHOLE_EVENTS - len(whole)), 0)
    examples = [example for _, example in whole]
    examples += [
        LabelledEvent(recording_of(x[None], rate_hz), bool(y))
        for x, y in zip(without_mains(rest.x, rate_hz), rest.y, strict=True)
    ]
    return ((sighting, example.forced) for example in examples if (sighting := example.find()))
