"""What the network is told of the sequences to make. Sequences here are rows by channels by knots."""

import numpy as np

from engine.synthesis.sequences.description import from_polar, to_polar
from engine.synthesis.sequences.splines import KNOTS, TINY, bends, centred, exponential, growth_of, rms, unit

TRAITS = 25
# Those that an outline depends on: the amplitude's slope, arch and flatness, and how lively the channels are.
LEADING_TRAITS = [0, 1, 7, 8, 11, 12, 14, 19, 22]
# The bends that trace the amplitude's rough course, and those at which the bands of a sequence's spectrum begin.
_COURSE, _BANDS = slice(1, 8), np.array([1, 4, 9, 18])
# Below these sizes, a channel's band is as good as still.
_STILL = np.array([0.003, 0.003, 0.003, 0.03])[:, None]
# The spread of the log of a warp's pace, in each of its three waves.
_WARP = 0.25
# How much livelier than its model's an amplitude may be, and the most by which another channel's band is raised.
_SLACK, _MOST_GAIN = 1.5, 4.0


def traits(sequences: np.ndarray) -> np.ndarray:
    """The amplitude's rough course and its flatness, and the log of each band's size; each of about unit size."""
    amplitude = sequences[:, 0]
    flatness = np.log([np.mean(amplitude**4, axis=1), np.mean(1 / (amplitude + 0.3), axis=1)]).T
    sizes = np.log(_band_sizes(_bent(sequences)[1]) + _STILL).reshape(len(sequences), -1)
    return np.hstack([amplitude @ bends()[_COURSE].T, 2 * flatness - 0.5, sizes / 1.5 + 2])


def warped(sequences: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Each row played at a pace that wanders, so that things happen at other times."""
    waves = np.cos(np.pi * np.arange(1, 4)[:, None] * np.linspace(0, 1, KNOTS - 1))
    elapsed = np.pad(np.exp(_WARP * random.normal(size=(len(sequences), 3)) @ waves).cumsum(axis=1), ((0, 0), (1, 0)))
    away = abs((elapsed / elapsed[:, -1:] * (KNOTS - 1))[:, None] - np.arange(-1, KNOTS + 1)[:, None])
    # Keys's cubic keeps the peaks and troughs that straight lines would level.
    weights = np.where(away < 1, 1 + away**2 * (1.25 * away - 2.25), -0.75 * (away - 1) * np.minimum(away - 2, 0) ** 2)
    tracks = np.concatenate([from_polar(sequences)[:, None], sequences[:, 2:]], axis=1)
    envelope, *others = (np.pad(tracks, ((0, 0), (0, 0), (1, 1)), "edge") @ weights).swapaxes(0, 1)
    return np.stack([*to_polar(envelope), *centred(np.real(others))], axis=1)


def as_lively_as(models: np.ndarray, made: np.ndarray) -> np.ndarray:
    """The sequences that were made, with their models' band sizes. The amplitude is only ever calmed.

    No network holds a sequence as still as a steady oscillation's is.
    """
    (steady, wanted), made = _bent(models), made.copy()
    departure = unit(np.maximum(made[:, 0], 1e-3)) - steady[:, 0]
    made[:, 0] = steady[:, 0] + departure * np.minimum(_SLACK * rms(wanted[:, 0]) / rms(departure), 1)
    smooth, bent = _bent(made)
    gains = np.minimum(_band_sizes(wanted) / (_band_sizes(bent) + TINY), _MOST_GAIN)
    gains[:, 0] = np.minimum(_SLACK * gains[:, 0], 1)
    bent[..., 1:] *= np.repeat(gains, np.diff(_BANDS, append=KNOTS), axis=-1)
    bent[:, 1:, 0] = 0
    made = smooth + bent @ bends()
    made[:, 0] = abs(made[:, 0])
    return made


def _bent(sequences: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The amplitude's exponential, with nothing in the other channels; and the weight of each bend in the rest."""
    smooth = np.zeros(sequences.shape)
    smooth[:, 0] = exponential(growth_of(sequences[:, 0]))
    return smooth, (sequences - smooth) @ bends().T


def _band_sizes(bent: np.ndarray) -> np.ndarray:
    return np.sqrt(np.add.reduceat(bent**2, _BANDS, axis=-1) / KNOTS)
