"""Synthetic windows from 80 real ones against 1,000 held out, and what stands in for the GAN."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import get_args

import numpy as np
import torch
from scipy.spatial.distance import cdist
from sklearn.linear_model import RidgeCV

from benchmarks.families import FAMILIES, draw_family
from benchmarks.jobs import run_job
from benchmarks.report import Figure
from engine.context import Context
from engine.samples import FORCED, NATURAL, UNLABELLED, SampleSet
from engine.simulation.electromechanical.settings import FORCED_KINDS, NATURAL_KINDS
from engine.simulation.wind.dataset import simulate_wind
from engine.simulation.wind.settings import WindCase, WindSettings
from engine.synthesis.fitting import Transfer, fit_generator
from engine.synthesis.generator import ClassGenerator, Generator
from engine.synthesis.networks import GeneratorNetwork
from engine.synthesis.quality.indices import two_sample_test
from engine.synthesis.quality.report import CHECKS, Judge
from engine.synthesis.real_windows import cleaned, take
from engine.synthesis.representations import represent
from engine.synthesis.sequences.representation import COLUMNS
from engine.synthesis.settings import Training

CASES = ("retuned", "forced", "undamped")
TRAINING, HELD_OUT = 80, 1000
LABELS = {"square wave": FORCED, "cyclic load": FORCED, "PMU forced": FORCED, "unlike events": UNLABELLED}


class StandIn(GeneratorNetwork):
    """Takes the network's place, with all else as it is."""

    def __init__(self, make: Callable[[np.ndarray], np.ndarray]) -> None:
        torch.nn.Module.__init__(self)
        self.make = make

    def forward(self, conditions: torch.Tensor) -> torch.Tensor:
        return torch.tensor(self.make(conditions.numpy()))


def stand_ins(adapted: ClassGenerator, real: SampleSet, context: Context) -> dict[str, StandIn]:
    """Each is fitted to the rows that the GAN was trained on."""
    random = np.random.default_rng(context.seed)
    if adapted.design.architecture.representation != "sequences":
        return {"Gaussian noise": StandIn(lambda given: random.normal(size=(len(given), adapted.design.columns)))}
    rows, conditions = np.hsplit(represent(cleaned(real.x), real.y, "sequences", context)[1], [COLUMNS])
    line = RidgeCV(np.geomspace(0.01, 1000, 11)).fit(conditions, rows)

    def gaussian(like: np.ndarray, count: int) -> np.ndarray:
        return random.multivariate_normal(like.mean(axis=0), np.cov(like.T), count, method="eigh")

    return {
        "Gaussian noise": StandIn(lambda given: gaussian(rows, len(given))),
        "Gaussian noise, given the conditions": StandIn(
            lambda given: line.predict(given) + gaussian(rows - line.predict(conditions), len(given))
        ),
        "the nearest real sequences": StandIn(lambda given: rows[cdist(given, conditions).argmin(axis=1)]),
    }


def family(name: str, count: int) -> SampleSet:
    for case in get_args(WindCase):
        if case == name:
            simulated = simulate_wind(WindSettings(preset=case, count=count), Context(seed=7))
            return replace(simulated, x=simulated.x.astype(float))
    if name == "grid events":
        with tempfile.TemporaryDirectory() as scratch:
            given = {"events": count, "terminals": 1, "duration_s": 40, "kinds": NATURAL_KINDS + FORCED_KINDS}
            events = SampleSet.load(run_job("simulate", Path(scratch), 7, **given))
            return take(replace(events, x=cleaned(events.x[:, 0].astype(float))), np.arange(count))
    windows, rate_hz = draw_family(name, count, seed=7)
    return SampleSet(
        windows, np.full(count, LABELS.get(name, NATURAL)), np.arange(count).astype(str), rate_hz, "simulated"
    )


def trial(real: SampleSet, held_out: np.ndarray, seed: int, ablate: bool) -> dict[str, float]:
    """The report's figures, those of the real windows, and the classifier's accuracy with each thing taken out."""
    start, context = Transfer(Generator.load(None)), Context(seed=seed)
    adapted = fit_generator(real, start, Training(), context, "")
    taken = adapted.design.architecture.representation
    judge = Judge(real.x, held_out, real.rate_hz, adapted.design.modes, seed)
    measured = {"sequences": float(taken == "sequences")}
    for figure in judge.report(judge.measure(adapted.sample(len(held_out), context)[0]))["figures"]:
        measured |= {figure["name"]: figure["value"], f"real {figure['name']}": figure["real"]}
    others = {
        name: replace(adapted, network=each) for name, each in stand_ins(adapted, real, context).items() if ablate
    }
    if ablate and taken == "sequences":
        untrained = replace(start, representation=taken, weights=False)
        others["no pretraining"] = fit_generator(real, untrained, Training(), context, "")
    for name, generator in others.items():
        made = judge.measure(generator.sample(len(held_out), context)[0])
        measured[f"with {name}"] = float(two_sample_test(judge.held_out, made, seed).mean())
    return measured


def quality(name: str, seeds: int) -> Iterator[Figure]:
    windows = family(name, HELD_OUT + seeds * TRAINING)
    parts = np.arange(HELD_OUT, len(windows)).reshape(seeds, TRAINING)
    trials = [trial(take(windows, rows), windows.x[:HELD_OUT], seed, True) for seed, rows in enumerate(parts)]
    mean = {key: float(np.mean([each[key] for each in trials if key in each])) for key in trials[0]}
    yield Figure(f"{name}, trials made as sequences", seeds * mean["sequences"], f"of {seeds}")
    for key in CHECKS:
        yield Figure(f"{name}, {key.replace('_', ' ')}", mean[key], "", mean[f"real {key}"], "the 80 real windows")
    for key in (key for key in mean if key.startswith("with ")):
        yield Figure(f"{name}, classifier accuracy", mean["classifier_accuracy"], "", mean[key], key)


def run(quick: bool) -> Iterator[Figure]:
    for name in ("retuned", "unlike events") if quick else (*CASES, *FAMILIES, "grid events"):
        yield from quality(name, 1 if quick else 2)
