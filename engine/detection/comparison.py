"""Two detectors on the same labelled data."""

from collections.abc import Sequence
from pathlib import Path

from engine.context import Context
from engine.datasets import load_datasets
from engine.detection.detector import load_detector
from engine.detection.evaluation import assess
from engine.detection.examples import labelled_windows, window_shape
from engine.detection.report_files import write_predictions
from engine.detection.results import DetectorComparison
from engine.errors import InputError


def compare_detectors(
    datasets: Sequence[Path], rate_hz: float | None, candidate: Path | None, current: Path | None, context: Context
) -> DetectorComparison:
    """Synthetic events, and those that a generator or either detector learned from, are left out."""
    dataset = load_datasets(datasets, rate_hz)
    detectors = load_detector(candidate), load_detector(current)
    has_windows = any(found.layout == "windows" for found in dataset.sample_sets)
    assessments = []
    for number, detector in enumerate(detectors):
        context.progress(number / 2, f"Measuring the {('candidate', 'current detector')[number]}")
        samples, window_rate_hz = window_shape(dataset, None) if has_windows else (detector.samples, detector.rate_hz)
        examples, notes = labelled_windows(dataset, samples, window_rate_hz)
        events = set(examples.event.tolist())
        known = events.intersection(examples.untestable).union(*(each.knows(events) for each in detectors))
        if events <= known:
            raise InputError("every event is synthetic or was trained on by one of the detectors; give other data")
        assessments.append(assess(detector, examples.without(known), window_rate_hz, dataset))
    if known:
        notes.append(f"Left out events that are synthetic or were trained on: {len(known):,}.")
    measured, compared = assessments
    write_predictions(context.folder, measured)
    return {
        "metrics": measured.metrics | {f"current_{name}": value for name, value in compared.metrics.items()},
        **measured.confusions(),
        "test_set": measured.windows.identity(),
        "events": len(measured.events),
        "windows": len(measured.windows),
        "events_judged_by": sorted({event.judged_by for event in measured.events}),
        "model_version": detectors[0].version,
        "current_version": detectors[1].version,
        "notes": notes,
    }
