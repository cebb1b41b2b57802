"""Point-on-wave signals, demodulated so that what rides on the fundamental is analysed and the fundamental is not."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from engine.formats.naming import ANGLE_OF, describe
from engine.recording import Channel, Quantity, Recording

_LOWEST_RATE_HZ = 200.0
_CARRIERS = (Quantity.VOLTAGE, Quantity.CURRENT, Quantity.OTHER, Quantity.WAVEFORM)
_NOMINAL_HZ = np.array([50.0, 60.0])
_MARGIN_CYCLES, _NOISE_CYCLES = 12, 24
_LEAST_SWING, _OVER_NOISE, _LEAKAGE = 5e-4, 4.0, 0.15
# The demodulator's width as a share of the fundamental, and the sharpness of the notches at the harmonics.
_PASSED, _NOTCH_POWER = 0.8, 16
# The remainder starts at this multiple of the fundamental, where the demodulator ends.
_REMAINDER_FROM = 1.9
_EXAMINED_SAMPLES = 2**16
_FARTHEST_HZ, _LEAST_SHARE, _CLEAR = 2.0, 0.15, 30
_ROTATING_FRAME = re.compile(r"(?i)(?<![a-z])[uvi]_?[dq](?![a-z])")


def _fundamental_hz(values: np.ndarray, rate_hz: float) -> float | None:
    size = max(len(values), min(int(8 * rate_hz), 2**19))
    power = np.abs(np.fft.rfft(values * np.hanning(len(values) + 2)[1:-1], size)) ** 2
    frequencies_hz = np.fft.rfftfreq(size, 1 / rate_hz)
    # The window spreads a line over two bins on each side.
    spread_hz = 2 * rate_hz / len(values)
    lines = np.abs(frequencies_hz - _NOMINAL_HZ[:, None]) < _FARTHEST_HZ + spread_hz
    line = lines[np.argmax(lines @ power)]
    # An oscillation near 50 Hz on a steady level is no waveform, and the level's own power tells so.
    if not power[line].sum() > _LEAST_SHARE * power.sum() or power[line].mean() < _CLEAR * np.median(power):
        return None
    near = np.abs(frequencies_hz - frequencies_hz[line][power[line].argmax()]) < 0.5 + spread_hz
    found_hz = float(np.average(frequencies_hz[near], weights=power[near]))
    return found_hz if abs(nominal_hz(found_hz) - found_hz) < _FARTHEST_HZ + spread_hz / 4 else None


def find_waveforms(
    channels: Sequence[Channel], values_of: Callable[[int], np.ndarray], rate_hz: float
) -> dict[int, float]:
    """The rows that hold waveforms, and their fundamentals in Hz."""
    found, alternating = {}, []
    names = {channel.name for channel in channels}
    for row, channel in enumerate(channels if rate_hz >= _LOWEST_RATE_HZ else ()):
        stated = channel.quantity == Quantity.WAVEFORM
        rotating = _ROTATING_FRAME.search(channel.name) and not stated
        if channel.quantity not in _CARRIERS or rotating or f"{channel.name} magnitude" in names:
            continue
        values = np.nan_to_num(values_of(row), posinf=0, neginf=0)
        if len(values) < 1.5 * rate_hz / 60:
            return {}
        length = min(len(values), max(_EXAMINED_SAMPLES, round(rate_hz / 10)))
        # A breaker may open or close anywhere in the record.
        for first in dict.fromkeys(np.linspace(0, len(values) - length, 3, dtype=int)):
            if found_hz := _fundamental_hz(values[first : first + length], rate_hz):
                found[row] = found_hz
                break
        else:
            if stated or (channel.quantity != Quantity.OTHER and values.min() < 0 < values.max()):
                alternating.append(row)
    # Beside the phases, a neutral is a waveform too, though harmonics outweigh its fundamental.
    return found | dict.fromkeys(alternating, float(np.median([*found.values()]))) if found else {}


def fundamental_of(recording: Recording) -> float | None:
    """The fundamental of a prepared recording's waveforms, if it has any."""
    rows = (row for row, channel in enumerate(recording.channels) if channel.quantity == Quantity.WAVEFORM)
    found = (_fundamental_hz(recording.values[row, :_EXAMINED_SAMPLES], recording.rate_hz) for row in rows)
    return next(filter(None, found), None)


