"""Detectors made from two dozen events, by the default training, with and without synthetic windows."""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.jobs import run_job
from benchmarks.report import Figure
from engine.context import Context
from engine.datasets import load_datasets
from engine.detection.detector import Detector, load_detector
from engine.detection.examples import Examples, labelled_windows
from engine.results import RESULT
from engine.synthesis.fitting import Transfer, fit_generator
from engine.synthesis.generator import Generator
from engine.synthesis.quality.holdout import lessons
from engine.synthesis.real_windows import load_windows
from engine.synthesis.settings import SynthesizeSettings

EVENTS, TEST_EVENTS, TERMINALS, SYNTHETIC = 24, 200, 8, 200


def _percent_right(detector: Detector, test: Examples) -> float:
    return 100 * float(np.mean((detector.classify(test.x, detector.rate_hz) > 0.5) == test.y))


def _synthetic(real: Path, scratch: Path) -> Path:
    """What `synthesize --representation sequences` makes, without the time that its report takes."""
    settings, start = SynthesizeSettings(datasets=(real,)), Transfer(Generator.load(None), "sequences")
    classes = lessons(load_windows(settings.datasets, settings), settings, 0)
    generator = Generator(tuple(fit_generator(each.real, start, settings, Context(), "") for each in classes))
    generator.sample(SYNTHETIC, Context()).save(folder := Path(tempfile.mkdtemp(dir=scratch)))
    return folder


def run(quick: bool) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as name:
        scratch, starter = Path(name), load_detector()
        unseen = run_job("simulate", scratch, 100, events=TEST_EVENTS, terminals=TERMINALS)
        test, _ = labelled_windows(load_datasets([unseen]), starter.samples, starter.rate_hz)
        draws = []
        for seed in range(101, 102 if quick else 111):
            real = run_job("simulate", scratch, seed, events=EVENTS, terminals=TERMINALS)
            model = run_job("train-detector", scratch, datasets=[real, _synthetic(real, scratch)])
            note = " ".join(note for note in json.loads((model / RESULT).read_bytes())["notes"] if "synthetic" in note)
            # A training that leaves them out is the one without them.
            plain = model if "left out" in note else run_job("train-detector", scratch, datasets=[real])
            right = {each: _percent_right(load_detector(each), test) for each in {model, plain}}
            draws.append([right[model], right[plain]])
            yield Figure(f"Draw {seed}: windows right", right[model], "%", right[plain], "without", note)
        helped, alone = np.array(draws).T
        note = f"the starter gets {_percent_right(starter, test):.1f}%"
        yield Figure("With synthetic windows, on average", helped.mean(), "%", alone.mean(), "without", note)
        yield Figure("Their gain in the worst draw", min(helped - alone), "points")
