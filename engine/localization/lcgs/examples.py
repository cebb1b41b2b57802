"""Labelled data in the one form that training and evaluation use, whatever it came from."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from engine.errors import InputError
from engine.grids.results import Topology
from engine.learning.splits import split_by_event
from engine.localization.lcgs.layout import Layout
from engine.localization.lcgs.views import Views, view_phasors
from engine.simulation.wideband.disturbances import Disturbance

# Samples times channels: about 3.2 GB.
MAX_PHASORS = 400_000_000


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
    # The grid as `engine.grids.layout.topology` describes it, for drawing.
    topology: Topology

    def split(self, seed: int) -> Split:
        """8:1:1 by event, and source by source where each event has one."""
        one_source = len(set(zip(self.event, self.source, strict=True))) == len(set(self.event))
        strata = self.source * one_source
        try:
            first = split_by_event(strata, self.event, 1 / 10, seed)
            second = split_by_event(strata[first.train], self.event[first.train], 1 / 9, seed)
        except InputError:
            raise InputError("too few events to train, validate and test on: a source bus needs three") from None
        return Split(first.train[second.train], first.train[second.test], first.test)


def showing_phasors(values: np.ndarray, frequency_hz: np.ndarray, device: torch.device) -> Callable[..., Views]:
    """A phasor does not depend on which others are observed, and the paper's disturbances are for waveforms."""
    return lambda samples, *_: view_phasors(values[samples], frequency_hz[samples], device)