def nominal_hz(found_hz: float) -> float:
    return float(_NOMINAL_HZ[np.argmin(np.abs(_NOMINAL_HZ - found_hz))])


def phasor_channels(waveform: Channel) -> list[Channel]:
    kinds = (waveform.quantity, describe(waveform.name, waveform.unit).quantity)
    kind = next((kind for kind in kinds if kind in ANGLE_OF), Quantity.OTHER)
    return [
        replace(waveform, name=f"{waveform.name} magnitude", quantity=kind, derived=True),
        replace(waveform, name=f"{waveform.name} angle", quantity=ANGLE_OF.get(kind, kind), unit="deg", derived=True),
        replace(waveform, name=f"{waveform.name} remainder", quantity=Quantity.OTHER, derived=True),
    ]


def demodulate(values: np.ndarray, rate_hz: float, found_hz: float) -> tuple[np.ndarray, np.ndarray]:
    """RMS magnitude, unwrapped angle in degrees and remainder; and the smallest swing of each that means anything."""
    from scipy import fft

    period = rate_hz / found_hz
    margin = round(_MARGIN_CYCLES * period)
    extended = _extended(values, period, margin)
    size = fft.next_fast_len(len(extended))
    spectrum = fft.fft(extended, size)
    # Frequencies as multiples of the fundamental.
    order = fft.fftfreq(size, 1 / period)
    inside = slice(margin, margin + len(values))
    # Nil at the offset and the second harmonic. It falls gently, since a sharp edge would ring after every fault.
    away = np.minimum((order - 1) ** 4, 30)
    phasor = fft.ifft(spectrum * (1 - away) * np.exp(-away / _PASSED**4))[inside]
    phasor *= 2**0.5 * np.exp(-2j * np.pi * np.arange(len(values)) / period)
    drift_deg = 360 * (found_hz - nominal_hz(found_hz)) * np.arange(len(values)) / rate_hz
    angle_deg = np.degrees(np.unwrap(np.angle(phasor))) + drift_deg
    notches = 1 - np.cos(np.pi * order) ** _NOTCH_POWER
    remainder = fft.ifft(spectrum * notches * -np.expm1(-(np.minimum(np.abs(order) / _REMAINDER_FROM, 3) ** 8)))[
        inside
    ].real
    magnitude = np.abs(phasor)
    least = max(_LEAST_SWING * magnitude.max(), _OVER_NOISE * _passed_noise(values, period))
    # Changes of the magnitude put sidebands on the harmonics, and a fault spreads over all frequencies.
    leakage = 10 * least + _LEAKAGE * np.ptp(magnitude)
    least_deg = np.degrees(least / max(np.quantile(magnitude, 0.02), least, 1e-300))
    return np.stack([magnitude, angle_deg, remainder]), np.array([least, least_deg, leakage])


def _passed_noise(values: np.ndarray, period: float) -> float:
    """The RMS noise in a band about as wide as the demodulator's, from the quiet between lines and between faults."""
    length = min(len(values), round(_NOISE_CYCLES * period))
    window = np.blackman(length)
    spectra = np.fft.rfft(values[: len(values) // length * length].reshape(-1, length) * window)
    # In a short record a transient fills half of the bins. The median of noise alone is 1.55 times this quartile.
    level = 1.55 * np.quantile(np.abs(spectra[:, : round(3 * length / period)]), 0.25)
    return float(level * np.sqrt(3 / period / (window @ window)))


def spread(filled: np.ndarray, rate_hz: float, found_hz: float) -> np.ndarray:
    """The demodulated samples that rest on filled ones."""
    from scipy.ndimage import maximum_filter1d

    return maximum_filter1d(filled, 2 * round(rate_hz / found_hz) + 1)


def _extended(values: np.ndarray, period: float, margin: int) -> np.ndarray:
    """With the first and last cycles repeated outward, so that the ends make no step."""
    from scipy.interpolate import make_interp_spline

    ends = []
    for inward in (values, values[::-1]):
        cycle = inward[: int(period) + 6]
        curve = make_interp_spline(np.arange(len(cycle)), cycle, min(5, len(cycle) - 1))
        ends.append(curve(np.arange(-margin, 0) % period))
    return np.concatenate([ends[0], values, ends[1][::-1]])
