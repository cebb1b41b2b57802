"""Detectors made from two dozen events, with and without synthetic windows, beside the starter."""

import tempfile
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks.jobs import run_job
from benchmarks.report import Figure
from engine.datasets import load_datasets
from engine.detection.detector import Detector, load_detector
from engine.detection.examples import Examples, labelled_windows

EVENTS, TEST_EVENTS, TERMINALS, SYNTHETIC = 24, 300, 8, 500


def _figures(detector: Detector, test: Examples) -> list[float]:
    p_truth = abs(detector.classify(test.x, detector.rate_hz) - 1 + test.y)
    return [100 * np.mean(p_truth > 0.5), 100 * np.mean(p_truth < 0.1)]


def run(quick: bool) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as name:
        scratch, starter = Path(name), load_detector()
        unseen = run_job("simulate", scratch, 100, events=TEST_EVENTS, terminals=TERMINALS)
        test, _ = labelled_windows(load_datasets([unseen]), starter.samples, starter.rate_hz)
        trials: dict[tuple[bool, bool], list[list[float]]] = {}
        for seed in range(101, 102 if quick else 106):
            real = run_job("simulate", scratch, seed, events=EVENTS, terminals=TERMINALS)
            made = run_job("synthesize", scratch, datasets=[real], label="forced", count=SYNTHETIC)
            for tuned, added in product((False, True), repeat=2):
                model = run_job(
                    "train-detector",
                    scratch,
                    datasets=[real, made][: 1 + added],
                    fine_tune=tuned,
                    from_nothing=not tuned,
                )
                trials.setdefault((tuned, added), []).append(_figures(load_detector(model), test))
        for (tuned, added), figures in trials.items():
            how = ("Fine-tuned" if tuned else "From nothing") + added * ", with synthetic forced windows"
            whats = "windows right", "wrong and over 90% sure"
            for what, value, baseline in zip(whats, np.mean(figures, axis=0), _figures(starter, test), strict=True):
                yield Figure(f"{how}: {what}", value, "%", baseline, "the starter")
