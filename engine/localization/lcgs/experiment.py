"""One body of data, split and made ready, on which networks are trained and tried."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import torch

from engine.context import Context
from engine.datasets import load_datasets
from engine.errors import InputError
from engine.grids import load_grid
from engine.learning.device import choose_device
from engine.localization.lcgs.converter_examples import converter_examples
from engine.localization.lcgs.evaluation import scores
from engine.localization.lcgs.examples import Examples
from engine.localization.lcgs.network import LcgsNet
from engine.localization.lcgs.phasor_examples import recorded_examples
from engine.localization.lcgs.results import Scores
from engine.localization.lcgs.settings import LocalizerSettings
from engine.localization.lcgs.training import Trial, make_trial, probabilities, train_network
from engine.localization.lcgs.views import Views
from engine.localization.lcgs.wideband_examples import wideband_examples
from engine.simulation.wideband.dataset import simulate_wideband
from engine.simulation.wideband.disturbances import DISTURBANCES


class Experiment:
    def __init__(self, examples: Examples, seed: int) -> None:
        self.examples, self.layout, self.seed = examples, examples.layout, seed
        self.split = examples.split(seed)

    def train(self, settings: LocalizerSettings, context: Context, name: str = "localizer") -> LcgsNet:
        validation = make_trial(self.examples, self.split.validation, settings, self.seed + 1)
        source = self.examples.source[self.split.train]
        return train_network(self.examples, self._training_views, source, validation, settings, context, name)

    def test(self, settings: LocalizerSettings) -> Trial:
        return make_trial(self.examples, self.split.test, settings, self.seed)

    def score(self, network: LcgsNet, trial: Trial) -> Scores:
        return scores(self.layout, trial.source, probabilities(network, trial).argmax(axis=1))

    def disturbed_scores(self, network: LcgsNet, settings: LocalizerSettings) -> dict[str, Scores]:
        """The test samples under the same masks, with each of the paper's disturbances. Only waveforms have them."""
        if self.layout.domain != "wideband":
            return {}
        return {
            name: self.score(network, make_trial(self.examples, self.split.test, settings, self.seed, disturb))
            for name, disturb in DISTURBANCES.items()
        }

    def channels_seen(self, settings: LocalizerSettings) -> tuple[int, int]:
        """The fewest and the most channels that a training sample shows."""
        samples = np.resize(self.split.train[:: len(self.split.train) // 200 + 1], 200)
        shown = make_trial(self.examples, samples, settings, self.seed).present.sum(dim=1)
        return int(shown.min()), int(shown.max())

    def with_first_candidates(self, count: int) -> "Experiment":
        examples = self.examples
        kept = np.flatnonzero(examples.source < count)
        fewer = replace(
            examples,
            layout=self.layout.model_copy(update={"candidates": self.layout.candidates[:count]}),
            source=examples.source[kept],
            event=examples.event[kept],
            show=lambda samples, observed, disturb: examples.show(kept[samples], observed, disturb),
        )
        return Experiment(fewer, self.seed)

    @cached_property
    def _training_views(self) -> Views:
        return self.examples.show(self.split.train, None, None)


def open_experiment(settings: LocalizerSettings, context: Context) -> Experiment:
    device = choose_device(context.device)
    examples = _from_datasets(settings, context, device) if settings.datasets else _simulated(settings, context, device)
    if len(examples.layout.candidates) < 2:
        raise InputError("the data names only one source bus, and a localizer needs at least two to choose between")
    return Experiment(examples, context.seed)


def _simulated(settings: LocalizerSettings, context: Context, device: torch.device) -> Examples:
    grid = load_grid(settings.grid)
    if settings.data == "electromechanical":
        raise InputError("a study needs waveforms or labelled recordings; for simulated PMUs, train each --variant")
    if settings.data == "converters":
        _require_tones(settings)
        return converter_examples(settings, grid, context, device)
    samples = simulate_wideband(settings.wideband(), grid, context)
    return wideband_examples([samples], settings.encoding, context.seed, device)


def _from_datasets(settings: LocalizerSettings, context: Context, device: torch.device) -> Examples:
    dataset = load_datasets(settings.datasets)
    wideband = [found for found in dataset.sample_sets if found.layout == "buses" and "band" in found.about]
    labelled = any(label.source_bus for found in dataset.recordings for label in found.labels)
    if wideband and labelled:
        raise InputError("one localizer cannot learn from both wideband samples and PMU recordings; give one kind")
    if wideband:
        return wideband_examples(wideband, settings.encoding, context.seed, device)
    if labelled:
        _require_tones(settings)
        return recorded_examples(dataset.recordings, load_grid(settings.grid), device)
    raise InputError("the datasets hold neither a wideband sample set nor a recording labelled with its source bus")


def _require_tones(settings: LocalizerSettings) -> None:
    if settings.encoding != "tones":
        raise InputError(f"encoding: {settings.encoding} are for wideband waveforms; choose a wideband preset")
