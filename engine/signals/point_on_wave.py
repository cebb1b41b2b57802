"""Which channels are point-on-wave signals, and their fundamental."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from engine.recording import Channel, Quantity, Recording

_LOWEST_RATE_HZ = 200.0
_CARRIERS = (Quantity.VOLTAGE, Quantity.CURRENT, Quantity.OTHER, Quantity.WAVEFORM)
_NOMINAL_HZ = np.array([50.0, 60.0])
_EXAMINED_SAMPLES = 2**15
_FARTHEST_HZ, _LEAST_SHARE, _CLEAR = 2.0, 0.15, 30
_ROTATING_FRAME = re.compile(r"(?i)(?<![a-z])[uvi]_?[dq](?![a-z])")


def _fundamental_hz(values: np.ndarray, rate_hz: float) -> float | None:
    size = max(len(values), min(int(3 * rate_hz), 2**18))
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
        values = values_of(row)
        if len(values) < 1.5 * rate_hz / 60:
            return {}
        # One recorder among several holds only part of the span.
        finite = np.isfinite(values)
        values = values[finite.argmax() : len(values) - finite[::-1].argmax()]
        if not finite.all():
            values = np.nan_to_num(values, posinf=0, neginf=0)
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
    firsts = ((row, 0 if recording.filled is None else recording.filled[row].argmin()) for row in rows)
    stretches = (recording.values[row, first : first + _EXAMINED_SAMPLES] for row, first in firsts)
    return next(filter(None, (_fundamental_hz(stretch, recording.rate_hz) for stretch in stretches)), None)


def nominal_hz(found_hz: float) -> float:
    return float(_NOMINAL_HZ[np.argmin(np.abs(_NOMINAL_HZ - found_hz))])
