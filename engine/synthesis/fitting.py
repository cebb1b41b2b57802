"""Fits a generator to real windows, from scratch or by transfer."""

from dataclasses import dataclass

import numpy as np

from engine.context import Context
from engine.errors import InputError
from engine.learning.device import choose_device, one_thread
from engine.learning.training import seed_torch
from engine.samples import UNLABELLED, SampleSet
from engine.synthesis.features import measure
from engine.synthesis.generator import BUNDLED_GENERATOR, BUNDLED_SEQUENCES, ClassGenerator, Design, Generator
from engine.synthesis.networks import build_networks
from engine.synthesis.real_windows import cleaned
from engine.synthesis.representations import REPRESENTATIONS, represent
from engine.synthesis.screen import Screen
from engine.synthesis.sequences.representation import COLUMNS, CONDITIONS, modelled_rows
from engine.synthesis.settings import Architecture, Training
from engine.synthesis.training import Trainer

# Room for the largest waveform model and its noise levels.
_TRACK_COLUMNS = 32
# Noise on the conditions, so that the network cannot look a real window up by them.
_CONDITION_BLUR = 0.05
# For the progress bar: representing the windows takes about as long as this many rounds, and so does judging.
FITTING_ROUNDS = 150


@dataclass(frozen=True)
class Transfer:
    """Start from this generator where it has the representation that is taken, and otherwise from a bundled one."""

    generator: Generator
    representation: str = "auto"
    # Without the weights, only the architecture is taken.
    weights: bool = True

    @property
    def wanted(self) -> str:
        is_raw = self.generator.classes[0].design.architecture.representation == "raw"
        return "raw" if is_raw and self.representation == "auto" else self.representation

    def source(self, representation: str, label: int) -> ClassGenerator:
        suited = [each for each in self.generator.classes if each.design.architecture.representation == representation]
        bundled = BUNDLED_SEQUENCES if representation == "sequences" else BUNDLED_GENERATOR
        return max(suited or Generator.load(bundled).classes, key=lambda each: each.design.label == label)


def fit_generator(
    real: SampleSet, start: Transfer | Architecture, settings: Training, context: Context, name: str
) -> ClassGenerator:
    """From an architecture it trains from scratch; from a generator it transfers, by FreezeD.

    `name` tells apart the checkpoints of one run.
    """
    windows = cleaned(real.x) if settings.clean else real.x
    label = int(real.y[0]) if np.ptp(real.y) == 0 else UNLABELLED
    fitted_at = FITTING_ROUNDS / (FITTING_ROUNDS + (settings.rounds or 0) + 1)
    wanted = start.wanted if isinstance(start, Transfer) else start.representation
    representation, rows = represent(windows, real.y, wanted, context.stage(0, fitted_at))
    taken = next(key for key, kind in REPRESENTATIONS.items() if isinstance(representation, kind))

    source = start.source(taken, label) if isinstance(start, Transfer) else None
    architecture = source.design.architecture if source else start
    assert isinstance(architecture, Architecture)
    rows, blur, columns = _padded(rows, architecture, settings.blur)
    seed_torch(context.seed)
    network, critic = build_networks(architecture, columns)
    seen = set(real.event.tolist())
    if source and isinstance(start, Transfer) and start.weights:
        if source.design.columns != columns:
            raise InputError(
                f"this raw generator makes windows of {source.design.samples} samples, not {windows.shape[1]}"
            )
        network.load_state_dict(source.network.state_dict())
        critic.load_state_dict(source.critic.state_dict())
        critic.lower.requires_grad_(False)
        seen |= set(source.design.source_events)

    device = choose_device(context.device)
    trainer = Trainer(network.to(device), critic.to(device), rows, blur, settings, *settings.pace(taken))
    with one_thread(taken != "raw"):
        history = trainer.train(context.stage(fitted_at, 1), name)
    design = Design(
        architecture=architecture,
        columns=columns,
        samples=windows.shape[1],
        rate_hz=real.rate_hz,
        unit=real.unit,
        label=label,
        modes=representation.modes,
        source_events=sorted(seen),
        model_events=real.event[modelled_rows(len(real))].tolist() if taken == "sequences" else [],
    )
    screen = Screen.of(measure(windows, real.rate_hz, representation.modes))
    return ClassGenerator(design, network.cpu(), critic.cpu(), representation, screen, history)


def _padded(rows: np.ndarray, architecture: Architecture, blur: float) -> tuple[np.ndarray, np.ndarray, int]:
    """The rows at the networks' width, the noise to add to each column, and how many columns the generator makes.

    Columns that the data does not fill hold fresh noise, so one network serves any number of modes.
    """
    if architecture.representation == "sequences":
        return rows, np.repeat([0, _CONDITION_BLUR], [COLUMNS, CONDITIONS]), COLUMNS
    filled, blur = (_TRACK_COLUMNS, blur) if architecture.representation == "tracks" else (rows.shape[1], 0)
    columns = -(-filled // architecture.patch) * architecture.patch
    spare = (0, columns - rows.shape[1])
    noise = np.pad(np.full(rows.shape[1], blur), spare, constant_values=1)
    return np.pad(rows * np.sqrt(1 - blur**2), ((0, 0), spare)), noise, columns
