"""Classifying windows of 1,200 samples, and training HKD-SVM at the paper's size."""

import os
import time
from collections.abc import Iterator
from itertools import product

import numpy as np
import torch
from scipy import fft
from sklearn.svm import SVC

from benchmarks.hardware import against_the_limit, count_operations
from benchmarks.minirocket import MISSING, minirocket
from benchmarks.plain_detection import PlainNetwork, plain_step, plain_window
from benchmarks.report import Figure, seconds
from engine.context import Context
from engine.detection.conditioning import standardize
from engine.detection.detector import load_detector
from engine.detection.examples import Examples, labelled_windows
from engine.detection.fitting import fit_classifier, learn_features
from engine.detection.network import Network
from engine.detection.settings import PAPER, Pipeline
from engine.detection.studies.running import simulated
from engine.learning.device import choose_device
from engine.learning.splits import folds_by_event

RATE_HZ, SAMPLES = 30, 1200
PAPERS_WINDOWS = 10_716
TIMED_EPOCHS = 3


def run(quick: bool) -> Iterator[Figure]:
    library, _ = labelled_windows(simulated(0, preset="library"), SAMPLES, RATE_HZ)
    # Noise, faults and glitches make classifying slower than clean windows do.
    noisy = simulated(0, events=20 if quick else 100, terminals=100, duration_s=40).windows(SAMPLES, RATE_HZ)
    yield from _classifying(noisy.x, noisy.y)
    yield from _training(library.at_most(2560 if quick else PAPERS_WINDOWS, 0))


def _classifying(x: np.ndarray, y: np.ndarray) -> Iterator[Figure]:
    detector, plain, one = load_detector(), PlainNetwork().eval(), x[0].astype(float)
    plain_ms = 1e3 * seconds(lambda: plain_window(plain, one, RATE_HZ), 200, 10)
    each_ms = 1e3 * seconds(lambda: detector.classify(x, RATE_HZ), 3) / len(x)
    name, note = f"Classify {len(x):,} windows", "the plain loop stops at the features, without PCA and SVM"
    yield Figure(name, each_ms, "ms a window", plain_ms, "plain loop", note)
    rocket = minirocket(standardize(x[::20]), y[::20], standardize(x[:2000]))
    yield Figure(name, each_ms, "ms a window", rocket and rocket[1] / 2, "MiniRocket", "" if rocket else MISSING)
    transform_ms = 1e3 * seconds(lambda: fft.rfft(x[:200], 2 * SAMPLES, workers=-1), 20) / 200
    yield Figure(name, each_ms, "ms a window", transform_ms, "one Fourier transform of it")
    one_ms = 1e3 * seconds(lambda: detector.classify(one[None], RATE_HZ), 200, 10)
    yield Figure("Classify one window, warm", one_ms, "ms", plain_ms, "plain loop")


def _training(train: Examples) -> Iterator[Figure]:
    paper, ended = Pipeline(**PAPER), []
    steps = len(train) // paper.batch_size
    plain_step_s = seconds(plain_step(PlainNetwork().to(choose_device("auto")), train.x, train.y), 10, 3)

    start = time.perf_counter()
    context = Context(metrics=lambda *_: ended.append(time.perf_counter()))
    learned = learn_features(train, train, RATE_HZ, paper.model_copy(update={"epochs": TIMED_EPOCHS}), context)
    epoch_s, learned_at = (ended[-1] - ended[0]) / (TIMED_EPOCHS - 1), time.perf_counter()
    detector, _ = fit_classifier(learned, paper, Context())
    search_s = time.perf_counter() - learned_at
    total_s = learned_at - start + (paper.epochs - TIMED_EPOCHS) * epoch_s + search_s
    plain_search_s = _plain_search_s(detector.projection(learned.seen.x), learned.seen, paper)
    plain_total_s = paper.epochs * steps * plain_step_s + plain_search_s

    yield Figure("The paper's training step", 1e3 * epoch_s / steps, "ms", 1e3 * plain_step_s, "plain step")
    windows = torch.zeros(paper.batch_size, 1, SAMPLES)
    operations = count_operations(lambda: Network(paper)(windows).sum().backward())
    yield against_the_limit("The paper's training step", epoch_s / steps, operations, choose_device("auto"))
    note = "the baseline is 3 of the 450 fits, extrapolated and divided among the cores"
    yield Figure("Search 45 settings by 10 folds, and fit", search_s, "s", plain_search_s, "plain grid search", note)
    note = f"50 epochs, extrapolated from {TIMED_EPOCHS} (the baseline's from 10 steps), and the search"
    yield Figure(f"Train the paper's preset on {len(train):,} windows", total_s, "s", plain_total_s, "plain", note)

    start = time.perf_counter()
    fit_classifier(learn_features(train, train, RATE_HZ, Pipeline(), Context()), Pipeline(), Context())
    name = f"Train the default pipeline on {len(train):,} windows"
    yield Figure(name, time.perf_counter() - start, "s", plain_total_s, "plain, the paper's preset", "timed whole")


def _plain_search_s(points: np.ndarray, seen: Examples, paper: Pipeline) -> float:
    settings = list(product(paper.penalties, paper.gammas))
    held_out = folds_by_event(seen.y, seen.event, paper.folds, 0) == 0
    sampled, start = settings[7::15], time.perf_counter()
    for penalty, gamma in sampled:
        SVC(C=penalty, gamma=gamma).fit(points[~held_out], seen.y[~held_out]).predict(points[held_out])
    return (time.perf_counter() - start) / len(sampled) * len(settings) * paper.folds / (os.cpu_count() or 1)
