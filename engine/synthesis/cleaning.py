"""Box-plot cleaning that leaves an oscillation's own peaks alone."""

import numpy as np

from engine.synthesis.features import period_samples

# Tukey's outer fence. The inner one, at 1.5, would cut one sample in 140 of plain Gaussian noise.
_FENCE = 3.0


def remove_spikes(windows: np.ndarray) -> np.ndarray:
    """Replace outliers with the local median.

    The peaks of a growing or dying oscillation lie outside their window's box, but not outside that of the cycles
    around them. So an outlier must be one by both.
    """
    rows, places = np.nonzero(_outside(windows, windows))
    if not len(rows):
        return windows
    reach = min(max(8, round(period_samples(windows))), windows.shape[1] - 1)
    padded = np.pad(windows, ((0, 0), (reach, reach)), mode="reflect")
    cleaned = windows.copy()
    for chunk in np.array_split(np.arange(len(rows)), 1 + len(rows) * reach // 1_000_000):
        row, place = rows[chunk], places[chunk]
        around = padded[row[:, None], place[:, None] + np.arange(2 * reach + 1)]
        spike = _outside(windows[row, place, None], around)[:, 0]
        cleaned[row[spike], place[spike]] = np.median(around[spike], axis=1)
    return cleaned


def _outside(values: np.ndarray, sample: np.ndarray) -> np.ndarray:
    lower, upper = np.quantile(sample, [0.25, 0.75], axis=1, keepdims=True)
    return (values > upper + _FENCE * (upper - lower)) | (values < lower - _FENCE * (upper - lower))
