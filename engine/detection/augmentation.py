"""Altered copies of training windows, whose class is still the same."""

import numpy as np

from engine.detection.conditioning import SHORTEST_SHARE
from engine.detection.noise import with_noise
from engine.signals.resampling import resample
from engine.verdicts.glitches import without_glitches

STRETCHED_SHARE, MIXED_SHARE, COLOURED_SHARE = 0.5, 0.5, 0.25
SNR_DB = (-3, 50)
# Windows are stretched in groups, as each ratio needs a filter of its own.
STRETCH_RATIOS = 12


def altered(windows: np.ndarray, y: np.ndarray, random: np.random.Generator) -> np.ndarray:
    x = without_glitches(windows)
    level = x.mean(axis=1, keepdims=True)
    swings = _mixed(_stretched(x - level, random), y, random)
    coloured = random.random(len(x)) < COLOURED_SHARE
    swings[coloured] = with_noise(swings[coloured], "coloured", random.uniform(*SNR_DB, coloured.sum()), random)
    swings[~coloured] = with_noise(swings[~coloured], "white", random.uniform(*SNR_DB, (~coloured).sum()), random)
    return swings + level


def _stretched(x: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A part of the window fills all of it, as when a short window is classified. It also moves the frequency."""
    samples = x.shape[1]
    chosen = random.permutation(len(x))[: round(STRETCHED_SHARE * len(x))]
    for rows in filter(len, np.array_split(chosen, STRETCH_RATIOS)):
        hundredths = int(random.integers(round(100 * SHORTEST_SHARE), 100))
        length = -(-samples * hundredths // 100)
        first = random.integers(samples - length + 1) * random.integers(2)
        x[rows] = resample(x[rows, first : first + length], hundredths, 100)[:, :samples]
    return x


def _mixed(x: np.ndarray, y: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Two forced oscillations together are forced, and two natural ones natural. Few events then show many beats."""
    spread = x.std(axis=1, keepdims=True) + np.finfo(x.dtype).tiny
    for label in np.unique(y):
        own = np.flatnonzero(y == label)
        rows = own[random.random(len(own)) < MIXED_SHARE]
        partners = random.choice(own, len(rows))
        x[rows] += x[partners] / spread[partners] * spread[rows] * random.uniform(-1, 1, (len(rows), 1)).astype(x.dtype)
    return x
