"""The files behind a training's page: predictions, curves, and the windows in each cell of the confusion matrices."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit

from engine.detection.detector import Detector
from engine.detection.evaluation import VERDICTS, Assessment
from engine.detection.examples import CLASSES, Examples, spread_over_events
from engine.detection.starting import as_read_by
from engine.learning.metrics import calibration, tsne
from engine.tables import write_table

SHOWN_PER_CELL = 12
STUDIED_WINDOWS = 400


def write_predictions(folder: Path, assessment: Assessment) -> None:
    windows = assessment.windows
    columns = windows.event.tolist(), windows.y, assessment.called, assessment.p_forced.round(5).tolist()
    rows = [
        {"event": event, "truth": CLASSES[truth], "called": CLASSES[called], "p_forced": p}
        for event, truth, called, p in zip(*columns, strict=True)
    ]
    write_table(folder / "predictions.csv", rows)
    write_table(folder / "events.csv", [asdict(event) for event in assessment.events])
    np.savez_compressed(folder / "examples.npz", rate_hz=assessment.rate_hz, **_examples(assessment))


def write_splits(folder: Path, sides: dict[str, Examples]) -> None:
    rows = []
    for side, examples in sides.items():
        names, first, counts = np.unique(examples.event, return_index=True, return_counts=True)
        for name, y, count in zip(names.tolist(), examples.y[first], counts.tolist(), strict=True):
            rows.append({"event": name, "truth": CLASSES[y], "side": side, "windows": count})
    write_table(folder / "splits.csv", rows)


def write_curves(folder: Path, detector: Detector, assessment: Assessment, seed: int, **training: Any) -> None:
    studied = as_read_by(detector, assessment.windows.at_most(STUDIED_WINDOWS, seed), assessment.rate_hz)
    features = detector.extractor(studied.x)
    rows, points = tsne(detector.projection(features), seed, STUDIED_WINDOWS)
    curves = {
        **training,
        "calibration": calibration(assessment.windows.y, assessment.p_forced),
        "map": {
            "points": points.round(2).tolist(),
            "y": studied.y[rows].tolist(),
            "event": studied.event[rows].tolist(),
        },
        "importance": _importance(detector, features, studied.y, seed),
    }
    (folder / "curves.json").write_text(json.dumps(curves), encoding="utf-8")


def _importance(detector: Detector, features: np.ndarray, y: np.ndarray, seed: int) -> dict[str, float]:
    """How far the probability of the right class falls when a feature is shuffled. The deep ones go together."""

    def belief(table: np.ndarray) -> float:
        return float(expit(detector.slope * detector.decide(table) * (2 * y - 1)).mean())

    knowledge = detector.extractor.knowledge
    groups = {name: slice(column, column + 1) for column, name in enumerate(knowledge)}
    if detector.extractor.weights:
        groups["Deep features, together"] = slice(len(knowledge), None)
    intact, order, falls = belief(features), np.random.default_rng(seed).permutation(len(y)), {}
    for name, columns in groups.items():
        shuffled = features.copy()
        shuffled[:, columns] = features[order, columns]
        falls[name] = intact - belief(shuffled)
    return falls


def _examples(assessment: Assessment) -> dict[str, Any]:
    """Some windows of each cell. An event is shown by the window that the first stage was surest of."""
    windows, p_forced = assessment.windows, assessment.p_forced
    shown, sureness = [], abs(p_forced - 0.5)
    for truth in range(2):
        for called in range(2):
            cell = np.flatnonzero((windows.y == truth) & (assessment.called == called))
            rows = cell[spread_over_events(windows.event[cell], SHOWN_PER_CELL, 0)]
            shown += [("windows", called, row, p_forced[row]) for row in rows]
        for called, verdict in enumerate(VERDICTS):
            events = [event for event in assessment.events if (event.truth, event.verdict) == (CLASSES[truth], verdict)]
            for event in events[:SHOWN_PER_CELL]:
                own = np.flatnonzero((windows.event == event.event) & (windows.y == truth))
                shown += [("events", called, row, event.p_forced) for row in own[np.argsort(-sureness[own])[:1]]]
    level, called_as, chosen, p = zip(*shown, strict=True)
    picked = windows[np.array(chosen)]
    return {
        "level": np.array(level),
        "truth": picked.y,
        "called": np.array(called_as),
        "event": picked.event,
        "p_forced": np.array(p, float),
        "x": picked.x.astype(np.float32),
    }
