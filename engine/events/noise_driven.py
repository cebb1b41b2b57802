"""The damping of a mode that noise keeps alive. It has no trend in amplitude, so the width of its line has to tell."""

import numpy as np
from scipy import fft

from engine.events.differences import Differences
from engine.events.tracks import Track

_FEWEST_BINS, _MOST_BINS = 6, 400
# The line is fitted this many of the smoothing's bandwidths to each side, within these shares of its frequency.
_REACH_WIDTHS, _REACH_SHARES = 5, (0.05, 0.4)
# What is tried: damping ratios up to this, and the noise under the line as shares of its height.
_MOST_RATIO = 0.3
_FLOORS = np.array([1e-5, 1e-3, 0.01, 0.04, 0.15], np.float32)


def noise_driven_mode(differences: Differences, track: Track, row: int) -> tuple[float, float] | None:
    """The frequency in hertz and the damping in percent, if the track wanders; by Whittle's likelihood."""
    if not (track.wanders or (track.is_broad and not track.is_transient)):
        return None
    first, last = differences.index(track.start_s), differences.index(track.end_s)
    values = differences.values[row, first:last]
    power = abs(fft.rfft(values * np.sin(np.pi * (np.arange(len(values)) + 0.5) / len(values)))) ** 2
    bin_hz = fft.rfftfreq(len(values), 1 / differences.rate_hz)
    reach = np.clip(_REACH_WIDTHS / (2 * np.pi * track.smoothing_s * track.frequency_hz), *_REACH_SHARES)
    near = abs(bin_hz / track.frequency_hz - 1) < reach
    if near.sum() < _FEWEST_BINS:
        return None
    pooled = 1 + near.sum() // _MOST_BINS
    bin_hz, power = (
        each[near][: near.sum() // pooled * pooled].reshape(-1, pooled).mean(axis=1) for each in (bin_hz, power)
    )
    step = (bin_hz[1] - bin_hz[0]) / track.frequency_hz
    centre_hz, spread = track.frequency_hz, reach / 3
    for _ in range(2):
        modes_hz = np.clip(centre_hz * (1 + np.linspace(-spread, spread, 9)), bin_hz[0], bin_hz[-1])
        ratios = np.geomspace(step / 3, _MOST_RATIO, 24)[:, None, None]
        detuning = (bin_hz / modes_hz[:, None] - modes_hz[:, None] / bin_hz) / 2
        line = (1 / (1 + (detuning / ratios) ** 2)).astype(np.float32)
        model = line + _FLOORS[:, None, None, None]
        misfit = np.log((power / model).mean(axis=-1)) + np.log(model).mean(axis=-1)
        _, ratio, mode = np.unravel_index(misfit.argmin(), misfit.shape)
        centre_hz, spread = modes_hz[mode], spread / 4
    return float(centre_hz), float(100 * ratios[ratio, 0, 0])
