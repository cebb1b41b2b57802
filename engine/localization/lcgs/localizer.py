"""A trained localizer at work on a recording. Torch is imported only once the model is known to apply."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from pydantic import ValidationError

from engine.errors import InputError
from engine.grids import Grid
from engine.learning.weights import BUNDLED, read_card
from engine.localization.lcgs.layout import Design, Layout
from engine.localization.phasors import Reading

BUNDLED_LOCALIZER = BUNDLED / "localizer"
BUNDLED_WIDEBAND_LOCALIZER = BUNDLED / "wideband-localizer"


def read_design(folder: Path) -> Design:
    card = read_card(folder)
    try:
        return Design.model_validate(card.architecture)
    except ValidationError:
        raise InputError(f"{folder.name}: this {card.kind}'s card does not describe a localizer") from None


def bundled_localizer(grid: Grid, folder: Path = BUNDLED_LOCALIZER) -> Path | None:
    """The folder of a localizer that ships with OscWeb, if it is for this grid."""
    return folder if read_design(folder).layout.fingerprint == grid.fingerprint else None


def design_for(folder: Path, grid: Grid) -> Design:
    """The design of a localizer that must be for this grid."""
    design = read_design(folder)
    if design.layout.fingerprint != grid.fingerprint:
        raise InputError(
            f"the localizer was trained for {design.layout.grid}, whose buses or branches differ from {grid.name}'s"
        )
    return design


def bus_probabilities(
    folder: Path, grid: Grid, readings: Mapping[int, Reading], frequency_hz: float
) -> dict[str, float]:
    """The probability that each candidate bus is the source. `readings` come from `on_grid`."""
    design = design_for(folder, grid)
    layout, values = design.layout, in_layout(readings, design.layout)
    if layout.domain != "electromechanical":
        raise InputError(
            "the localizer was trained on wideband waveforms; for PMU phasors, train an electromechanical one"
        )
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

    probability = phasor_probabilities(folder, design, values[None], np.array([frequency_hz]))
    return dict(zip(layout.candidate_names, probability.tolist(), strict=True))


def in_layout(readings: Mapping[int, Reading], layout: Layout) -> np.ndarray:
    """NaN where the channel was not measured."""
    return np.array([readings[row].phasor if row in readings else np.nan for row in layout.channel_index], np.complex64)
