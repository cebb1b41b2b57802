"""HKD-SVM's accuracy on held-out simulated events: the paper-like library, in noise, and against MiniRocket."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from benchmarks.minirocket import MISSING, minirocket
from benchmarks.report import Figure
from engine.context import Context
from engine.detection.conditioning import standardize
from engine.detection.detector import Detector, load_detector
from engine.detection.examples import Examples, labelled_windows
from engine.detection.fitting import fit_classifier, learn_features
from engine.detection.noise import with_noise
from engine.detection.settings import Pipeline
from engine.detection.studies.running import simulated
from engine.learning.splits import TEST_SHARE
from engine.verdicts.glitches import without_glitches

RATE_HZ, SAMPLES = 30, 1200
# The paper's accuracy in white noise, by the signal-to-noise ratio in dB.
PAPER_IN_NOISE = {0: 78.8, 10: 84.1, 20: 89.3, 30: 93.2}


def run(quick: bool) -> Iterator[Figure]:
    yield from library(seeds=1 if quick else 5, most_windows=1000 if quick else 20_000)
    yield from randomized(events=200 if quick else 2000)


def trained(train: Examples, seed: int, start: Detector | None = None) -> Detector:
    context, pipeline = Context(seed=seed), Pipeline()
    learned = learn_features(train, train, RATE_HZ, pipeline, context, start.extractor if start else None)
    return fit_classifier(learned, pipeline, context, start)[0]


def library(seeds: int, most_windows: int) -> Iterator[Figure]:
    """Each seed has its own split, and two networks. The noise is added to the test windows only."""
    examples, _ = labelled_windows(simulated(1, preset="library"), SAMPLES, RATE_HZ)
    percents: dict[tuple[str, float | None], list[float]] = defaultdict(list)
    for seed in range(seeds):
        train, test = examples.split(TEST_SHARE, seed)
        train, random = train.at_most(most_windows, seed), np.random.default_rng(seed)
        detector, late = trained(train, seed), 2 * RATE_HZ
        cases = {
            ("Library", 96.6): (detector, test.x),
            ("Library without its first 2 s", None): (
                trained(replace(train, x=train.x[:, late:]), seed),
                test.x[:, late:],
            ),
        } | {
            (f"Library in white noise at {snr_db} dB", papers): (detector, with_noise(test.x, "white", snr_db, random))
            for snr_db, papers in PAPER_IN_NOISE.items()
        }
        for case, (model, x) in [*cases.items(), (("Library", 96.6), (trained(train, 100 + seed), test.x))]:
            percents[case].append(100 * np.mean((model.classify(x, RATE_HZ) > 0.5) == test.y))
    size = f"{len(train):,} training and {len(test):,} test windows"
    for (name, papers), values in percents.items():
        note = f"{size}; by seed {', '.join(f'{value:.1f}' for value in values)}"
        note += f"; the paper reports {papers}" if papers else ""
        yield Figure(name, float(np.mean(values)), "% of windows right", note=note)


def randomized(events: int) -> Iterator[Figure]:
    """MiniRocket is given windows as clean and as standardized as HKD-SVM makes its own."""
    examples, _ = labelled_windows(simulated(7, events=events, terminals=4, duration_s=40), SAMPLES, RATE_HZ)
    train, test = examples.split(TEST_SHARE, 0)
    starter = load_detector()
    loud = ~np.isin(np.arange(len(test)), list(starter.classify_or_explain(test.x, RATE_HZ)[1]))
    rocket = minirocket(standardize(without_glitches(train.x)), train.y, standardize(without_glitches(test.x)))
    theirs = _errors(rocket[0], test, loud) if rocket else (None, None, None)
    note = f"{events:,} events of 4 terminals, a quarter held out" + ("" if rocket else f"; {MISSING}")
    measures = "windows", f"the {loud.mean():.0%} of windows that show an oscillation", "events, by their windows' mean"
    for how, start in (("from nothing", None), ("fine-tuned", starter)):
        detector = trained(train, 0, start)
        ours = _errors(detector.decide(detector.extractor(test.x)), test, loud)
        for what, value, baseline in zip(measures, ours, theirs, strict=True):
            yield Figure(f"Randomized, {how}: {what}", value, "% wrong", baseline, "MiniRocket", note)


def _errors(decisions: np.ndarray, test: Examples, loud: np.ndarray) -> tuple[float, ...]:
    margins = decisions * (2 * test.y - 1)
    pooled = np.bincount(np.unique(test.event, return_inverse=True)[1], margins)
    return tuple(100 * float(np.mean(each <= 0)) for each in (margins, margins[loud], pooled))
