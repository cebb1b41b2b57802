"""The BiLSTM-WGAN paper's own configuration, on raw samples: its ablations, its transfer and its Table III."""

from collections.abc import Iterator
from unittest.mock import patch

import numpy as np

from benchmarks.accuracy_synthesis import CASES, HELD_OUT, TRAINING, family
from benchmarks.report import Figure
from engine.context import Context
from engine.datasets import Dataset
from engine.synthesis.fitting import Transfer, fit_generator
from engine.synthesis.generator import ClassGenerator, Generator
from engine.synthesis.quality.augmentation import study, summarize
from engine.synthesis.quality.report import Judge
from engine.synthesis.real_windows import take
from engine.synthesis.screen import Screen
from engine.synthesis.settings import Architecture, AugmentationSettings, TrainGeneratorSettings

SOURCE = 5000
SHOWN = ("dtw_index", "frequency_damping_index", "frequency_distance", "off_mode_ratio", "diversity_ratio")
# What differs from the paper's preset. Its 20,000 rounds would take hours, and 20 samples a step make each far quicker.
VARIANTS: dict[str, dict[str, object]] = {
    "as published": {"rounds": 1500},
    "20 samples a step": {"patch": 20, "rounds": 4000},
    "20 samples a step, no BiLSTM": {"patch": 20, "rounds": 4000, "bilstm": False},
    "20 samples a step, no mini-batch layer": {"patch": 20, "rounds": 4000, "minibatch": False},
}
TRANSFER = AugmentationSettings(batch_size=128, penalty=10, moments=0)


def _figures(name: str, generator: ClassGenerator, judge: Judge) -> Iterator[Figure]:
    for figure in judge.report(judge.measure(generator.draw(HELD_OUT, 0)[0]))["figures"]:
        if figure["name"] in (*SHOWN, "classifier_accuracy"):
            yield Figure(f"{name}, {figure['name'].replace('_', ' ')}", figure["value"], "", figure["real"], "real")


def run(quick: bool) -> Iterator[Figure]:
    source = family("source", HELD_OUT + (200 if quick else SOURCE))
    real = take(source, np.arange(HELD_OUT, len(source)))
    judge, trained = Judge(real.x, source.x[:HELD_OUT], real.rate_hz, 1, 0), {}
    for name, changes in VARIANTS.items():
        settings = TrainGeneratorSettings.parse({"preset": "paper", **changes} | ({"rounds": 2} if quick else {}))
        architecture = Architecture(**settings.model_dump(include=set(Architecture.model_fields)))
        trained[name] = fit_generator(real, architecture, settings, Context(), "")
        yield from _figures(f"{name}, {settings.rounds} rounds", trained[name], judge)

    pretrained, cases = Generator((trained["20 samples a step"],)), []
    for case in CASES:
        windows = family(case, HELD_OUT + TRAINING)
        cases.append(few := take(windows, np.arange(HELD_OUT, len(windows))))
        judge = Judge(few.x, windows.x[:HELD_OUT], few.rate_hz, 1, 0)
        for how, weights in (("with transfer", True), ("without", False)):
            adapted = fit_generator(few, Transfer(pretrained, weights=weights), TRANSFER, Context(), "")
            yield from _figures(f"{case}, {how}", adapted, judge)

    # The paper has no screen, and these windows would not pass it.
    with patch.object(Screen, "passes", lambda _, made: np.ones(len(made), bool)):
        both = Dataset(cases[1:]).windows(real.x.shape[1], real.rate_hz)
        folds = study(both, pretrained, TRANSFER.model_copy(update={"folds": 2 if quick else 10}), Context())
    unaided, *aided = summarize(folds)
    for row in (row for row in aided if row["method"] == "synthetic"):
        name = f"Accuracy with {row['added_percent']}% added"
        yield Figure(name, 100 * row["accuracy"], "%", 100 * unaided["accuracy"], "none added")
