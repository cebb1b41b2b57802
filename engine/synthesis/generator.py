"""A trained generator: drawing from it, and keeping it on disk."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
import torch
from pydantic import BaseModel, ValidationError

from engine.context import Context
from engine.errors import InputError
from engine.learning.arrays import with_prefix, without_prefix
from engine.learning.splits import MODELLED_ON
from engine.learning.state import load_module, module_arrays
from engine.learning.training import History, seed_torch
from engine.learning.weights import BUNDLED, ModelCard, load_model, save_model
from engine.samples import SampleSet
from engine.synthesis.features import measure
from engine.synthesis.networks import Critic, GeneratorNetwork, build_networks
from engine.synthesis.real_windows import check_count, class_name
from engine.synthesis.representations import REPRESENTATIONS, Representation
from engine.synthesis.results import GeneratorFacts
from engine.synthesis.screen import Screen
from engine.synthesis.settings import Architecture

BUNDLED_GENERATOR = BUNDLED / "generator"
BUNDLED_SEQUENCES = BUNDLED_GENERATOR / "sequences"
_BATCH = 500


class EmitsNoise(InputError):
    """Most of what the generator makes is unlike any real window."""


class Design(BaseModel):
    """What a generator's card holds of one class."""

    architecture: Architecture
    columns: int
    samples: int
    rate_hz: float
    unit: str
    label: int
    modes: int
    # The events that it, or a generator that it started from, has seen.
    source_events: list[str]
    # The event of each real window that new ones are modelled on, where they are.
    model_events: list[str] = []


@dataclass(frozen=True)
class ClassGenerator:
    """The networks for one class, and what turns their rows into windows."""

    design: Design
    network: GeneratorNetwork
    critic: Critic
    representation: Representation
    screen: Screen
    # Of the training that made it; not stored.
    history: History = field(default_factory=list)

    def draw(self, count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Windows as the network makes them, before the screen, and the event that each is modelled on, if any."""
        seed_torch(seed, count)
        random, events = np.random.default_rng(seed), np.array(self.design.model_events or count * [""])
        picks = np.resize(random.permutation(len(events)), count)
        return self.screen.normalize(self.representation.make(picks, self._rows, random)), events[picks]

    def sample(self, count: int, context: Context) -> tuple[np.ndarray, np.ndarray]:
        """As `draw`, but only windows that pass the screen."""
        kept: list[tuple[np.ndarray, np.ndarray]] = []
        seeds = np.random.default_rng([context.seed, self.design.label + 1])
        while (made := sum(len(windows) for windows, _ in kept)) < count:
            context.progress(made / count, "Making windows")
            drawn, events = self.draw(min(_BATCH, 64 + count - made), int(seeds.integers(2**62)))
            passes = self.screen.passes(measure(drawn, self.design.rate_hz, self.design.modes))
            if passes.mean() < 0.25:
                raise EmitsNoise(
                    f"the generator is not fit to use: {1 - passes.mean():.0%} of its windows are unlike any real one "
                    "(training diverged or was too short)"
                )
            kept.append((drawn[passes], events[passes]))
        windows, events = map(np.concatenate, zip(*kept, strict=True))
        return windows[:count], events[:count]

    def _rows(self, conditions: np.ndarray) -> np.ndarray:
        with torch.no_grad():
            rows = self.network.eval()(torch.tensor(conditions, dtype=torch.float32)).double().numpy()
        if not np.isfinite(rows).all():
            raise InputError("training diverged: the generator emits NaN; lower the learning rates")
        return rows

    def to_arrays(self) -> dict[str, np.ndarray]:
        arrays = module_arrays(self.network, "network.") | module_arrays(self.critic, "critic.")
        arrays |= with_prefix("representation.", self.representation.to_arrays())
        return arrays | with_prefix("screen.", vars(self.screen))

    @classmethod
    def from_arrays(cls, design: Design, arrays: Mapping[str, np.ndarray]) -> Self:
        stored = without_prefix("representation.", arrays)
        representation = REPRESENTATIONS[design.architecture.representation].from_arrays(stored)
        network, critic = build_networks(design.architecture, design.columns)
        load_module(network, arrays, "network.")
        load_module(critic, arrays, "critic.")
        return cls(design, network, critic, representation, Screen(**without_prefix("screen.", arrays)))


@dataclass(frozen=True)
class Generator:
    # They share one length, rate and unit.
    classes: tuple[ClassGenerator, ...]

    @property
    def source_events(self) -> list[str]:
        return sorted({event for each in self.classes for event in each.design.source_events})

    def sample(self, count: int, context: Context) -> SampleSet:
        """`count` windows in all: as many of each class, one class after another."""
        design, shares = self.classes[0].design, np.array_split(np.arange(count), len(self.classes))
        check_count(count, design.samples)
        made = [
            each.sample(len(rows), context.stage(rows[0] / count, (rows[-1] + 1) / count))
            for each, rows in zip(self.classes, shares, strict=True)
            if len(rows)
        ]
        windows, models = map(np.concatenate, zip(*made, strict=True))
        y = np.repeat([each.design.label for each in self.classes], list(map(len, shares)))
        names = [f"synthetic-{hashlib.sha256(window).hexdigest()[:16]}" for window in windows]
        event = np.char.add(names, np.where(models == "", "", np.char.add(MODELLED_ON, models)))
        about = {"source_events": self.source_events}
        return SampleSet(windows, y, event, design.rate_hz, "synthetic", design.unit, {}, about)

    def without_source_events(self, events: set[str]) -> Self:
        """For events that no dataset holds."""
        designs = [
            each.design.model_copy(
                update={"source_events": sorted(set(each.design.source_events) - events), "model_events": []}
            )
            for each in self.classes
        ]
        return type(self)(tuple(replace(each, design=own) for each, own in zip(self.classes, designs, strict=True)))

    def facts(self) -> GeneratorFacts:
        designs = [each.design for each in self.classes]
        return GeneratorFacts(
            samples=designs[0].samples,
            rate_hz=designs[0].rate_hz,
            unit=designs[0].unit,
            modes=max(design.modes for design in designs),
            label=class_name(designs[0].label) if len(designs) == 1 else None,
            classes=[
                {"label": class_name(design.label), "representation": design.architecture.representation}
                for design in designs
            ],
        )

    def save(self, folder: Path, metrics: dict[str, float], limits: list[str]) -> None:
        first, *others = (each.design.model_dump() for each in self.classes)
        card = ModelCard(kind="generator", architecture=first | {"others": others}, metrics=metrics, limits=limits)
        arrays: dict[str, np.ndarray] = {}
        for place, each in enumerate(self.classes):
            arrays |= with_prefix(_prefix(place), each.to_arrays())
        save_model(folder, card, arrays)

    @classmethod
    def load(cls, folder: Path | None) -> Self:
        """The bundled generator, unless a folder is given."""
        folder = folder or BUNDLED_GENERATOR
        card, arrays = load_model(folder, "generator")
        try:
            designs = map(Design.model_validate, [card.architecture, *card.architecture.get("others", [])])
            parts = [(design, without_prefix(_prefix(place), arrays)) for place, design in enumerate(designs)]
            return cls(tuple(ClassGenerator.from_arrays(*part) for part in parts))
        except (ValidationError, KeyError, TypeError):
            raise InputError(f"{folder.name}: the generator's files are damaged") from None


def _prefix(place: int) -> str:
    return f"class-{place}." if place else ""
