"""Synthetic windows from 80 real ones against 1,000 held out, what the GAN adds, and the augmentation study."""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import get_args

import numpy as np
import torch

from benchmarks.families import FAMILIES, draw_family
from benchmarks.report import Figure
from engine.context import Context
from engine.jobs import find_job
from engine.samples import SampleSet
from engine.simulation.wind.dataset import simulate_wind
from engine.simulation.wind.settings import WindCase, WindSettings
from engine.synthesis.generator import Generator, fit_generator
from engine.synthesis.networks import GeneratorNetwork
from engine.synthesis.quality.report import Judge
from engine.synthesis.real_windows import take
from engine.synthesis.settings import Architecture, TrainGeneratorSettings, Training

CASES = ("retuned", "forced", "undamped")
TRAINING, HELD_OUT = 80, 1000
SHOWN = ("frequency_distance", "damping_distance", "off_mode_ratio", "classifier_accuracy", "novelty_ratio")
ABLATIONS = {
    "tracks": Architecture(),
    "tracks without the BiLSTM": Architecture(bilstm=False),
    "tracks without the mini-batch layer": Architecture(minibatch=False),
    "raw samples": Architecture(representation="raw", patch=20),
}


class PlainNoise(GeneratorNetwork):
    """Leaves all the work to the standardization."""

    def forward(self, count: int) -> torch.Tensor:
        return torch.randn(count, self.columns)


def family(name: str, count: int) -> SampleSet:
    for case in get_args(WindCase):
        if case == name:
            simulated = simulate_wind(WindSettings(preset=case, count=count), Context(seed=7))
            return replace(simulated, x=simulated.x.astype(float))
    windows, rate_hz = draw_family(name, count, seed=7)
    return SampleSet(windows, np.zeros(count, int), np.arange(count).astype(str), rate_hz, "simulated")


def trial(real: SampleSet, held_out: np.ndarray, seed: int, ablate: bool) -> dict[str, float]:
    pretrained, context = Generator.load(None), Context(seed=seed)
    adapted = fit_generator(real, pretrained, Training(), context, "")
    judge = Judge(real.x, held_out, real.rate_hz, adapted.design.modes, seed)
    makers = {"ours": adapted}
    if ablate:
        makers["noise"] = replace(adapted, network=PlainNoise(adapted.design.architecture, adapted.design.columns))
        makers["scratch"] = fit_generator(real, pretrained.design.architecture, Training(), context, "")
    measured: dict[str, float] = {}
    for maker, generator in makers.items():
        for figure in judge.report(judge.measure(generator.sample(HELD_OUT, context).x))["figures"]:
            measured |= {f"{maker} {figure['name']}": figure["value"], f"real {figure['name']}": figure["real"]}
    return measured


def quality(name: str, seeds: int, ablate: bool) -> Iterator[Figure]:
    windows = family(name, HELD_OUT + seeds * TRAINING)
    parts = np.arange(HELD_OUT, len(windows)).reshape(seeds, TRAINING)
    trials = [trial(take(windows, rows), windows.x[:HELD_OUT], seed, ablate) for seed, rows in enumerate(parts)]
    median = {key: float(np.median([each[key] for each in trials])) for key in trials[0]}
    compared = [(key, "real", "the 80 real windows") for key in (*SHOWN, "dtw_index", "frequency_damping_index")]
    if ablate:
        compared += [("classifier_accuracy", "noise", "Gaussian noise in place of the GAN")]
        compared += [
            (key, "scratch", "from scratch")
            for key in ("classifier_accuracy", "frequency_damping_index", "frequency_damping_gap")
        ]
    for key, other, words in compared:
        yield Figure(f"{name}, {key.replace('_', ' ')}", median[f"ours {key}"], "", median[f"{other} {key}"], words)


def ablations(rounds: int) -> Iterator[Figure]:
    """Short trainings from scratch on the source domain, judged before the screen."""
    source = family("source", HELD_OUT + 600)
    real = take(source, np.arange(HELD_OUT, len(source)))
    judge = Judge(real.x, source.x[:HELD_OUT], real.rate_hz, 1, 0)
    for name, architecture in ABLATIONS.items():
        generator = fit_generator(real, architecture, TrainGeneratorSettings(rounds=rounds), Context(), "")
        for figure in judge.report(judge.measure(generator.draw(HELD_OUT, 0)))["figures"]:
            if figure["name"] in SHOWN[:4]:
                yield Figure(f"{name}, {figure['label']}", figure["value"], "", figure["real"], "real windows")


def augmentation(folds: int) -> Iterator[Figure]:
    study = find_job("study-augmentation")
    with tempfile.TemporaryDirectory() as folder:
        unaided, *aided = study.execute(study.settings.parse({"folds": folds}), Context(Path(folder)))["summary"]
    for row in aided:
        name = f"Accuracy with {row['added_percent']}% added by {row['method']}"
        note = f"spread {row['spread']:.1%} against {unaided['spread']:.1%}; error of the gain {row['gain_error']:.1%}"
        yield Figure(name, 100 * row["accuracy"], "%", 100 * unaided["accuracy"], "none added", note)


def run(quick: bool) -> Iterator[Figure]:
    yield from augmentation(2 if quick else 10)
    for name in (*CASES, "two modes"):
        yield from quality(name, 1 if quick else 5, ablate=True)
    yield from ablations(20 if quick else 400)
    for name in () if quick else [name for name in FAMILIES if name != "two modes"]:
        yield from quality(name, 3, ablate=False)
