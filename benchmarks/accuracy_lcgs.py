"""LCGS-Net's accuracy on the paper's three tasks over three seeds, and on the contest cases after simulation alone."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.report import Figure, public_data
from engine.context import Context
from engine.grids import load_grid
from engine.grids.matching import match_meters
from engine.localization.lcgs.evaluation import as_metrics
from engine.localization.lcgs.localizer import bus_probabilities
from engine.localization.lcgs.report import train_localizer
from engine.localization.lcgs.settings import LocalizerSettings
from engine.localization.phasors import measure_phasors, on_grid
from engine.signals.preparation import open_prepared

TASKS: dict[str, dict[str, Any]] = {
    "IEEE 14, low band": {"grid": ["ieee14"], "band": "low"},
    "IEEE 14, high band": {"grid": ["ieee14"], "band": "high"},
    "IEEE 39, low band": {"grid": ["ieee39"], "band": "low", "epochs": 15},
}
# The forced frequency in Hz and the true sources of each case. Forcing starts near 30 s, at times with a fault.
CONTEST = {
    1: (0.82, {"1431"}),
    3: (0.379, {"1131"}),
    6: (1.27, {"7031"}),
    9: (0.762, {"6533", "4131"}),
    11: (0.614, {"4009"}),
    12: (0.37, {"6335"}),
}
CONTEST_SPAN_S = 35.0, 90.0


def paper_task(name: str, quick: bool) -> Iterator[Figure]:
    given = {"preset": "wideband-quick" if quick else "wideband"}
    results = []
    for seed in range(1 if quick else 3):
        with tempfile.TemporaryDirectory() as folder:
            results.append(
                train_localizer(LocalizerSettings.parse(TASKS[name] | given), Context(Path(folder), seed=seed))
            )

    def figure(title: str, key: str, unit: str, scale: float) -> Figure:
        ours = [scale * result["metrics"][key] for result in results]
        swing = [scale * as_metrics(result["largest_swing"])[key] for result in results]
        seeds = "seeds: " + ", ".join(f"{value:.3g}" for value in ours)
        return Figure(f"{name}: {title}", float(np.mean(ours)), unit, float(np.mean(swing)), "largest swing", seeds)

    yield figure("accuracy", "accuracy", "%", 100)
    yield figure("macro-F1", "macro_f1", "%", 100)
    yield figure("graph-distance error", "graph_distance_error", "branches", 1)
    clean = np.mean([result["metrics"]["accuracy"] for result in results])
    for rows in zip(*(result["disturbances"] for result in results), strict=True):
        lost = 100 * float(clean - np.mean([row["accuracy"] for row in rows]))
        yield Figure(f"{name}: accuracy lost to {rows[0]['disturbance']}", lost, "points")
    for rows in zip(*(result["by_observability"] for result in results), strict=True):
        accuracy = 100 * float(np.mean([row["accuracy"] for row in rows]))
        yield Figure(f"{name}: accuracy when shown {rows[0]['observability']:.0%} of buses", accuracy, "%")


def contest(data: Path, folder: Path, quick: bool) -> Iterator[Figure]:
    """One case says where the meters are. None of the cases' values is trained on."""
    files = [str(data / "wecc240" / f"240busWECC_2018_PSS.{suffix}") for suffix in ("raw", "dyr")]
    preset = "electromechanical-quick" if quick else "electromechanical"
    settings = LocalizerSettings.parse({"preset": preset, "grid": files, "meters": [data / "contest" / "Case1.zip"]})
    result = train_localizer(settings, Context(folder))
    ours, swing = (100 * result[method]["accuracy"] for method in ("metrics", "largest_swing"))
    yield Figure(f"WECC 240, simulated, {result['candidates']} candidates: accuracy", ours, "%", swing, "largest swing")

    grid, right, notes = load_grid(files), 0, []
    for case, (frequency_hz, sources) in CONTEST.items():
        recording = open_prepared([data / "contest" / f"Case{case}.zip"])
        phasors = measure_phasors(recording, *CONTEST_SPAN_S, frequency_hz)
        readings = on_grid(phasors, grid, match_meters(recording.channels, grid))
        probability = bus_probabilities(folder, grid, readings, frequency_hz)
        ranked = sorted(probability, key=probability.__getitem__, reverse=True)
        place = 1 + min(map(ranked.index, sources))
        right += place == 1
        notes.append(f"case {case}: {ranked[0]} at {probability[ranked[0]]:.2f}, true source in place {place}")
    yield Figure("Contest cases with a true source first, LCGS-Net alone", right, "of 6", note="; ".join(notes))


def run(quick: bool) -> Iterator[Figure]:
    for name in TASKS:
        yield from paper_task(name, quick)
    if data := public_data():
        with tempfile.TemporaryDirectory() as folder:
            yield from contest(data, Path(folder), quick)
