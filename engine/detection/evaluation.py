"""How well a detector does on labelled windows and events."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from engine.datasets import Dataset
from engine.detection.detector import Detector
from engine.detection.examples import CLASSES, Examples
from engine.detection.results import Confusions
from engine.learning.metrics import calibration_error, classification_metrics, confusion
from engine.samples import FORCED, UNLABELLED
from engine.verdicts.training import LabelledEvent, recording_of

VERDICTS = (*CLASSES, "inconclusive")


def whole_events(dataset: Dataset, wanted: Collection[str]) -> Iterator[tuple[str, LabelledEvent]]:
    """The wanted events that have all their channels: labelled recordings, and sample sets of events."""
    for found in dataset.recordings:
        for label in found.labels:
            if label.verdict != "none" and label.event in wanted:
                forced = label.verdict == "forced"
                yield (
                    label.event,
                    LabelledEvent(found.recording, forced, label.start_s, label.end_s, label.frequency_hz),
                )
    for events in (found for found in dataset.sample_sets if found.layout == "events"):
        for x, y, name in zip(events.x, events.y, events.event.tolist(), strict=True):
            if y != UNLABELLED and name in wanted:
                yield name, LabelledEvent(recording_of(x, events.rate_hz), bool(y == FORCED))


@dataclass(frozen=True)
class JudgedEvent:
    event: str
    truth: str
    verdict: str
    p_forced: float | None
    # An event that is only a heap of windows has no onset or mode shape, so the event stage cannot judge it.
    judged_by: str


@dataclass(frozen=True)
class Assessment:
    windows: Examples
    rate_hz: float
    p_forced: np.ndarray
    events: list[JudgedEvent]

    @property
    def called(self) -> np.ndarray:
        return (self.p_forced > 0.5).astype(int)

    @property
    def metrics(self) -> dict[str, float]:
        return {
            **classification_metrics(self.windows.y, self.called),
            "calibration_error": calibration_error(self.windows.y, self.p_forced),
            "event_accuracy": float(np.mean([event.verdict == event.truth for event in self.events])),
        }

    def confusions(self) -> Confusions:
        truth = [VERDICTS.index(event.truth) for event in self.events]
        called = [VERDICTS.index(event.verdict) for event in self.events]
        return {
            "confusion": {"labels": list(CLASSES), "counts": confusion(self.windows.y, self.called, 2).tolist()},
            "event_confusion": {
                "labels": list(VERDICTS),
                "counts": confusion(np.array(truth), np.array(called), 3)[:2].tolist(),
            },
        }


def assess(detector: Detector, windows: Examples, rate_hz: float, dataset: Dataset) -> Assessment:
    p_forced = detector.classify(windows.x, rate_hz)
    # Some files number their events from zero within each class.
    event_of_row = 2 * np.unique(windows.event, return_inverse=True)[1] + windows.y
    _, first, event_of_row = np.unique(event_of_row, return_index=True, return_inverse=True)
    pooled = expit(np.bincount(event_of_row, logit(p_forced.clip(1e-9, 1 - 1e-9))) / np.bincount(event_of_row))
    events = {
        (name, y): JudgedEvent(name, CLASSES[y], CLASSES[p > 0.5], p, "pooled windows")
        for name, y, p in zip(windows.event[first].tolist(), windows.y[first].tolist(), pooled.tolist(), strict=True)
    }
    for name, example in whole_events(dataset, {name for name, _ in events}):
        found = detector.judge(sighting) if (sighting := example.find()) else None
        verdict, p = (found.verdict, found.p_forced) if found else ("inconclusive", None)
        events[name, example.forced] = JudgedEvent(name, CLASSES[example.forced], verdict, p, "event stage")
    return Assessment(windows, rate_hz, p_forced, list(events.values()))
