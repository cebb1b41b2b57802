"""Point-on-wave signals, demodulated so that what rides on the fundamental is analysed and the fundamental is not."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from engine.formats.naming import ANGLE_OF, describe
from engine.recording import Channel, Quantity

_LOWEST_RATE_HZ = 200.0
_CARRIERS = (Quantity.VOLTAGE, Quantity.CURRENT, Quantity.OTHER, Quantity.WAVEFORM)
_NOMINAL_HZ = np.array([50.0, 60.0])
# The filter's length in cycles, and its cut-off as a share of the fundamental.
_FILTER_CYCLES, _PASSED = 8, 0.8
_EXAMINED_SAMPLES = 2**16
_FARTHEST_HZ, _LEAST_SHARE = 2.0, 0.15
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
    if not power[line].sum() > _LEAST_SHARE * power.sum():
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


def nominal_hz(found_hz: float) -> float:
    return float(_NOMINAL_HZ[np.argmin(np.abs(_NOMINAL_HZ - found_hz))])


def phasor_channels(waveform: Channel) -> list[Channel]:
    kinds = (waveform.quantity, describe(waveform.name, waveform.unit).quantity)
    kind = next((kind for kind in kinds if kind in ANGLE_OF), Quantity.OTHER)
    return [
        replace(waveform, name=f"{waveform.name} magnitude", quantity=kind, derived=True),
        replace(waveform, name=f"{waveform.name} angle", quantity=ANGLE_OF.get(kind, kind), unit="deg", derived=True),
    ]


def demodulate(
    values: np.ndarray, filled: np.ndarray, rate_hz: float, found_hz: float
) -> tuple[np.ndarray, np.ndarray]:
    """RMS magnitude and unwrapped angle in degrees, and the samples that rest on filled ones."""
    from scipy.ndimage import maximum_filter1d
    from scipy.signal import oaconvolve

    period = rate_hz / found_hz
    # A mean over exactly one cycle also nulls the offset, the image and every harmonic.
    reach = int(period / 2) + 1
    one_cycle = np.clip(period / 2 + 0.5 - np.abs(np.arange(-reach, reach + 1)), 0, 1)
    # The low-pass filter makes up for that mean's droop.
    cycles = (np.arange(2 * round(_FILTER_CYCLES * period / 2) + 1) - round(_FILTER_CYCLES * period / 2)) / period
    passed = np.linspace(-_PASSED, _PASSED, 65)
    low_pass = np.cos(2 * np.pi * np.outer(cycles, passed)) @ (1 / np.sinc(passed)) * np.kaiser(len(cycles), 6)
    taps = oaconvolve(low_pass / low_pass.sum(), one_cycle / one_cycle.sum())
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
