"""Oscillations on copies of a grid that differ from its model, as imperfect PMUs would measure them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from engine.grids import Grid
from engine.grids.network import terminal_power
from engine.grids.perturbation import perturbed_grid
from engine.grids.response import UnitResponse, unit_response
from engine.localization.lcgs.draws import complex_noise, log_uniform
from engine.localization.lcgs.pmu.fits import KINDS, MOST_READINGS, Responses, row_buses, source_sizes, unit
from engine.localization.matching.operating_point import estimate_operating_point
from engine.localization.phasors import Reading

BAND_HZ = 0.1, 2.5
NO_BUS = -1
FREQUENCIES_PER_DAY = 3
# Governors, exciters, loads and inverters, as shares of the sources.
_KIND_SHARES = np.array([0.38, 0.24, 0.32, 0.06])
# Shares of the samples: with a source that is no candidate, with a second source, with noise all over the grid in
# place of a source, with the meters mixed up, and with one meter that is wrong.
_ELSEWHERE, _TWO_SOURCES, _DIFFUSE, _MIXED_UP, _WRONG_METER = 0.03, 0.2, 0.03, 0.02, 0.15
# The share of days on which inertias are far from the model's, and the standard deviation of their logarithms then.
_LOOSE_SHARE, _LOOSE_SPREAD = 0.2, 0.4
# How far plants and loads are from their models, as a share of what they do.
_UNMODELLED_RANGE = 0.0, 0.25
# Shares of a sample's own size.
_SECOND_SOURCE_RANGE, _AMBIENT_RANGE, _METER_NOISE_RANGE = (0.25, 1.0), (0.003, 0.15), (0.0005, 0.05)
_METER_GAIN_ERROR = 0.02
# Where nobody says where the PMUs are: the share of the buses that have one, and the most of them.
_METERED_SHARE_RANGE, _MOST_PMUS = (0.08, 0.6), 150
# PMUs of different classes and makes filter differently, so one bus's readings may all lag another's.
_MOST_LATENCY_S = 0.07
# The error of a meter's steady reading, in radians or as a share. It stands too for taps and shunts that have moved.
_LEVEL_ERROR_RANGE = 0.002, 0.02
# How far a source's mix of P and Q is from its bus's usual one, by `KINDS` and for an inverter, which drives any mix.
# A machine's follows its loading, which the linear model keeps fixed, and differs among the machines of one plant.
_STRAY_RANGES = np.array([(0.05, 0.5), (0.05, 0.5), (0.003, 0.5), (2.0, 2.0)])


@dataclass(frozen=True)
class Draw:
    """Samples of one day at one frequency, as `shortlist` takes them."""

    present: Grid
    s: complex
    rows: np.ndarray
    phasors: np.ndarray
    noise: np.ndarray
    # Samples by 2: the bus of the stronger source and of the other, or `NO_BUS`.
    sources: np.ndarray


def simulate_day(
    grid: Grid, metered: np.ndarray | None, candidates: np.ndarray, samples: int, random: np.random.Generator
) -> Iterator[Draw]:
    """That many samples at each of a few frequencies, on one copy of the grid.

    `metered` are rows of `candidate_responses`, of which a few may be lost. Without them, PMUs stand anywhere.
    """
    true, rows = _true_grid(grid, random), _rows(grid, metered, random)
    flows = terminal_power(true)
    levels = np.concatenate([np.angle(true.voltage), np.log(abs(true.voltage)), flows.real, flows.imag])[rows]
    errors = log_uniform(_LEVEL_ERROR_RANGE, (), random) * random.standard_normal(len(rows))
    levels += errors * np.where(rows < 2 * len(grid.buses), 1, abs(levels))
    present = estimate_operating_point(
        grid, {row: Reading(0j, 0.0, level) for row, level in zip(rows, levels, strict=True)}
    )
    odds, spread = _source_odds(grid, candidates), random.uniform(*_UNMODELLED_RANGE)
    for frequency_hz in random.uniform(BAND_HZ[0] ** 0.5, BAND_HZ[1] ** 0.5, FREQUENCIES_PER_DAY) ** 2:
        s = 2j * np.pi * frequency_hz
        exponents = random.uniform(0, 2, (2, 1)) + random.normal(0, 0.3, (2, len(grid.buses)))
        units = unit_response(true, s)
        units = replace(units, to_voltages=units.to_voltages + _unmodelled(true, units, spread, random))
        responses = Responses(true, units, rows, exponents)
        read = _clearest(responses, odds, random)
        phasors, sources = _oscillations(responses, read, odds, samples, random)
        yield Draw(present, s, rows[read], *_as_measured(phasors, sources, grid, rows[read], s, random))


def _true_grid(grid: Grid, random: np.random.Generator) -> Grid:
    true = perturbed_grid(grid, random, random.uniform(0.2, 1.6))
    dynamics = true.require_dynamics()
    lags, loose = dynamics.time_constants.copy(), _LOOSE_SPREAD * (random.random() < _LOOSE_SHARE)
    lags[dynamics.speed_state] *= random.lognormal(0, loose, dynamics.machines)
    return replace(true, dynamics=replace(dynamics, time_constants=lags))


def _unmodelled(grid: Grid, units: UnitResponse, spread: float, random: np.random.Generator) -> sparse.sparray:
    """What plants and loads draw beyond their models, of any phase: P, then Q, by their angle, then log voltage.

    It stands for other gains in exciters and stabilizers, for inverters' controls and for motors.
    """
    buses = len(grid.buses)
    by_angle, by_voltage = abs(units.to_voltages.diagonal()).reshape(2, buses)
    power = abs(grid.generation) + abs(grid.load)
    sizes = [[by_angle / 2, power], [by_angle / 2, by_voltage + power + 2 * source_sizes(grid)[:, 2]]]
    errors = spread * np.array(sizes) * complex_noise((2, 2, buses), random)
    return sparse.block_array([[sparse.diags_array(block) for block in row] for row in errors])


def _rows(grid: Grid, metered: np.ndarray | None, random: np.random.Generator) -> np.ndarray:
    bus, count = row_buses(grid), len(grid.buses)
    if metered is None:
        share = float(log_uniform(_METERED_SHARE_RANGE, (), random))
        pmus = random.choice(count, min(count, _MOST_PMUS, 2 + round(count * share)), replace=False)
        lines = random.random(2 * len(grid.circuits)) < random.uniform(0.3, 1.2)
        return np.flatnonzero(np.isin(bus, pmus) & np.concatenate([np.ones(2 * count, bool), lines, lines]))
    pmus = np.unique(bus[metered])
    lost = random.choice(pmus, int(len(pmus) * max(0, random.uniform(-0.3, 0.3))), replace=False)
    return metered[~np.isin(bus[metered], lost)]


def _source_odds(grid: Grid, candidates: np.ndarray) -> np.ndarray:
    """Buses by `KINDS` and inverters. A larger plant or load is likelier, though less than in proportion."""
    odds = np.sqrt(source_sizes(grid))[:, [0, 0, 1, 2]]
    odds *= _KIND_SHARES / (odds.sum(axis=0) + 1e-30)
    # Any bus may have a converter or a compensator that the model lacks.
    is_other = ~np.isin(np.arange(len(odds)), candidates)
    odds[is_other, -1] += 0.1 / len(odds)
    for chosen, share in ((is_other, _ELSEWHERE), (~is_other, 1 - _ELSEWHERE)):
        odds[chosen] *= share / (odds[chosen].sum() + 1e-30)
    return odds


def _clearest(responses: Responses, odds: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Which meters are read. Of too many, a diagnosis takes those that swing most, and here one source picks them."""
    swing = abs(responses.planes[random.choice(len(odds), p=odds.sum(axis=1) / odds.sum()), 0])
    return np.sort(np.argsort(-swing / (abs(responses.planes[:, 0]).mean(axis=0) + 1e-30))[:MOST_READINGS])


