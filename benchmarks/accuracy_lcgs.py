"""LCGS-Net's accuracy on the paper's three tasks as it reads tones, and the paper's ablations on raw points."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.report import Figure
from engine.context import Context
from engine.localization.lcgs.evaluation import as_metrics
from engine.localization.lcgs.report import train_localizer
from engine.localization.lcgs.settings import LocalizerSettings, LocalizerStudySettings
from engine.localization.lcgs.study import study_localizer

TASKS: dict[str, dict[str, Any]] = {
    "IEEE 14, low band": {"grid": ["ieee14"], "band": "low"},
    "IEEE 14, high band": {"grid": ["ieee14"], "band": "high"},
    "IEEE 39, low band": {"grid": ["ieee39"], "band": "low", "epochs": 15},
}


def paper_task(name: str, quick: bool) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        given = {"preset": "wideband-quick" if quick else "wideband"}
        result = train_localizer(LocalizerSettings.parse(TASKS[name] | given), Context(Path(folder)))

    def figure(title: str, key: str, unit: str, scale: float) -> Figure:
        ours, swing = result["metrics"][key], as_metrics(result["largest_swing"])[key]
        return Figure(f"{name}: {title}", scale * ours, unit, scale * swing, "largest swing")

    yield figure("accuracy", "accuracy", "%", 100)
    yield figure("macro-F1", "macro_f1", "%", 100)
    yield figure("graph-distance error", "graph_distance_error", "branches", 1)
    for disturbed in result["disturbances"]:
        lost = 100 * (result["metrics"]["accuracy"] - disturbed["accuracy"])
        yield Figure(f"{name}: accuracy lost to {disturbed['disturbance']}", lost, "points")
    for row in result["by_observability"]:
        yield Figure(f"{name}: accuracy when shown {row['observability']:.0%} of buses", 100 * row["accuracy"], "%")


def ablations(band: str, quick: bool) -> Iterator[Figure]:
    given = {"preset": "paper-small", "band": band, "experiments": ["ablations"]}
    settings = LocalizerStudySettings.parse(given | ({"samples": 300, "epochs": 2} if quick else {}))
    with tempfile.TemporaryDirectory() as folder:
        for row in study_localizer(settings, Context(Path(folder)))["rows"]:
            yield Figure(f"Raw points, {band} band: {row['case']}", 100 * row["accuracy"], "%")


def run(quick: bool) -> Iterator[Figure]:
    for name in TASKS:
        yield from paper_task(name, quick)
    for band in ("low", "high"):
        yield from ablations(band, quick)
