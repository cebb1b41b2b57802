"""The BiLSTM-WGAN paper's augmentation study over five seeds, beside adding as many real windows."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from benchmarks.report import Figure
from engine.context import Context
from engine.jobs import find_job
from engine.learning.splits import folds_by_event
from engine.simulation.wind.dataset import simulate_wind
from engine.simulation.wind.settings import WindSettings
from engine.synthesis.features import measure


def _cases(seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The features, classes and events of the windows that the study simulates with this seed."""
    cases = [simulate_wind(WindSettings(preset=case), Context(seed=seed)) for case in ("forced", "undamped")]
    x, y, event = (np.concatenate([getattr(case, name) for case in cases]) for name in ("x", "y", "event"))
    return measure(x.astype(float), cases[0].rate_hz).features, y, event


def with_real_windows(seed: int, folds: int) -> float:
    """The study's accuracy where a perfect generator doubles each fold's training windows."""
    (x, y, event), (more_x, more_y, _) = _cases(seed), _cases(seed + 1000)
    fold, accuracies = folds_by_event(y, event, folds, seed), []
    for train in (fold != number for number in range(folds)):
        forest = RandomForestClassifier(100, random_state=seed)
        forest.fit(np.vstack([x[train], more_x[train]]), np.r_[y[train], more_y[train]])
        accuracies.append(forest.score(x[~train], y[~train]))
    return float(np.mean(accuracies))


def run(quick: bool) -> Iterator[Figure]:
    study, (seeds, folds) = find_job("study-augmentation"), (1, 2) if quick else (5, 10)
    accuracies: dict[str, list[float]] = {}
    for seed in range(seeds):
        with tempfile.TemporaryDirectory() as folder:
            result = study.execute(study.settings.parse({"folds": folds}), Context(Path(folder), seed=seed))
        for row in result["summary"]:
            accuracies.setdefault(f"{row['added_percent']}% added by {row['method']}", []).append(row["accuracy"])
        accuracies.setdefault("100% added of real windows", []).append(with_real_windows(seed, folds))
    unaided = 100 * np.array(accuracies.pop("0% added by none"))
    for name, each in accuracies.items():
        gains = 100 * np.array(each) - unaided
        note = f"removes {gains.mean() / (100 - unaided.mean()):.0%} of the error; gains by seed {gains.round(1)}"
        yield Figure(f"Accuracy with {name}", 100 * float(np.mean(each)), "%", unaided.mean(), "none added", note)