def _oscillations(
    responses: Responses, read: np.ndarray, odds: np.ndarray, samples: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The true phasors at the meters that are read, and the sources' buses."""
    planes = responses.planes[..., read]
    # Only sources that would have picked much the same meters.
    seen = np.linalg.norm(planes[:, 0], axis=1) / (np.linalg.norm(responses.planes[:, 0], axis=1) + 1e-30)
    odds = odds * (seen[:, None] ** 4 + 1e-9)
    bus, kind = np.divmod(random.choice(odds.size, (samples, 6), p=odds.ravel() / odds.sum()), odds.shape[1])
    strays = np.exp(random.uniform(*np.log(_STRAY_RANGES.T)[:, kind]))
    mix = responses.directions[bus, kind.clip(max=len(KINDS) - 1)]
    mix += strays[..., None].astype(np.float32) * complex_noise(mix.shape, random)
    each = unit(mix[..., :1] * planes[bus, 0] + mix[..., 1:] * planes[bus, 1])

    is_two = (random.random(samples) < _TWO_SOURCES) & (bus[:, 0] != bus[:, 1])
    sizes = log_uniform(_AMBIENT_RANGE, (samples, 1), random) / 2 * complex_noise(bus.shape, random)
    sizes[:, 0] = 1
    sizes[is_two, 1] = (log_uniform(_SECOND_SOURCE_RANGE, (samples,), random) * np.sign(sizes[:, 1]))[is_two]
    phasors = (sizes[:, None].astype(np.complex64) @ each)[:, 0]
    sources = np.where(np.column_stack([np.ones(samples, bool), is_two]), bus[:, :2], NO_BUS)
    is_diffuse = random.random(samples) < _DIFFUSE
    phasors[is_diffuse] = complex_noise((is_diffuse.sum(), len(odds)), random) * odds.sum(axis=1) @ planes[:, 0]
    sources[is_diffuse] = NO_BUS
    return unit(phasors), sources


def _as_measured(
    phasors: np.ndarray, sources: np.ndarray, grid: Grid, rows: np.ndarray, s: complex, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The phasors as read, each row's noise, and the sources that can still be told."""
    samples, quantity = len(phasors), np.digitize(rows, [len(grid.buses), 2 * len(grid.buses)])
    pmu = np.unique(row_buses(grid)[rows], return_inverse=True)[1]
    latency_s = random.uniform(0, _MOST_LATENCY_S, (samples, 1)) * random.random((samples, pmu.max() + 1))
    phasors = phasors * np.exp(-s * latency_s).astype(np.complex64)[:, pmu]
    phasors *= 1 + _METER_GAIN_ERROR * random.random((samples, 1), np.float32) * complex_noise(phasors.shape, random)
    wrong = np.flatnonzero(random.random(samples) < _WRONG_METER)
    phasors[wrong, random.integers(len(rows), size=len(wrong))] *= random.uniform(-1.5, 0.5, len(wrong))
    is_mixed_up = random.random(samples) < _MIXED_UP
    phasors[is_mixed_up] = phasors[is_mixed_up][:, np.lexsort([random.random(len(rows)), quantity])]

    usual = np.bincount(quantity, abs(phasors).mean(axis=0))[quantity] / np.bincount(quantity)[quantity]
    noise = usual * log_uniform(_METER_NOISE_RANGE, (3,), random)[quantity] * random.lognormal(0, 0.5, len(rows))
    phasors += noise.astype(np.float32) * complex_noise(phasors.shape, random)
    return phasors, noise, np.where(is_mixed_up[:, None], NO_BUS, sources)
