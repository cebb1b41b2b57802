"""An event's course: its envelope, followed beyond the span that was searched, to where it really starts and ends.

The verdict reads nothing else of an event, so it depends neither on the user's span nor on how the event was found.
Time is in cycles, with `RATE` samples in each, and amplitudes are relative to the event's own level.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import fft, ndimage

from engine.recording import Quantity, Recording
from engine.verdicts.glitches import MIN_SAMPLES, without_glitches

RATE = 2
MOST_CHANNELS = 12
# Multiples of the frequency that are demodulated. Nothing keeps in step at the last, so it shows the noise.
ORDERS = (1, 2, 3, 4, 5, 2.5)

# Of a longer event, only the beginning is read.
_MOST_CYCLES = 1500
# How far to look to each side of the span: this many cycles at first, and then the second if the event reaches so far.
_REACHES = (100, 600)
# Faster records are averaged down to between this and twice as many samples in a cycle.
_SAMPLES_PER_CYCLE = 24
# The standard deviation of each demodulated band, as a share of the frequency.
_BAND_SHARE = 0.25
# The envelope is smoothed until its power is this many times the noise's, over at most this many cycles.
_WANTED_SNR, _MOST_SMOOTHING = 60, 20
# No channel counts as clearer than this, in amplitude over noise, so that all clear ones shape the envelope.
_CLEAREST = 20
# An event lasts while it has this share of its level, or up to the second if the noise is that high.
_EDGE_SHARE = (0.12, 0.5)
# Beats and dropouts up to this long do not end it, and bursts up to this long do not set its level.
_PAUSE_CYCLES, _BURST_CYCLES = 6, 3
# How far the frequency may lie from the one given, as a share.
_FREQUENCY_ERROR = 0.06
# A channel is left out if it misses this much more of the record than the best one.
_MORE_MISSING = 0.03
# A fault's activity counts up to this many times the event's level.
_LOUDEST = 300
# Of single precision, on changes of unit size.
_ROUNDING = 1e-6
TINY = 1e-30


@dataclass(frozen=True)
class Sighting:
    """Where an oscillation shows in a prepared recording. `rows` are the channels that show it, the best first."""

    recording: Recording
    rows: np.ndarray
    start_s: float
    end_s: float
    frequency_hz: float


@dataclass(frozen=True)
class Course:
    frequency_hz: float
    # The time of the first sample.
    zero_s: float
    # `ORDERS` by channels by samples, with the channels scaled so that `envelope` is their projection on a unit vector.
    bands: np.ndarray
    # The channels combined: as demodulated, and smoothed by a Gaussian of `smoothing` samples.
    sharp: np.ndarray
    envelope: np.ndarray
    smoothing: float
    # The root mean square of the noise in `sharp`, and of the channels' changes at all frequencies.
    noise: float
    activity: np.ndarray
    # The share of each sample that was measured, and not filled in.
    measured: np.ndarray
    span: slice
    quantities: tuple[Quantity, ...]

    @property
    def start_s(self) -> float:
        return self.zero_s + self.span.start / (RATE * self.frequency_hz)

    @cached_property
    def amplitude(self) -> np.ndarray:
        return abs(self.envelope)

    @cached_property
    def level(self) -> np.ndarray:
        """The amplitude over the span, less what a fault adds for a moment."""
        return _without_bursts(self.amplitude)[self.span]

    @cached_property
    def rise(self) -> int:
        """The samples from the start until it first has nine tenths of its highest level."""
        return int(np.argmax(self.amplitude[self.span] >= 0.9 * self.level.max()))

    @cached_property
    def stray(self) -> np.ndarray:
        """The amplitude across the channels that does not have the shape into which the event settles."""
        shapes = smooth(self.bands[0], self.smoothing)
        settled = leading_vector(shapes[:, (self.span.start + self.span.stop) // 2 : self.span.stop])
        return np.linalg.norm(shapes - np.outer(settled, settled.conj() @ shapes), axis=0)

    @cached_property
    def in_step(self) -> np.ndarray:
        """The bands above the first, turned so that what keeps in step with the fundamental is constant."""
        return self.bands[1:] * np.exp(-1j * np.outer(ORDERS[1:], np.unwrap(np.angle(self.envelope))))[:, None]


def smooth(values: np.ndarray, width: float) -> np.ndarray:
    return ndimage.gaussian_filter1d(values, width, mode="reflect", truncate=3)


def leading_vector(signals: np.ndarray) -> np.ndarray:
    return np.linalg.eigh(signals @ signals.conj().T)[1][:, -1]


def trace(sighting: Sighting) -> Course:
    """The course of the oscillation that was sighted."""
    for reach in _REACHES:
        course = _trace(sighting, reach)
        starts, ends = course.span.start > RATE * reach / 3, len(course.sharp) - course.span.stop > RATE * reach / 3
        time_s, reach_s = sighting.recording.time_s, reach / sighting.frequency_hz
        if (starts or sighting.start_s - reach_s <= time_s[0]) and (ends or sighting.end_s + reach_s >= time_s[-1]):
            break
    return course


def _trace(sighting: Sighting, reach: float) -> Course:
    recording, frequency_hz, rows = sighting.recording, sighting.frequency_hz, sighting.rows[:MOST_CHANNELS]
    end_s = min(sighting.end_s, sighting.start_s + _MOST_CYCLES / frequency_hz)
    read = recording.span(sighting.start_s - reach / frequency_hz, end_s + reach / frequency_hz)
    rows, read = _best_covered(recording, rows, read)
    changes, power, measured, per_cycle = _changes(recording, rows, read, frequency_hz)
    bands, edges = _demodulate(changes, measured, per_cycle)
    measured, cycles_per_sample = pool(measured, edges), (edges[1] - edges[0]) / per_cycle
    zero_s, count = float(recording.time_s[read.start]), bands.shape[2]
    first, last = (round((at_s - zero_s) * frequency_hz / cycles_per_sample) for at_s in (sighting.start_s, end_s))
    seen = slice(min(max(first, 0), count - 1), min(max(last, first, 0), count - 1) + 1)

    bands *= np.exp(-1j * np.outer(ORDERS, _turn(bands[0], seen) * np.arange(count)))[:, None].astype(np.complex64)
    narrow = smooth(bands[0], min(2 * RATE, (seen.stop - seen.start) / 12))[:, seen]
    sizes = np.sqrt(np.mean(abs(narrow) ** 2, axis=1))
    scale = 1 / (np.hypot(_noise(bands[0]), sizes / _CLEAREST) + _ROUNDING)
    narrow *= scale[:, None]
    # Loud moments are turned down, or a fault would choose the shape.
    sharp = (leading_vector(narrow / np.sqrt(np.linalg.norm(narrow, axis=0) + TINY)).conj() * scale) @ bands[0]

    noise = float(_noise(sharp))
    snr = (np.quantile(abs(sharp[seen]), 0.9) / (noise + TINY)) ** 2
    widest = min(_MOST_SMOOTHING * RATE, (seen.stop - seen.start) / 10)
    smoothing = max(min(RATE * 0.6 * _WANTED_SNR / (snr + TINY), widest), 0.3)
    envelope = smooth(sharp * measured, smoothing) / (smooth(measured, smoothing) + 0.01)
    amplitude = abs(envelope)
    level = max(_without_bursts(amplitude)[seen].max(), 0.25 * amplitude[seen].max(), _ROUNDING)
    return Course(
        frequency_hz=frequency_hz,
        zero_s=zero_s,
        bands=bands * (scale[:, None] / level).astype(np.float32),
        sharp=sharp / level,
        envelope=envelope / level,
        smoothing=smoothing,
        noise=noise / level,
        activity=np.minimum(np.sqrt(pool(scale**2 @ power, edges)) / level, _LOUDEST),
        measured=measured,
        span=_extent(amplitude / level, measured, seen),
        quantities=tuple(recording.channels[row].quantity for row in rows),
    )


def _best_covered(recording: Recording, rows: np.ndarray, read: slice) -> tuple[np.ndarray, slice]:
    """The channels that miss least, and the stretch that they all cover. A recorder that stops is no fading event."""
    if recording.filled is None:
        return rows, read
    filled = recording.filled[rows, read]
    missing = filled.mean(axis=1)
    kept = missing <= missing.min() + _MORE_MISSING
    covered = read.start + np.flatnonzero(~filled[kept].any(axis=0))
    return rows[kept], slice(covered[0], covered[-1] + 1) if len(covered) >= MIN_SAMPLES else read


def _changes(
    recording: Recording, rows: np.ndarray, read: slice, frequency_hz: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """Each channel's changes at unit size, their power, the share of the channels measured, and the samples in a cycle.

    The power keeps the glitches, since a fault looks like one.
    """
    samples = read.stop - read.start
    stride = max(min(int(recording.rate_hz / frequency_hz / _SAMPLES_PER_CYCLE), samples // MIN_SAMPLES), 1)
    read = slice(read.start, read.stop - samples % stride)

    def averaged(table: np.ndarray) -> np.ndarray:
        return np.array([table[row, read].reshape(-1, stride).mean(axis=1, dtype=float) for row in rows])

    levels = averaged(recording.values)
    changes = np.diff(without_glitches(levels) if levels.shape[1] >= MIN_SAMPLES else levels)
    changes -= changes.mean(axis=1, keepdims=True)
    size = changes.std(axis=1, keepdims=True)
    size[size == 0] = np.inf
    power = np.minimum(abs(np.diff(levels)) / size, _LOUDEST**2) ** 2
    filled = np.zeros(changes.shape[1]) if recording.filled is None else averaged(recording.filled).mean(axis=0)[1:]
    return (changes / size).astype(np.float32), power, 1 - filled, recording.rate_hz / stride / frequency_hz


def _demodulate(changes: np.ndarray, measured: np.ndarray, per_cycle: float) -> tuple[np.ndarray, np.ndarray]:
    """The bands at about `RATE` samples a cycle, and where those samples begin and end among the changes."""
    samples = changes.shape[1]
    # The padding keeps the end from ringing into the start.
    padded = fft.next_fast_len(samples + round(4 * per_cycle), real=True)
    length = round(RATE * padded / per_cycle)
    count, offsets = max(round(length * samples / padded), 2), fft.ifftshift(np.arange(length) - length // 2)
    fundamental = padded / per_cycle
    centres = np.round(np.multiply(ORDERS, fundamental)).astype(int)
    bins = centres[:, None] + offsets
    window = np.exp(-0.5 * (offsets / (_BAND_SHARE * fundamental)) ** 2) * length / padded
    # Differences grow with the frequency, which would overstate the harmonics.
    gains = np.sin(np.pi / max(per_cycle, 2)) / np.sin(np.pi * np.minimum(centres / padded, 0.5))
    windows = (window * gains[:, None] * ((bins > 0) & (bins <= padded // 2))).astype(np.float32)
    bands = fft.ifft(fft.rfft(changes, padded).take(bins, axis=1, mode="clip") * windows)[..., :count].swapaxes(0, 1)
    # Each centre was rounded to a bin.
    rounding = (centres - np.multiply(ORDERS, fundamental)) / length
    bands = bands * np.exp(2j * np.pi * np.outer(rounding, np.arange(count)))[:, None].astype(np.complex64)
    # A band fades toward the record's ends and in its gaps, as a constant would.
    there = abs(fft.ifft(fft.fft(measured, padded)[offsets] * window))[:count]
    edges = (np.arange(count + 1) - 0.5) * padded / length
    bands *= (2 / np.maximum(there, 0.4)).astype(np.float32)
    return bands, edges


def pool(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The means along the last axis between the edges, which count samples. Beyond the ends, the nearest value."""
    samples = values.shape[-1]
    whole = np.clip(np.floor(edges).astype(int), 0, samples - 1)
    before = np.cumsum(values, axis=-1, dtype=np.result_type(values, float))[..., whole]
    means = np.diff(before + values[..., whole] * (edges - whole - 1)) / np.diff(edges)
    return means if np.iscomplexobj(values) or values.min() < 0 else np.maximum(means, 0)


