"""Detectors made from two dozen events, by the default training, with and without synthetic windows."""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.jobs import run_job
from benchmarks.report import Figure
from engine.datasets import load_datasets
from engine.detection.detector import Detector, load_detector
from engine.detection.examples import Examples, labelled_windows
from engine.results import RESULT

EVENTS, TEST_EVENTS, TERMINALS, SYNTHETIC = 24, 300, 8, 500


def _percent_right(detector: Detector, test: Examples) -> float:
    return 100 * float(np.mean((detector.classify(test.x, detector.rate_hz) > 0.5) == test.y))


def run(quick: bool) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as name:
        scratch, starter = Path(name), load_detector()
        unseen = run_job("simulate", scratch, 100, events=TEST_EVENTS, terminals=TERMINALS)
        test, _ = labelled_windows(load_datasets([unseen]), starter.samples, starter.rate_hz)
        draws = []
        for seed in range(101, 102 if quick else 111):
            real = run_job("simulate", scratch, seed, events=EVENTS, terminals=TERMINALS)
            made = run_job("synthesize", scratch, datasets=[real], count=SYNTHETIC)
            models = [run_job("train-detector", scratch, datasets=data) for data in ([real, made], [real])]
            draws.append([_percent_right(load_detector(model), test) for model in models])
            notes = [note for note in json.loads((models[0] / RESULT).read_bytes())["notes"] if "synthetic" in note]
            yield Figure(f"Draw {seed}: windows right", draws[-1][0], "%", draws[-1][1], "without", " ".join(notes))
        helped, alone = np.array(draws).T
        note = f"the starter gets {_percent_right(starter, test):.1f}%"
        yield Figure("With synthetic windows, on average", helped.mean(), "%", alone.mean(), "without", note)
        yield Figure("Their gain in the worst draw", min(helped - alone), "points")
