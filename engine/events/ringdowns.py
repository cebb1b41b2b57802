"""Oscillations too brief to make a spectral line, found as what a few damped sinusoids explain or foretell."""

from collections.abc import Iterator

import numpy as np
from scipy.ndimage import gaussian_filter1d, maximum_filter1d

from engine.events.bands import Band
from engine.events.differences import Differences
from engine.events.mode_fits import ModeFit, after_steps, fit_modes
from engine.events.settings import FINDER
from engine.events.spectral_lines import Seed, rank_threshold
from engine.modes.esprit import detrend
from engine.signals.ranks import median, quantile

_LINES = FINDER.lines
_RINGDOWNS = FINDER.ringdowns

_CHANNELS = 12
# In a band's samples, of which a cycle takes two to four.
_FIT_SAMPLES = (12, 160)
_SHORT_RECORD_SAMPLES = 56


def find_ringdowns(differences: Differences, band: Band) -> Iterator[Seed]:
    """Sudden activity that rings."""
    if band.measured.sum() < 6:
        return
    power = gaussian_filter1d(abs(band.components) ** 2, 0.8)
    cycles = band.measured.sum() / band.rate_hz * band.low_hz
    # In a short record a ringdown sets its own channels' scale, so channels of mere noise can drown it in the sum.
    views = np.array([power.sum(axis=0), power[0]][: 2 if cycles < _RINGDOWNS.short_record_cycles else 1])
    quiets = quantile(views[:, band.measured], 0.25 if cycles > 30 else 0.1)
    best = np.argmax(views.max(axis=1) / (quiets + 1e-30))
    activity, quiet = views[best], quiets[best]
    needed = quiet * min(
        float(rank_threshold(cycles / 2, 0.25, _RINGDOWNS.false_alarm_ratio * _LINES.false_alarm / cycles)),
        _RINGDOWNS.sure_power_ratio,
    )
    needed = max(needed, band.resolution**2)
    peaks = np.flatnonzero((activity >= maximum_filter1d(activity, 33)) & (activity > needed) & band.measured)
    shortest, longest = _FIT_SAMPLES
    for peak in peaks[np.argsort(-activity[peaks])][: _RINGDOWNS.most_fits]:
        low = max(_RINGDOWNS.sunk_power_ratio * quiet, _RINGDOWNS.sunk_power_share * activity[peak])
        first = peak
        while first > max(peak - shortest - 1, 0) and activity[first - 1] > (
            low if first > len(activity) - shortest else activity[peak] / 2
        ):
            first -= 1
        ahead = activity[first : first + longest]
        # What lasts this long makes a line.
        if peak - first > shortest or (
            len(ahead) > 4 * shortest
            and ahead[-len(ahead) // 3 :].mean() > activity[peak] / _RINGDOWNS.least_fall_power_ratio
        ):
            continue
        sunk = np.flatnonzero(maximum_filter1d(ahead, 5) < low)
        end_s = band.time_s[first] + max(sunk[0] if len(sunk) else len(ahead), shortest) / band.rate_hz
        start_s = after_steps(differences, band.time_s[min(first + 1, peak)], 1 / band.low_hz)
        fit = _fit(differences, band, start_s, end_s)
        seed = fit and _seed(band, fit)
        if seed and seed.amplitude**2 > _RINGDOWNS.least_power_ratio * quiet:
            yield seed


def find_foretold(differences: Differences, band: Band) -> Iterator[Seed]:
    """In a record of a few cycles: modes of its first part that go on through the rest."""
    if len(band.time_s) > _SHORT_RECORD_SAMPLES or not band.measured.all():
        return
    # Simulations often lie flat until the disturbance.
    moved = np.cumsum(abs(np.diff(differences.values[band.clearest[0]])))
    start_s = differences.start_s + np.searchsorted(moved, 0.02 * moved[-1]) / differences.rate_hz
    start_s = after_steps(differences, start_s, 0.4 * (differences.end_s - start_s))
    middle_s = start_s + _RINGDOWNS.fitted_share * (differences.end_s - start_s)
    fit = (
        _fit(differences, band, start_s, middle_s)
        if (middle_s - start_s) * band.high_hz > _RINGDOWNS.fewest_cycles
        else None
    )
    if (
        fit is None
        or fit.modes.residual_share > _RINGDOWNS.forecast_error_power_share
        or not (seed := _seed(band, fit))
    ):
        return
    rest = differences.excerpt(band.clearest[:_CHANNELS], middle_s, differences.end_s, _rate_hz(band))
    poles = 2j * np.pi * fit.modes.frequency_hz - fit.modes.decay_per_s.clip(-5 / fit.duration_s)
    forecast = (fit.modes.phasor @ np.exp(np.outer(poles, rest.time_s - fit.start_s))).real
    actual, foretold, missed = (detrend(part).var(axis=1) for part in (rest.values, forecast, rest.values - forecast))
    # Channels that take no part in the swing say nothing either way.
    swinging = foretold > _RINGDOWNS.swinging_power_share * actual
    if (
        swinging.any()
        and median(missed[swinging] / (actual[swinging] + 1e-300)) < _RINGDOWNS.forecast_error_power_share
    ):
        yield seed


def _rate_hz(band: Band) -> float:
    return 12 * band.low_hz


def _fit(differences: Differences, band: Band, start_s: float, end_s: float) -> ModeFit | None:
    return fit_modes(differences, band.clearest[:_CHANNELS], start_s, end_s, _rate_hz(band), lags=32)


def _seed(band: Band, fit: ModeFit) -> Seed | None:
    """A seed at this octave's strongest mode, if a few modes explain the stretch and that one rings on."""
    modes = fit.modes
    rings = (
        (modes.frequency_hz > 0.9 * band.low_hz)
        & (modes.frequency_hz < 1.1 * band.high_hz)
        & (modes.frequency_hz * fit.duration_s > _RINGDOWNS.fewest_cycles)
        & (abs(modes.damping_percent) < _RINGDOWNS.most_damping_percent)
        & (modes.energy_share > max(_RINGDOWNS.least_energy_share, 2 * modes.residual_share))
    )
    if modes.residual_share > _RINGDOWNS.most_residual_share or not rings.any():
        return None
    frequency_hz, decay_per_s = modes.frequency_hz[rings][0], modes.decay_per_s[rings][0]
    # The first half cycle may hold the disturbance itself, so the mode must show after it.
    since_s = band.time_s - fit.start_s
    later = (since_s > 0.5 / frequency_hz) & (since_s < fit.duration_s)
    if not later.any():
        return None
    peak_s = 0.5 / frequency_hz if decay_per_s > 0 else since_s[later][-1]
    shape = np.exp((2j * np.pi * frequency_hz - decay_per_s) * (since_s[later] - peak_s))
    phasor = band.components[:, later] @ shape.conj() / max(np.vdot(shape, shape).real, 1)
    amplitude = float(np.linalg.norm(phasor)) + 1e-30
    time_s = fit.start_s + peak_s + 0.5 / frequency_hz * np.sign(decay_per_s)
    return Seed(band, time_s, frequency_hz, 3 / frequency_hz, amplitude, phasor / amplitude)
