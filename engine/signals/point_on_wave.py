"""Point-on-wave signals, demodulated so that what rides on the fundamental is analysed and the fundamental is not."""

from dataclasses import replace

import numpy as np

from engine.formats.naming import ANGLE_OF
from engine.recording import Channel, Quantity

WAVEFORM = Quantity.STATUS
LOWEST_RATE_HZ = 300.0
_CARRIERS = (Quantity.VOLTAGE, Quantity.CURRENT, Quantity.OTHER)
_NOMINAL_HZ = np.array([50.0, 60.0])
_FILTER_CYCLES = 8
_EXAMINED_SAMPLES = 2**18


def fundamental_hz(values: np.ndarray, channel: Channel, rate_hz: float) -> float | None:
    """The frequency of a waveform's fundamental, or None for any other signal."""
    if channel.quantity not in _CARRIERS or len(values) < 1.5 * rate_hz / 60:
        return None
    middle = max((len(values) - _EXAMINED_SAMPLES) // 2, 0)
    values = np.nan_to_num(values[middle : middle + _EXAMINED_SAMPLES], posinf=0, neginf=0)
    size = max(len(values), min(int(8 * rate_hz), 2**21))
    power = np.abs(np.fft.rfft(values * np.hanning(len(values) + 2)[1:-1], size)) ** 2
    frequencies_hz = np.fft.rfftfreq(size, 1 / rate_hz)
    # The window spreads a line over two bins on each side.
    spread_hz = 2 * rate_hz / len(values)
    band = np.flatnonzero((frequencies_hz > 45) & (frequencies_hz < 65))
    if not len(band):
        return None
    peak = band[np.argmax(power[band])]
    near = np.abs(frequencies_hz - frequencies_hz[peak]) < 1 + spread_hz
    # An oscillation near 50 Hz on a steady level is no waveform, and the level's own power tells so.
    share = 0.05 if channel.quantity == WAVEFORM else 0.3
    if not power[near].sum() > share * power.sum():
        return None
    found_hz = float(np.average(frequencies_hz[near], weights=power[near]))
    return found_hz if np.abs(_NOMINAL_HZ - found_hz).min() < 2 + spread_hz / 4 else None


def nominal_hz(found_hz: float) -> float:
    return float(_NOMINAL_HZ[np.argmin(np.abs(_NOMINAL_HZ - found_hz))])


def phasor_channels(waveform: Channel) -> list[Channel]:
    kind = waveform.quantity if waveform.quantity in ANGLE_OF else Quantity.OTHER
    return [
        replace(waveform, name=f"{waveform.name} magnitude", quantity=kind, derived=True),
        replace(waveform, name=f"{waveform.name} angle", quantity=ANGLE_OF.get(kind, kind), unit="deg", derived=True),
    ]


def demodulate(
    values: np.ndarray, filled: np.ndarray, rate_hz: float, found_hz: float
) -> tuple[np.ndarray, np.ndarray]:
    """RMS magnitude and unwrapped angle in degrees, and the samples that rest on filled ones."""
    from scipy.ndimage import maximum_filter1d
    from scipy.signal import firwin, oaconvolve

    period = rate_hz / found_hz
    low_pass = firwin(round(_FILTER_CYCLES * period) | 1, 0.8 * found_hz, window=("kaiser", 6.0), fs=rate_hz)
    # A mean over exactly one cycle also nulls the offset, the image and every harmonic.
    reach = int(period / 2) + 1
    one_cycle = np.clip(period / 2 + 0.5 - np.abs(np.arange(-reach, reach + 1)), 0, 1)
    taps = np.convolve(low_pass, one_cycle / one_cycle.sum())
    margin = len(taps) // 2
    places = np.arange(-margin, len(values) + margin)
    # The first and last cycles are repeated outward, so that the ends make no step.
    outside = np.r_[places[:margin] % period, len(values) - 1 - (-np.arange(1, margin + 1)) % period]
    repeats = np.interp(outside, np.arange(len(values)), values)
    extended = np.r_[repeats[:margin], values, repeats[margin:]]
    phasor = oaconvolve(extended * np.exp(-2j * np.pi * places / period), taps, "valid") * 2**0.5
    drift_deg = 360 * (found_hz - nominal_hz(found_hz)) * np.arange(len(values)) / rate_hz
    angle_deg = np.degrees(np.unwrap(np.angle(phasor))) + drift_deg
    return np.stack([np.abs(phasor), angle_deg]), maximum_filter1d(filled, 2 * round(period) + 1)
