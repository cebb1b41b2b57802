"""The simulated samples that a localizer for PMUs learns from and is tried on."""

from dataclasses import dataclass
from itertools import chain

import numpy as np

from engine.context import Context
from engine.errors import InputError
from engine.grids import Grid
from engine.localization.lcgs.layout import Layout
from engine.localization.lcgs.phasor_examples import matched_meters, phasor_layout
from engine.localization.lcgs.pmu.fits import Shortlists, row_buses, shortlist, source_sizes
from engine.localization.lcgs.pmu.simulation import BAND_HZ, FREQUENCIES_PER_DAY, Draw, simulate_day
from engine.localization.lcgs.settings import LocalizerSettings
from engine.localization.phasors import FEWEST_READINGS, measure_phasors, on_grid
from engine.localization.terminals.meters import with_terminals
from engine.signals.preparation import open_prepared
from engine.simulation.wideband.plants import candidate_buses
from engine.threads import map_on_threads

_SAMPLES_PER_FREQUENCY, _FEWEST_DAYS = 80, 10
# Simulating takes time in proportion to the buses. A larger grid than this gets fewer days, and so fewer samples.
_BUSES_AT_FULL_SIZE = 250
# It may have this many times the samples at each frequency, which cost less than further days.
_MOST_CROWDING = 3


@dataclass(frozen=True)
class Samples:
    layout: Layout
    shortlists: Shortlists
    # Samples by 2: the bus of the stronger source and of the other, or `NO_BUS`.
    sources: np.ndarray
    # Sample numbers for training, validation and test, 8:1:1 by day.
    split: dict[str, np.ndarray]
    # The test samples as they were measured, in order.
    test_draws: list[Draw]


def simulate_samples(settings: LocalizerSettings, grid: Grid, context: Context) -> Samples:
    """Oscillations of `grid` on many days, at the meters of `settings` or else at others each day."""
    possible = np.flatnonzero(source_sizes(grid).any(axis=1))
    candidates = np.intersect1d(candidate_buses(grid, settings.candidates, possible), possible)
    if len(candidates) < len(set(settings.candidates)):
        raise InputError(f"candidates: each must be a bus of {grid.name} with a plant or a load")
    if len(candidates) < 2:
        raise InputError("candidates: a localizer needs at least two buses to choose between")
    metered = _metered_rows(settings, grid) if settings.meters else None
    layout = phasor_layout(grid, candidates, np.arange(len(row_buses(grid))) if metered is None else metered, BAND_HZ)

    largeness = max(1, len(grid.buses) / _BUSES_AT_FULL_SIZE)
    days = max(_FEWEST_DAYS, round(settings.samples / (FREQUENCIES_PER_DAY * _SAMPLES_PER_FREQUENCY * largeness)))
    at_once = min(-(-settings.samples // (days * FREQUENCIES_PER_DAY)), _MOST_CROWDING * _SAMPLES_PER_FREQUENCY)
    first_test_day = days - days // 10

    def simulate(day: int) -> tuple[list[Shortlists], list[np.ndarray], list[Draw]]:
        context.progress(day / days, "Simulating")
        draws = list(simulate_day(grid, metered, candidates, at_once, np.random.default_rng([context.seed, day])))
        lists = [shortlist(grid, draw.present, draw.s, draw.rows, draw.phasors, draw.noise) for draw in draws]
        return lists, [draw.sources for draw in draws], draws * (day >= first_test_day)

    lists, sources, test_draws = ([*chain(*part)] for part in zip(*map_on_threads(simulate, range(days)), strict=True))
    ends = np.array([first_test_day - days // 10, first_test_day]) * FREQUENCIES_PER_DAY * at_once
    parts = np.split(np.arange(len(sources) * at_once), ends)
    split = dict(zip(("train", "validation", "test"), parts, strict=True))
    return Samples(layout, Shortlists.join(lists), np.concatenate(sources), split, test_draws)


def _metered_rows(settings: LocalizerSettings, grid: Grid) -> np.ndarray:
    recording = with_terminals(open_prepared(settings.meters))
    phasors = measure_phasors(recording, recording.time_s[0], recording.time_s[-1], min(1, recording.rate_hz / 4))
    rows = on_grid(phasors, grid, matched_meters("meters", recording, grid, settings.names_by_meter))
    if len(rows) < FEWEST_READINGS:
        raise InputError(
            f"meters: a localizer needs at least {FEWEST_READINGS} angles, voltages or flows on the grid, "
            f"and the recording has {len(rows)}"
        )
    return np.array(sorted(rows))
