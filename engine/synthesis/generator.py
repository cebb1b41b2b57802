"""A trained generator: fitting one to windows, drawing from it, and keeping it on disk."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np
import torch
from pydantic import BaseModel, ValidationError

from engine.context import Context
from engine.errors import InputError
from engine.learning.arrays import with_prefix, without_prefix
from engine.learning.device import choose_device, one_thread
from engine.learning.state import load_module, module_arrays
from engine.learning.training import History, seed_torch
from engine.learning.weights import BUNDLED, ModelCard, load_model, save_model
from engine.samples import SampleSet
from engine.signals.spikes import without_glitches
from engine.synthesis.features import measure
from engine.synthesis.networks import Critic, GeneratorNetwork
from engine.synthesis.real_windows import LABELS, check_count
from engine.synthesis.representations import REPRESENTATIONS, Raw, Tracks
from engine.synthesis.results import GeneratorFacts
from engine.synthesis.screen import Screen
from engine.synthesis.settings import Architecture, Training
from engine.synthesis.training import Trainer

BUNDLED_GENERATOR = BUNDLED / "generator"
# Room for the largest waveform model and its noise levels.
TRACK_COLUMNS = 32
_MOST_LSTM_OUTPUTS = 40_000
_BATCH = 500
# For the progress bar: fitting the tracks takes about as long as this many rounds, and so does judging.
FITTING_ROUNDS = 150


class EmitsNoise(InputError):
    """Most of what the generator makes is unlike any real window."""


class Design(BaseModel):
    """What a generator's card holds besides its figures."""

    architecture: Architecture
    columns: int
    samples: int
    rate_hz: float
    unit: str
    label: int
    modes: int
    # The events that it, or a generator that it started from, has seen.
    source_events: list[str]


@dataclass(frozen=True)
class Generator:
    design: Design
    network: GeneratorNetwork
    critic: Critic
    representation: Raw | Tracks
    screen: Screen
    # Of the training that made it; not stored.
    history: History = field(default_factory=list)

    def draw(self, count: int, seed: int) -> np.ndarray:
        """Windows as the network makes them, before the screen."""
        seed_torch(seed, count)
        with torch.no_grad():
            rows = self.network.eval()(count).double().numpy()
        if not np.isfinite(rows).all():
            raise InputError("training diverged: the generator emits NaN; lower the learning rates")
        return self.screen.normalize(self.representation.decode(rows, np.random.default_rng(seed)))

    def sample(self, count: int, context: Context) -> SampleSet:
        design = self.design
        check_count(count, design.samples)
        kept: list[np.ndarray] = []
        seeds = np.random.default_rng(context.seed)
        while (made := sum(map(len, kept))) < count:
            context.progress(made / count, "Making windows")
            drawn = self.draw(min(_BATCH, 64 + count), int(seeds.integers(2**62)))
            passes = self.screen.passes(measure(drawn, design.rate_hz, design.modes))
            if passes.mean() < 0.25:
                raise EmitsNoise(
                    f"the generator is not fit to use: {1 - passes.mean():.0%} of its windows are unlike any real one "
                    "(training diverged or was too short)"
                )
            kept.append(drawn[passes])
        windows = np.vstack(kept)[:count]
        event = np.array([f"synthetic-{hashlib.sha256(window).hexdigest()[:16]}" for window in windows])
        about = {"source_events": design.source_events}
        return SampleSet(
            windows, np.full(count, design.label), event, design.rate_hz, "synthetic", design.unit, {}, about
        )

    def facts(self) -> GeneratorFacts:
        design = self.design
        label = next((name for name, value in LABELS.items() if value == design.label), None)
        return GeneratorFacts(
            samples=design.samples, rate_hz=design.rate_hz, unit=design.unit, modes=design.modes, label=label
        )

    def save(self, folder: Path, metrics: dict[str, float], limits: list[str]) -> None:
        arrays = module_arrays(self.network, "network.") | module_arrays(self.critic, "critic.")
        arrays |= with_prefix("representation.", self.representation.to_arrays())
        card = ModelCard(kind="generator", architecture=self.design.model_dump(), metrics=metrics, limits=limits)
        save_model(folder, card, arrays | with_prefix("screen.", vars(self.screen)))

    @classmethod
    def load(cls, folder: Path | None) -> Self:
        """The bundled generator, unless a folder is given."""
        folder = folder or BUNDLED_GENERATOR
        card, arrays = load_model(folder, "generator")
        try:
            design = Design.model_validate(card.architecture)
            stored = without_prefix("representation.", arrays)
            representation = REPRESENTATIONS[design.architecture.representation].from_arrays(stored)
            screen = Screen(**without_prefix("screen.", arrays))
        except (ValidationError, KeyError, TypeError):
            raise InputError(f"{folder.name}: the generator's files are damaged") from None
        network, critic = _networks(design.architecture, design.columns)
        load_module(network, arrays, "network.")
        load_module(critic, arrays, "critic.")
        return cls(design, network, critic, representation, screen)


def fit_generator(
    real: SampleSet, start: Generator | Architecture, settings: Training, context: Context, name: str
) -> Generator:
    """From an architecture it trains from scratch; from a generator it transfers, by FreezeD.

    `name` tells apart the checkpoints of one run.
    """
    architecture = start.design.architecture if isinstance(start, Generator) else start
    samples, tracks = real.x.shape[1], architecture.representation == "tracks"
    columns = -(-(TRACK_COLUMNS if tracks else samples) // architecture.patch) * architecture.patch
    seed_torch(context.seed)
    network, critic = _networks(architecture, columns)
    seen = set(real.event.tolist())
    if isinstance(start, Generator):
        if start.design.columns != columns:
            raise InputError(f"this raw generator makes windows of {start.design.samples} samples, not {samples}")
        network.load_state_dict(start.network.state_dict())
        critic.load_state_dict(start.critic.state_dict())
        critic.lower.requires_grad_(False)
        seen |= set(start.design.source_events)

    windows = without_glitches(real.x) if settings.clean else real.x
    random = np.random.default_rng(context.seed)
    fitted_at = FITTING_ROUNDS / (FITTING_ROUNDS + settings.rounds)
    stage = context.stage(0, fitted_at)
    representation, rows = REPRESENTATIONS[architecture.representation].of(windows, random, stage)
    modes = representation.waveform.modes if isinstance(representation, Tracks) else 1
    measured = measure(windows, real.rate_hz, modes)

    device = choose_device(context.device)
    trainer = Trainer(network.to(device), critic.to(device), rows, settings.blur if tracks else 0.0, settings)
    with one_thread(tracks):
        history = trainer.train(context.stage(fitted_at, 1), name)
    design = Design(
        architecture=architecture,
        columns=columns,
        samples=samples,
        rate_hz=real.rate_hz,
        unit=real.unit,
        label=int(real.y[0]),
        modes=modes,
        source_events=sorted(seen),
    )
    return Generator(design, network.cpu(), critic.cpu(), representation, Screen.of(measured), history)


def _networks(architecture: Architecture, columns: int) -> tuple[GeneratorNetwork, Critic]:
    if architecture.bilstm and 2 * architecture.hidden * columns // architecture.patch > _MOST_LSTM_OUTPUTS:
        raise InputError("the LSTM would be too large for windows of this length; raise the patch size")
    return GeneratorNetwork(architecture, columns), Critic(architecture, columns)
