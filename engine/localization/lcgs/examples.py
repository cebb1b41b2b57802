"""Labelled data in the one form that training and evaluation use, whatever it came from."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from engine.learning.splits import split_by_event
from engine.localization.lcgs.layout import Layout
from engine.localization.lcgs.views import Views
from engine.simulation.wideband_disturbances import Disturbance


@dataclass(frozen=True)
class Split:
    # Sample numbers.
    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray


@dataclass(frozen=True)
class Examples:
    layout: Layout
    # For each sample: its source's place among the candidates, and its event.
    source: np.ndarray
    event: np.ndarray
    # Shows the numbered samples, counting them from zero. Given which of their channels are observed, it uses only
    # those, after any disturbance.
    show: Callable[[np.ndarray, torch.Tensor | None, Disturbance | None], Views]
    origin: str

    def split(self, seed: int) -> Split:
        """8:1:1 by event."""
        first = split_by_event(self.source, self.event, 1 / 10, seed)
        rest = first.train
        second = split_by_event(self.source[rest], self.event[rest], 1 / 9, seed)
        return Split(rest[second.train], rest[second.test], first.test)
