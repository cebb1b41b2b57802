"""A trained localizer at work on a recording. Torch is imported only once a model that needs it is known to apply."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from engine.errors import InputError
from engine.grids import Grid
from engine.learning.weights import BUNDLED, load_model, read_card
from engine.localization.lcgs.layout import Design, Layout, read_design
from engine.localization.lcgs.pmu.array_network import place_probabilities
from engine.localization.lcgs.pmu.fits import KINDS, MOST_READINGS, shortlist
from engine.localization.phasors import Reading, clearest_rows
from engine.localization.results import INVERTER

BUNDLED_LOCALIZER = BUNDLED / "localizer"
BUNDLED_WIDEBAND_LOCALIZER = BUNDLED / "wideband-localizer"
# A model that reads PMU channels was tested on a few events, or blind to the day's dispatch, and counts for no more.
_CHANNEL_READERS_ACCURACY = 0.7


class Verdict(NamedTuple):
    """A localizer's answer for one oscillation."""

    # For each candidate bus, that it is a source.
    probability: dict[str, float]
    # By method: how often it put a true source first when the localizer was tested.
    accuracies: dict[str, float]
    kinds: Mapping[str, str] = {}
    # The probability that no candidate is a source.
    nowhere: float = 0.0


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
    if design.network.encoding != "tones":
        raise InputError("the localizer reads the 200 points of the paper's task, and no other waveforms")
    return design


def judge_phasors(
    folder: Path, grid: Grid, readings: Mapping[int, Reading], s: complex, present: Callable[[], Grid]
) -> Verdict:
    """`readings` come from `on_grid`, at the complex frequency `s`. `present` gives the grid at the day's dispatch."""
    design, frequency_hz = design_for(folder, grid), s.imag / (2 * np.pi)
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
    if design.reads == "fits":
        return _judge_fits(folder, design, grid, present(), s, readings)
    return judge_channels(folder, design, values[None], np.array([frequency_hz]), _CHANNEL_READERS_ACCURACY)


def judge_channels(
    folder: Path, design: Design, values: np.ndarray, frequency_hz: np.ndarray, most_accuracy: float = 1.0
) -> Verdict:
    """The answer of a model that reads channels. `values` is tones by its layout's channels."""
    from engine.localization.lcgs.inference import phasor_probabilities

    probability = phasor_probabilities(folder, design, values, frequency_hz).tolist()
    accuracy = min(read_card(folder).metrics.get("accuracy", 0.5), most_accuracy)
    return Verdict(dict(zip(design.layout.candidate_names, probability, strict=True)), {"lcgs_net": accuracy})


def _judge_fits(
    folder: Path, design: Design, grid: Grid, present: Grid, s: complex, readings: Mapping[int, Reading]
) -> Verdict:
    rows = clearest_rows(readings, MOST_READINGS)
    phasors, noise = np.array([[readings[row].phasor for row in rows]]), np.array([readings[row].noise for row in rows])
    if not (length := np.linalg.norm(phasors)):
        raise np.linalg.LinAlgError("nothing swings")
    lists = shortlist(grid, present, s, rows, phasors, noise / length)
    card, weights = load_model(folder, "localizer")
    by_place = place_probabilities(weights, design.network, lists)
    # A bus is a source if it is the main one or the second, and it cannot be both.
    either = np.minimum(by_place[:-1].sum(axis=1), 1)
    probability, kinds = dict.fromkeys(design.layout.candidate_names, 0.0), {}
    for bus, share, fit in zip(lists.buses[0], either.tolist(), lists.fit[0], strict=True):
        if (name := grid.buses[bus]) in probability:
            kind = KINDS[fit.argmax()]
            probability[name], kinds[name] = share, INVERTER if kind == "load" and not grid.load[bus] else kind
    # Response matching is too slow to be tried on thousands of samples, and is about as often right as the best fit.
    measured = {"lcgs_net": "accuracy", "response_matching": "best_fit_accuracy"}
    accuracies = {method: card.metrics.get(key, 0.5) for method, key in measured.items()}
    return Verdict(probability, accuracies, kinds, float(by_place[-1].prod()))


def in_layout(readings: Mapping[int, Reading], layout: Layout) -> np.ndarray:
    """NaN where the channel was not measured."""
    return np.array([readings[row].phasor if row in readings else np.nan for row in layout.channel_index], np.complex64)
