"""An oscillation in the waveforms: the two sidebands of the fundamental that carry it, on every voltage and current.

A swing of the phasors at F Hz is a pair of tones, at f0 - F and f0 + F. Frequencies here are signed, as those of a
space vector are: a tone below zero is of the negative sequence.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from engine.recording import Quantity, Recording
from engine.signals.point_on_wave import fundamental_of
from engine.signals.three_phase import SPACE_VECTOR, TO_GROUND, Waveform, group_phases

# A frame holds this many beats between a tone and the nearest multiple of the mains, which the window then keeps out.
_FRAME_BEATS, _KAISER_BETA = 4.5, 12.0
_FRAMES_TO_A_LENGTH, _MOST_FRAMES, _FRAMES_TO_CHOOSE = 6, 400, 16
# A frame of which more was filled in counts as not measured, since the hole in the fundamental spills into the tones.
_MOST_FILLED = 0.003
# A tone is there if it has this many times the energy of the noise.
_OVER_NOISE = 3.0
# In multiples of the fundamental: the phasors hold swings up to the first. A remainder holds the positive sequence,
# or any tone of a lone phase, from the second, and the negative sequence from the third.
_PHASORS_UP_TO, _POSITIVE_FROM, _NEGATIVE_FROM = 2.0, 1.5, 0.2


@dataclass(frozen=True)
class Signal:
    """One waveform's peak phase values in each frame, in its own unit; NaN where it was not measured."""

    waveform: Waveform
    # By frames.
    fundamental: np.ndarray
    # The lower and the upper sideband, by frames.
    frames: np.ndarray

    @property
    def peaks(self) -> np.ndarray:
        """Each sideband's largest amplitude."""
        return np.nanmax(abs(self.frames), axis=1, initial=0)

    @property
    def to_kv_or_a(self) -> float | None:
        """What turns its values into kilovolts or amperes, if its unit is one of theirs."""
        return {"V": 1e-3, "kV": 1.0, "A": 1.0, "kA": 1e3}.get(self.waveform.channel.unit)

    @property
    def level(self) -> float:
        """The fundamental's usual amplitude."""
        measured = abs(self.fundamental[np.isfinite(self.fundamental)])
        return float(np.median(measured)) if len(measured) else 0.0


@dataclass(frozen=True)
class Sidebands:
    fundamental_hz: float
    # Of the lower and the upper sideband.
    frequencies_hz: np.ndarray
    # Which of the two is the stronger.
    main: int
    # The same in all three phases, so that the space vector lacks it.
    is_zero_sequence: bool
    # The frames' middles.
    time_s: np.ndarray
    signals: list[Signal]

    @property
    def phasor_hz(self) -> float:
        return float(self.frequencies_hz[1] - self.fundamental_hz)

    def sequence(self, side: int) -> Literal["positive", "negative", "zero"] | None:
        """None where only lone phases were recorded."""
        if not any(signal.waveform.is_three_phase for signal in self.signals):
            return None
        return "zero" if self.is_zero_sequence else "positive" if self.frequencies_hz[side] > 0 else "negative"

    def phasors(self) -> np.ndarray:
        """Signals by sidebands, at the event's peak. All are weighed by one function of time.

        So a linear circuit's equations hold between them, as far as the recorders' clocks agree.
        """
        frames = np.array([signal.frames for signal in self.signals])
        relative = np.nan_to_num(frames / _scales(self.signals)[:, None, None])
        courses = np.array([np.linalg.svd(relative[:, side], full_matrices=False)[2][0] for side in (0, 1)])
        seen = (abs(courses) ** 2 * np.isfinite(frames)).sum(axis=2)
        return np.nansum(frames * courses.conj(), axis=2) / np.maximum(seen, 1e-12) * abs(courses).max(axis=1)


