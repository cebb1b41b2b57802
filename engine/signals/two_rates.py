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
class TwoRates:
    slow: Recording
    # The recording's samples in which something faster may be found.
    fast_spans: list[slice]


def split_rates(recording: Recording, span: slice) -> TwoRates | None:
    """For a span of a prepared recording. None unless it holds waveforms, and is fast and long enough to gain."""
    step, channels = int(recording.rate_hz / SLOW_RATE_HZ), recording.channels
    samples = span.stop - span.start
    if (
        step < 2
        or samples < _SHORTEST_S * recording.rate_hz
        or all(c.quantity is not Quantity.WAVEFORM for c in channels)
    ):
        return None
    kept, wide = slice(span.start, span.stop, step), [row for row, channel in enumerate(channels) if _is_wide(channel)]
    values, loud = np.array(recording.values[:, kept]), np.zeros(samples, bool)
    for row in wide:
        own = recording.values[row, span]
        values[row] = resample(own.astype(np.float32) if channels[row].derived else own, step, 1)
        loud |= _loud(own, recording.rate_hz, channels[row].resolution)
    filled = None if recording.filled is None else recording.filled[:, kept]
    slow = replace(
        recording, time_s=recording.time_s[kept], values=values, filled=filled, rate_hz=recording.rate_hz / step
    )

    # A quiet record still gives one stretch, for its spectrum.
    loud[samples // 2] |= not loud.any()
    margin = round(_MARGIN_S * recording.rate_hz)
    for start, end in zip(*runs(loud), strict=True):
        loud[max(start - margin, 0) : end + margin] = True
    return TwoRates(slow, [slice(span.start + start, span.start + end) for start, end in zip(*runs(loud), strict=True)])


def _is_wide(channel: Channel) -> bool:
    """Whether it is searched and may hold fast tones, which phasors and their powers do not."""
    if channel.derived:
        return channel.name.endswith(" remainder")
    return channel.quantity not in (Quantity.WAVEFORM, Quantity.STATUS)


def _loud(values: np.ndarray, rate_hz: float, resolution: float) -> np.ndarray:
    """Marks the samples of frames that are loud."""
    from scipy import fft

    hop = fft.next_fast_len(round(_FRAME_S * rate_hz / 2), real=True)
    window, first_bin = np.hanning(2 * hop).astype(np.float32), int(FAST_FROM_HZ * 2 * hop / rate_hz)
    frames = sliding_window_view(values, 2 * hop)[::hop]
    peaks = [
        abs(fft.rfft(frames[at : at + _FRAMES_AT_ONCE].astype(np.float32) * window)[:, first_bin:]).max(axis=1)
        for at in range(0, len(frames), _FRAMES_AT_ONCE)
    ]
    marks = np.repeat(np.concatenate(peaks) * 2 / window.sum() > _LOUD * resolution, hop)
    return np.pad(marks, (0, len(values) - len(marks)), "edge")
