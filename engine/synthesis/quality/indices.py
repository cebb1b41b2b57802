"""Measures of how far two sets of windows are apart."""

import numpy as np
from numpy.polynomial import Polynomial
from scipy import fft
from scipy.stats import rankdata
from sklearn.ensemble import RandomForestClassifier
from tslearn.metrics import dtw_accumulated_matrix

from engine.modes.esprit import detrend
from engine.synthesis.features import LEVELS, Measured, normalized_to
from engine.threads import map_on_threads

_DTW_PAIRS, _DTW_CELLS = 300, 3e7
_CURVE_DEGREE = 3


def dtw_index(real: Measured, other: Measured, random: np.random.Generator) -> float:
    """The paper's first index: the mean time-warping distance of random pairs, less their offsets."""
    unconstrained = np.ones(2 * [real.windows.shape[1]], bool)
    pairs = int(np.clip(_DTW_CELLS / unconstrained.size, 8, _DTW_PAIRS))
    picked = (random.choice(each.windows, pairs)[:, :, None] for each in (real, other))
    first, second = (windows - windows.mean(axis=1, keepdims=True) for windows in picked)
    # tslearn's dtw gives the same, but spends seconds compiling constraints that are not used here.
    costs = map_on_threads(lambda k: dtw_accumulated_matrix(first[k], second[k], unconstrained)[-1, -1], range(pairs))
    return float(np.sqrt(costs).mean())


def damping_curves(real: Measured, other: Measured) -> np.ndarray:
    """Frequencies across the real range, and each set's polynomial of damping against them."""
    hz = np.linspace(real.frequency_hz.min(), real.frequency_hz.max() + 1e-9, 101)
    fits = (
        Polynomial.fit(each.frequency_hz, each.damping_percent, _CURVE_DEGREE, domain=hz[[0, -1]], full=True)[0]
        for each in (real, other)
    )
    return np.array([hz, *(fit(hz) for fit in fits)])


def frequency_damping_indices(real: Measured, other: Measured) -> tuple[float, float]:
    """The paper's second index, in which gaps of opposite sign cancel, and the area between the curves."""
    hz, real_curve, other_curve = damping_curves(real, other)
    gap = other_curve - real_curve
    return float(abs(np.trapezoid(gap, hz))), float(np.trapezoid(abs(gap), hz))


def two_sample_test(real: Measured, other: Measured, seed: int) -> np.ndarray:
    """For as many pairs as there are, the share of the two that a random forest names rightly, out of bag."""
    count = min(len(real), len(other))
    features = np.vstack([np.column_stack([each.features, each.off_mode])[:count] for each in (real, other)])
    # In normalized windows the mean, spread or peak differs only by rounding, which the forest would find.
    constant = np.isfinite(normalized_to(real.features[:, LEVELS], real.windows))
    features = np.delete(features, LEVELS[constant], axis=1)
    # The forest works in single precision, in which 60 Hz and its swing would be one number.
    features = rankdata(features, axis=0)
    truth = np.repeat([0, 1], count)
    forest = RandomForestClassifier(100, oob_score=True, random_state=seed % 2**32).fit(features, truth)
    return (forest.oob_decision_function_.argmax(axis=1) == truth).reshape(2, count).mean(axis=0)


class PhaseAligner:
    """Compares detrended windows after turning each mode's phase, so that a replay with a new phase is still a copy."""

    def __init__(self, real: Measured, rate_hz: float) -> None:
        self._samples = real.windows.shape[1]
        centres_hz = np.median(real.modes_hz, axis=0)
        self._edges = np.searchsorted(fft.rfftfreq(self._samples, 1 / rate_hz), (centres_hz[1:] + centres_hz[:-1]) / 2)

    def distances(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Of each of the first from each of the second."""
        squared = np.zeros((len(first), len(second)))
        for one, other in zip(self._bands(first), self._bands(second), strict=True):
            squared += np.sum(abs(one) ** 2, axis=1)[:, None] + np.sum(abs(other) ** 2, axis=1)
            squared -= 2 * abs(one @ other.conj().T)
        return np.sqrt(np.maximum(squared, 0))

    def turned(self, windows: np.ndarray, onto: np.ndarray) -> np.ndarray:
        """Each window in the phase of its partner, on its partner's baseline."""
        bands = [
            one * np.exp(1j * np.angle(np.sum(other * one.conj(), axis=1, keepdims=True)))
            for one, other in zip(self._bands(windows), self._bands(onto), strict=True)
        ]
        return fft.irfft(np.hstack(bands), self._samples) + onto - detrend(onto)

    def _bands(self, windows: np.ndarray) -> list[np.ndarray]:
        return np.hsplit(fft.rfft(detrend(windows)), self._edges)