def measure_sidebands(recording: Recording, start_s: float, end_s: float, frequency_hz: float) -> Sidebands | None:
    """The sidebands of an event found at that frequency, in a phasor or a remainder; None if it has none."""
    rows = [row for row, channel in enumerate(recording.channels) if channel.quantity is Quantity.WAVEFORM]
    if not rows or not (mains_hz := fundamental_of(recording)):
        return None
    waveforms = group_phases(recording.channels, rows)
    order, three_phase = frequency_hz / mains_hz, any(waveform.is_three_phase for waveform in waveforms)
    # The tones that could have shown at that frequency, and whether each is of the zero sequence.
    candidates = [(mains_hz + side * frequency_hz, False) for side in (-1, 1) if order < _PHASORS_UP_TO]
    candidates += [(frequency_hz, False)] * (order > _POSITIVE_FROM)
    candidates += [(-frequency_hz, False), (frequency_hz, True)] * (three_phase and order > _NEGATIVE_FROM)

    def measure(tones_hz: np.ndarray, in_zero: np.ndarray, most: int) -> tuple[np.ndarray, list[Signal]]:
        framing = _Framing(recording, start_s, end_s, mains_hz, tones_hz, most)
        return framing.time_s, [framing.signal(waveform, in_zero) for waveform in waveforms]

    # The last lies between two harmonics, away from the others, and shows the noise.
    tones_hz, in_zero = map(np.array, zip(*candidates, (mains_hz * (int(order) + 4.5), False), strict=True))
    *strengths, noise = _strengths(measure(tones_hz, in_zero, _FRAMES_TO_CHOOSE)[1])
    if max(strengths) <= _OVER_NOISE * noise:
        return None
    main = np.argmax(strengths)
    pair_hz = mains_hz + np.array([-1, 1]) * abs(tones_hz[main] - mains_hz)
    time_s, signals = measure(pair_hz, np.full(2, in_zero[main]), _MOST_FRAMES)
    return Sidebands(mains_hz, pair_hz, int(_strengths(signals).argmax()), bool(in_zero[main]), time_s, signals)


def _scales(signals: list[Signal]) -> np.ndarray:
    """For each signal the largest fundamental of its quantity and unit, since an idle feeder has none of its own."""
    kinds = [(signal.waveform.channel.quantity, signal.waveform.channel.unit) for signal in signals]
    levels = [signal.level for signal in signals]
    return np.array(
        [max(level for other, level in zip(kinds, levels, strict=True) if other == kind) or 1 for kind in kinds]
    )


def _strengths(signals: list[Signal]) -> np.ndarray:
    """Each tone's energy, over all signals and frames."""
    relative = np.array([signal.frames for signal in signals]) / _scales(signals)[:, None, None]
    return np.nansum(abs(relative) ** 2, axis=(0, 2))


class _Framing:
    """Short-time Fourier coefficients over an event, at the fundamental and at some tones."""

    def __init__(
        self, recording: Recording, start_s: float, end_s: float, mains_hz: float, tones_hz: np.ndarray, most: int
    ) -> None:
        self.recording, self.hertz = recording, np.r_[mains_hz, tones_hz]
        rate_hz, samples, span = recording.rate_hz, len(recording.time_s), recording.span(start_s, end_s)
        apart_hz = abs(tones_hz - mains_hz * np.rint(tones_hz / mains_hz)).min()
        # The fundamental must be kept out even if that takes more than the event; an offset or a harmonic need not.
        needed, wanted = (_FRAME_BEATS * rate_hz / max(hz, 1e-3) for hz in (abs(tones_hz - mains_hz).min(), apart_hz))
        length = round(np.clip(max(needed, min(wanted, (span.stop - span.start) / 2)), 2, samples))
        # The first frames show the rise.
        first = int(np.clip(span.start - length, 0, samples - length))
        last = max(span.stop - length, first)
        count = min(most, 1 + _FRAMES_TO_A_LENGTH * (last - first) // length)
        self.starts = np.linspace(first, last, count).astype(int)
        self.time_s = recording.time_s[self.starts + length // 2]
        self.window = np.kaiser(length, _KAISER_BETA)
        self.window /= self.window.sum()
        self.kernels = self.window[:, None] * np.exp(-2j * np.pi * np.outer(np.arange(length), self.hertz) / rate_hz)

    def _framed(self, row: np.ndarray) -> np.ndarray:
        return sliding_window_view(row, len(self.window))[self.starts]

    def signal(self, waveform: Waveform, in_zero: np.ndarray) -> Signal:
        values, filled = self.recording.values, self.recording.filled
        phases = np.array([self._framed(values[row]) @ self.kernels.view(float) for row in waveform.rows]).view(complex)
        if waveform.is_three_phase:
            forward, backward = np.tensordot([SPACE_VECTOR, SPACE_VECTOR.conj()], phases, 1)
            # The phases may follow in the order A, C, B.
            found = backward if abs(backward[:, 0]).sum() > 2 * abs(forward[:, 0]).sum() else forward
            if waveform.between_phases:
                found = found * np.where(self.hertz > 0, TO_GROUND, TO_GROUND.conj())
            found[:, 1:] = np.where(in_zero, 2 * phases.mean(axis=0)[:, 1:], found[:, 1:])
        else:
            found = 2 * phases[0]
            found[:, 1:][:, in_zero] = 0
        found[:, abs(self.hertz) >= self.recording.rate_hz / 2] = 0
        for row in waveform.rows if filled is not None else ():
            assert filled is not None
            if (marks := self._framed(filled[row])).any():
                found[marks @ self.window > _MOST_FILLED] = np.nan
        return Signal(waveform, found[:, 0], found[:, 1:].T)
