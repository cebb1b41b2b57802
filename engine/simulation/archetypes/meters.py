"""What a real record adds to an event of either kind: drift, ramps, noise, and a meter's flaws."""

import numpy as np

from engine.simulation.archetypes.plant import Stage, wander


def metered(stage: Stage, values: np.ndarray, size: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The values as recorded, and which of them were filled in. `size` is a column of each channel's swing."""
    values = values + size * (_trend(stage, values.shape) + _noise(stage, values.shape))
    rng, samples = stage.rng, values.shape[1]
    for start in [0] * stage.chance(0.2) + list(rng.integers(samples, size=rng.poisson(0.4))):
        values[:, start : start + rng.integers(1, 6)] += stage.between(0.5, 20) * size * rng.normal(size=size.shape)
    if stage.chance(0.08):
        digit = size * stage.between(0.05, 0.8)
        values = np.round(values / digit) * digit
    if stage.step < 0.05 and stage.chance(0.04):
        # A historian holds each value until the next.
        values = values[:, np.arange(samples) // (held := rng.integers(2, 5)) * held]
    filled = np.zeros(values.shape, bool)
    for start in rng.integers(1, samples - 2, size=rng.poisson(0.25)):
        stop = min(start + int(stage.between(1, 0.06 * samples + 2)), samples - 1)
        values[:, start:stop] = np.linspace(values[:, start - 1], values[:, stop], stop - start + 2, axis=1)[:, 1:-1]
        filled[:, start:stop] = True
    return values, filled


def _trend(stage: Stage, shape: tuple[int, ...]) -> np.ndarray:
    """A slow drift, a unit that loads or unloads, and the steps of taps."""
    rng, trend, place = stage.rng, np.zeros(shape), np.linspace(0, 1, shape[1])
    if stage.chance(0.4):
        trend += stage.between(0.05, 3) * wander(rng, shape, 0.3 * shape[1], order=2)
    if stage.chance(0.15):
        ramp = np.clip((place - rng.uniform(-0.2, 0.8)) / stage.between(0.05, 1), 0, 1)
        trend += stage.between(1, 40) * rng.normal(size=(shape[0], 1)) * ramp
    for _ in range(rng.poisson(0.15)):
        trend += stage.between(0.3, 5) * rng.normal(size=(shape[0], 1)) * (place > rng.random())
    return trend


def _noise(stage: Stage, shape: tuple[int, ...]) -> np.ndarray:
    """White, coloured or heavy-tailed, and seldom the same size on two channels."""
    rng = stage.rng
    if stage.chance(0.15):
        return np.zeros(shape)
    # Some lines show only in a spectrum.
    faint = np.sqrt(np.prod(shape) / stage.between(300, 3000))
    level = (faint if stage.chance(0.07) else stage.between(0.002, 0.5)) * rng.lognormal(0, 0.4, (shape[0], 1))
    if stage.chance(0.25):
        return np.minimum(level, 0.5) * wander(rng, shape, max(stage.between(0.03, 1) / stage.step, 1))
    return level * (0.7 * rng.standard_t(4, shape) if stage.chance(0.15) else rng.standard_normal(shape))
