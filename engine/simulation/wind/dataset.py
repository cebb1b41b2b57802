"""Sub-synchronous oscillations of a wind farm: a source domain to pretrain on, and three cases to adapt to."""

import hashlib
from dataclasses import replace

import numpy as np

from engine.context import Context
from engine.samples import FORCED, NATURAL, SampleSet
from engine.simulation.wind.grids import FarmGrid, InfiniteBus, TwoArea
from engine.simulation.wind.model import Disturbance, Farm, FarmModel, sso_mode
from engine.simulation.wind.settings import WindSettings

TURBINE_MW = 2.0
# Cases are integrated together in batches that fit the processor's cache.
_BATCH = 2000
_R_OVER_X = 0.1
# The line's reactance, then Farm's gains in order.
_SOURCE = (0.43, 0.7, 231.0, 0.24, 8.6, 53.0, 3150.0)
_RETUNED = (0.39, 0.38, 133.0, 0.15, 4.55, 43.0, 1040.0)
# Windows on the two-area system open up to this long after the disturbance begins.
_LATEST_START_S = 1.0


def simulate_wind(settings: WindSettings, context: Context) -> SampleSet:
    """Active power at the point of coupling, with each case's wind speed and eigenvalue."""
    random = np.random.default_rng([context.seed, *settings.preset.encode()])
    batches = []
    for first in range(0, settings.count, _BATCH):
        context.progress(first / settings.count, "Integrating the farm's equations")
        batches.append(_simulate_batch(settings, min(_BATCH, settings.count - first), random))
    columns = {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}
    power_mw = columns.pop("power_mw").astype(np.float32)
    # Named by content, so that a case simulated twice is one event.
    event = np.array([f"wind-{hashlib.sha256(window.tobytes()).hexdigest()[:16]}" for window in power_mw])
    label = np.full(settings.count, FORCED if settings.preset == "forced" else NATURAL)
    return SampleSet(power_mw, label, event, settings.rate_hz, "simulated", "MW", columns, {"case": settings.preset})


def _simulate_batch(settings: WindSettings, count: int, random: np.random.Generator) -> dict[str, np.ndarray]:
    def scatter(share: float) -> np.ndarray:
        return random.uniform(1 - share, 1 + share, count)

    reactance, *gains = _RETUNED if settings.preset == "retuned" else _SOURCE
    wind_m_s = random.uniform(settings.lowest_wind_m_s, settings.highest_wind_m_s, count)
    farm = Farm(wind_m_s, reactance * (_R_OVER_X + 1j) * scatter(0.02), *(gain * scatter(0.02) for gain in gains))
    disturbance = Disturbance(gust_m_s=random.uniform(0, 0.3, count), angle_step_rad=0.03 * scatter(0.4))
    rating_mw, start = 20 * TURBINE_MW, np.zeros(count, int)
    grid: FarmGrid = InfiniteBus()

    if settings.preset in ("forced", "undamped"):
        rating_mw = 200 * TURBINE_MW
        grid, loop_gain = TwoArea(rating_mw), scatter(0.2)
        farm = replace(
            farm, line=farm.line - grid.impedance, dc_ki=farm.dc_ki * loop_gain, current_ki=farm.current_ki * loop_gain
        )
        start = random.integers(0, round(_LATEST_START_S * settings.rate_hz), count)
        lowest, highest = (1.0, 3.0) if settings.preset == "forced" else (-0.2, 0.2)
        farm = _with_damping(farm, grid, random.uniform(lowest, highest, count))

    frequency_hz, damping_percent = sso_mode(farm, grid)
    if settings.preset == "forced":
        # Sized so that the resonance ends near the amplitude of the undamped case.
        forcing = 0.0005 * damping_percent * scatter(0.4)
        disturbance = Disturbance(disturbance.gust_m_s, forcing=forcing, forcing_hz=frequency_hz * scatter(0.005))

    samples = round(settings.duration_s * settings.rate_hz)
    power = FarmModel(farm, grid, disturbance).power(start.max() + samples, settings.rate_hz)
    power = np.take_along_axis(power, start[:, None] + np.arange(samples), axis=1)
    power += random.normal(0, settings.noise_percent / 100, power.shape)
    return {
        "power_mw": rating_mw * power,
        "wind_m_s": wind_m_s,
        "frequency_hz": frequency_hz,
        "damping_percent": damping_percent,
    }


def _with_damping(farm: Farm, grid: FarmGrid, damping_percent: np.ndarray) -> Farm:
    """The farm with its current loops' gain set, by Newton's method, to give the mode this damping."""
    for _ in range(3):
        now = sso_mode(farm, grid)[1]
        slope = (sso_mode(replace(farm, current_kp=farm.current_kp + 1e-4), grid)[1] - now) / 1e-4
        farm = replace(farm, current_kp=farm.current_kp + (damping_percent - now) / slope)
    return farm
