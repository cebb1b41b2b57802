"""A trained localizer at work on a recording. Torch is imported only once the model is known to apply."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from pydantic import BaseModel, ValidationError

from engine.errors import InputError
from engine.grids import Grid
from engine.learning.weights import BUNDLED, read_card
from engine.localization.lcgs.layout import Layout
from engine.localization.lcgs.settings import Architecture
from engine.localization.phasors import Reading

BUNDLED_LOCALIZER = BUNDLED / "localizer"


class Design(BaseModel):
    """What a localizer's card holds under `architecture`."""

    network: Architecture
    layout: Layout
    # The fewest and the most channels that a training sample showed.
    channels_seen: tuple[int, int]


def read_design(folder: Path) -> Design:
    card = read_card(folder)
    try:
        return Design.model_validate(card.architecture)
    except ValidationError:
        raise InputError(f"{folder.name}: this {card.kind}'s card does not describe a localizer") from None


def bundled_localizer(grid: Grid) -> Path | None:
    """The folder of the localizer that ships with OscWeb, if it is for this grid."""
    return BUNDLED_LOCALIZER if read_design(BUNDLED_LOCALIZER).layout.fingerprint == grid.fingerprint else None


def bus_probabilities(
    folder: Path, grid: Grid, readings: Mapping[int, Reading], frequency_hz: float
) -> dict[str, float]:
    """The probability that each candidate bus is the source. `readings` come from `on_grid`."""
    design = read_design(folder)
    layout, values = design.layout, in_layout(readings, design.layout)
    if layout.fingerprint != grid.fingerprint:
        raise InputError(
            f"the localizer was trained for {layout.grid}, whose buses or branches differ from {grid.name}'s"
        )
    if layout.domain != "electromechanical":
        raise InputError("the localizer was trained on wideband waveforms, and cannot read PMU phasors")
    if not layout.lowest_hz <= frequency_hz <= layout.highest_hz:
        raise InputError(
            f"the localizer was trained from {layout.lowest_hz:.2g} to {layout.highest_hz:.2g} Hz, "
            f"and the oscillation is at {frequency_hz:.3g} Hz"
        )
    fewest, measured = design.channels_seen[0], int(np.isfinite(values).sum())
    if measured < max(1, fewest / 2):
        raise InputError(
            f"the localizer was trained on at least {fewest} channels, and the recording has {measured} of them"
        )

    from engine.localization.lcgs.inference import phasor_probabilities

    probability = phasor_probabilities(folder, design, values, frequency_hz)
    return dict(zip(layout.candidate_names, probability.tolist(), strict=True))


def in_layout(readings: Mapping[int, Reading], layout: Layout) -> np.ndarray:
    """NaN where the channel was not measured."""
    return np.array([readings[row].phasor if row in readings else np.nan for row in layout.channel_index], np.complex64)