def _turn(channels: np.ndarray, seen: slice) -> float:
    """How far the strongest line in the span is from the band's middle, in radians a sample."""
    inside = channels[:, seen] / np.sqrt(np.linalg.norm(channels[:, seen], axis=0) + TINY)
    size = fft.next_fast_len(max(8 * inside.shape[1], 512))
    offsets = fft.fftfreq(size)
    power = (abs(fft.fft(inside, size)) ** 2).sum(axis=0) * (abs(offsets) * RATE < _FREQUENCY_ERROR)
    return float(2 * np.pi * offsets[power.argmax()])


def _noise(envelopes: np.ndarray) -> np.ndarray:
    """The quietest times give the noise, unless the oscillation fills them too; then its jitter does."""
    amplitude = abs(envelopes)
    lag = max(min(2 * RATE, (amplitude.shape[-1] - 1) // 3), 1)
    bends = amplitude[..., 2 * lag :] - 2 * amplitude[..., lag:-lag] + amplitude[..., : -2 * lag]
    # Both are scaled to give the root mean square of complex Gaussian noise.
    quietest = np.sort(amplitude)[..., amplitude.shape[-1] // 7] / 0.39
    return np.minimum(quietest, np.sort(abs(bends))[..., bends.shape[-1] // 2] / 0.95) if bends.size else quietest


def _without_bursts(amplitude: np.ndarray) -> np.ndarray:
    return ndimage.grey_opening(amplitude, _BURST_CYCLES * RATE + 1, mode="nearest")


def _extent(amplitude: np.ndarray, measured: np.ndarray, seen: slice) -> slice:
    """From the first to the last of the runs above the noise that reach into `seen`."""
    edge = min(float(np.clip(3 * np.quantile(amplitude, 0.15), *_EDGE_SHARE)), amplitude[seen].max())
    above = np.flatnonzero((amplitude >= edge) | (measured < 0.5))
    run = np.r_[0, np.cumsum(np.diff(above) > _PAUSE_CYCLES * RATE)]
    sighted = run[(above >= seen.start) & (above < seen.stop) & (amplitude[above] >= edge)]
    ours = above[(run >= sighted[0]) & (run <= sighted[-1]) & (amplitude[above] >= edge)]
    return slice(int(ours[0]), int(ours[-1]) + 1)
