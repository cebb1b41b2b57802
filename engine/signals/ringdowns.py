"""Ringdowns: too brief to make a spectral line, and so found as sudden activity that damped sinusoids explain."""

from collections.abc import Iterator

import numpy as np
from scipy.ndimage import gaussian_filter1d, maximum_filter1d

from engine.signals.bands import Band
from engine.signals.lines import FALSE_ALARMS, Seed, rank_threshold
from engine.signals.mode_fits import after_steps, fit_modes
from engine.signals.slopes import Slopes

# Beyond this a swing overshoots once and is gone.
MOST_DAMPING_PERCENT = 30

_CHANNELS = 12
_MOST_PER_BAND = 20
# A record of a few cycles gives no rank statistic worth the name; a fall of this much in power then has to do.
_SURE_RATIO = 200


def find_ringdowns(slopes: Slopes, band: Band) -> Iterator[Seed]:
    if band.measured.sum() < 6:
        return
    activity = gaussian_filter1d((abs(band.components) ** 2).sum(axis=0), 0.8)
    cycles = band.measured.sum() / band.rate_hz * band.low_hz
    quiet = np.quantile(activity[band.measured], 0.25 if cycles > 30 else 0.1)
    needed = quiet * min(float(rank_threshold(cycles / 2, 0.25, 10 * FALSE_ALARMS / cycles)), _SURE_RATIO)
    peaks = np.flatnonzero((activity >= maximum_filter1d(activity, 33)) & (activity > needed) & band.measured)
    for peak in peaks[np.argsort(-activity[peaks])][:_MOST_PER_BAND]:
        ahead = activity[peak : peak + 160]
        if ahead.min() > activity[peak] / 6:
            continue
        sunk = np.flatnonzero(maximum_filter1d(ahead, 5) < max(3 * quiet, 1e-3 * activity[peak]))
        length = max(sunk[0] if len(sunk) else len(ahead), 10)
        start_s = after_steps(slopes, band.time_s[peak], 1 / band.low_hz)
        seed = _confirm(slopes, band, start_s, band.time_s[peak] + length / band.rate_hz, quiet)
        if seed:
            yield seed


def _confirm(slopes: Slopes, band: Band, start_s: float, end_s: float, quiet: float) -> Seed | None:
    """A seed at this octave's strongest mode, if a few modes explain the activity and that one rings on."""
    fit = fit_modes(slopes, band.clearest(_CHANNELS), start_s, end_s, 10 * band.low_hz, lags=32)
    if fit is None or fit.modes.residual_share > 0.35:
        return None
    modes = fit.modes
    rings = (
        (modes.frequency_hz > 0.9 * band.low_hz)
        & (modes.frequency_hz < 1.1 * band.high_hz)
        & (modes.frequency_hz * fit.duration_s > 1.8)
        & (modes.decay_per_s * fit.duration_s > 0.5)
        & (modes.damping_percent < MOST_DAMPING_PERCENT)
        & (modes.energy_share > max(0.03, 2 * modes.residual_share))
    )
    if not rings.any():
        return None
    frequency_hz, decay_per_s = modes.frequency_hz[rings][0], modes.decay_per_s[rings][0]
    # The first cycle may hold the disturbance itself, so the mode must show after it.
    since_s = band.time_s - start_s
    later = (since_s > 0.5 / frequency_hz) & (band.time_s < end_s)
    shape = np.exp((2j * np.pi * frequency_hz - decay_per_s) * (since_s[later] - 0.5 / frequency_hz))
    phasor = band.components[:, later] @ shape.conj() / max(np.vdot(shape, shape).real, 1)
    amplitude = float(np.linalg.norm(phasor))
    if amplitude**2 < 8 * quiet:
        return None
    return Seed(start_s + 1 / frequency_hz, frequency_hz, 3 / frequency_hz, amplitude, phasor / amplitude, quiet)
