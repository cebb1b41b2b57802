"""Waveforms are searched at two rates: their phasors at a low one, and the rest only where it holds something."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from engine.recording import Channel, Quantity, Recording
from engine.signals.cleaning import runs
from engine.signals.resampling import resample

# The slow copy has at least this rate, and answers up to the first frequency. The record answers from the second.
SLOW_RATE_HZ, SLOW_UP_TO_HZ, FAST_FROM_HZ = 480.0, 130.0, 110.0
# A shorter record is quick to search as it is.
_SHORTEST_S = 2.0
# A frame of this length is loud if a fast tone in it reaches this share of its channel's resolution.
_FRAME_S, _LOUD = 0.04, 0.7
# A loud stretch comes with this much on each side, which shows its onset and the noise.
_MARGIN_S = 1.5
_FRAMES_AT_ONCE = 2000


@dataclass(frozen=True)
class Stretch:
    """Samples of the recording, and a band, in which something faster than the phasors may be found."""

    span: slice
    low_hz: float
    high_hz: float


@dataclass(frozen=True)
class TwoRates:
    slow: Recording
    fast: list[Stretch]


def split_rates(recording: Recording, span: slice) -> TwoRates | None:
    """For a span of a prepared recording. None unless it holds waveforms, and is fast and long enough to gain."""
    rate_hz, channels, samples = recording.rate_hz, recording.channels, span.stop - span.start
    step, has_waveforms = int(rate_hz / SLOW_RATE_HZ), any(c.quantity is Quantity.WAVEFORM for c in channels)
    if step < 2 or samples < _SHORTEST_S * rate_hz or not has_waveforms:
        return None
    kept, hop = slice(span.start, span.stop, step), 2 ** round(np.log2(_FRAME_S * rate_hz / 2))
    values, loud = np.array(recording.values[:, kept]), np.zeros((samples // hop - 1, hop + 1), bool)
    for row in (row for row, channel in enumerate(channels) if _is_wide(channel)):
        own = recording.values[row, span]
        values[row] = resample(own.astype(np.float32) if channels[row].derived else own, step, 1)
        loud |= _louder_than(_LOUD * channels[row].resolution, own, hop)
    filled = None if recording.filled is None else recording.filled[:, kept]
    slow = replace(recording, time_s=recording.time_s[kept], values=values, filled=filled, rate_hz=rate_hz / step)

    hertz = np.fft.rfftfreq(2 * hop, 1 / rate_hz)
    loud[:, hertz < FAST_FROM_HZ - hertz[1]] = False
    # A quiet record still gives one stretch, for its spectrum.
    loud[len(loud) // 2] |= not loud.any()
    wanted, margin, stretches = loud.max(axis=1), round(_MARGIN_S * rate_hz / hop), []
    for start, end in zip(*runs(wanted), strict=True):
        wanted[max(start - margin, 0) : end + margin] = True
    for start, end in zip(*runs(wanted), strict=True):
        found_hz = hertz[loud[start:end].any(axis=0)]
        stop = span.stop if end == len(wanted) else span.start + (end + 1) * hop
        # The finder works in whole octaves.
        octaves = np.log2([max(found_hz[0] - hertz[1], FAST_FROM_HZ), found_hz[-1] + hertz[1]])
        band_hz = max(2 ** np.floor(octaves[0]), FAST_FROM_HZ), 2 ** np.ceil(octaves[1])
        stretches.append(Stretch(slice(span.start + start * hop, stop), *band_hz))
    return TwoRates(slow, stretches)


def _is_wide(channel: Channel) -> bool:
    """Whether it is searched and may hold fast tones, which phasors and their powers do not."""
    if channel.derived:
        return channel.name.endswith(" remainder")
    return channel.quantity not in (Quantity.WAVEFORM, Quantity.STATUS)


def _louder_than(amplitude: float, values: np.ndarray, hop: int) -> np.ndarray:
    """Frames, each of two hops, by frequencies."""
    from scipy import fft

    window, frames = np.hanning(2 * hop).astype(np.float32), sliding_window_view(values, 2 * hop)[::hop]
    parts = np.array_split(frames, 1 + len(frames) // _FRAMES_AT_ONCE)
    return np.vstack([abs(fft.rfft(part.astype(np.float32) * window)) > amplitude * window.sum() / 2 for part in parts])
