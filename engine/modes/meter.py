"""The mode meter: ambient modes in a sliding window of a stream, or in one recording."""

import math
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np

from engine.modes.ambient import SHORTEST_S, estimate_ambient_modes
from engine.modes.results import AmbientMode, ModeWindow
from engine.recording import SLOWEST_RATE_HZ, Channel, Quantity, Recording, zoned
from engine.threads import one_blas_thread

# Samples are averaged down to no less than this before they are kept.
KEPT_RATE_HZ = 10.0
# A window is estimated if this share of it has data.
LEAST_COVERAGE = 0.6
# How much of a recording's end gives its modes.
LONGEST_S = 3600.0
# A sample is a gap where this share of the channels was filled in.
_GAP_SHARE = 0.3


@dataclass(frozen=True)
class _Chunk:
    """Changes from one average to the next. Averages are numbered from the clock's zero."""

    first: int
    changes: np.ndarray
    measured: np.ndarray
    channels: tuple[Channel, ...]

    @property
    def stop(self) -> int:
        return self.first + len(self.measured)


def ambient_modes(recording: Recording, span: slice = slice(None)) -> list[AmbientMode]:
    """The modes that noise keeps alive in a prepared recording, from the last hour of the samples in `span`.

    Frequencies are in hertz and damping ratios in percent. Under 150 s of data gives none.
    """
    start, stop, _ = span.indices(len(recording.time_s))
    if recording.rate_hz < SLOWEST_RATE_HZ or stop - start < SHORTEST_S * recording.rate_hz:
        return []
    meter, minute = ModeMeter(LONGEST_S), math.ceil(60 * recording.rate_hz)
    for first in range(max(start, stop - round(LONGEST_S * recording.rate_hz)), stop, minute):
        meter.keep(recording, slice(first, min(first + minute, stop)), first)
    return meter.estimate_all()


class ModeMeter:
    """Takes a stream block by block, and holds one window of it.

    Windows end on the clock's multiples of `step_s`, so they do not depend on where the stream was started or cut.
    """

    def __init__(self, window_s: float = 1200, step_s: float = 600) -> None:
        self.window_s, self.step_s = window_s, step_s
        self._chunks: list[_Chunk] = []
        self._source_hz, self._factor = 0.0, 1
        # The samples that the next block's first change needs, and the number of the sample after them.
        self._tail, self._next_sample = np.empty((0, 0)), 0
        self._last_end_s = -math.inf
        self._has_estimated = False

    def push(self, block: Recording) -> list[ModeWindow]:
        """The windows that a prepared block completes. A `start_time` without a zone is UTC."""
        if block.rate_hz < SLOWEST_RATE_HZ:
            return []
        origin = block.start_time or datetime.fromtimestamp(0, UTC)
        start_s = zoned(origin).timestamp() + block.time_s[0]
        self.keep(block, slice(None), round(start_s * block.rate_hz))
        return self._windows_until(self._chunks[-1].stop / self._rate_hz) if self._chunks else []

    def flush(self) -> list[ModeWindow]:
        """At the stream's end: the window under way or, for a stream too short for any, one estimate on all of it."""
        if not self._chunks:
            return []
        start_s, end_s = self._chunks[0].first / self._rate_hz, self._chunks[-1].stop / self._rate_hz
        if self._has_estimated:
            return self._windows_until(math.ceil(end_s / self.step_s) * self.step_s)
        return [_window((start_s + end_s) / 2, self.estimate_all())] if end_s - start_s >= SHORTEST_S else []

    def keep(self, block: Recording, span: slice, first_sample: int) -> None:
        rows = [
            row
            for row, channel in enumerate(block.channels)
            if channel.quantity not in (Quantity.STATUS, Quantity.WAVEFORM)
        ]
        channels = tuple(block.channels[row] for row in rows)
        # A clock that was set far back starts the stream anew.
        went_back = self._next_sample - first_sample > self.window_s * block.rate_hz
        if went_back or not math.isclose(block.rate_hz, self._source_hz, rel_tol=1e-9):
            self._chunks, self._next_sample, self._last_end_s = [], first_sample, -math.inf
            self._source_hz, self._factor = block.rate_hz, max(int(block.rate_hz / KEPT_RATE_HZ), 1)
        repeated = max(self._next_sample - first_sample, 0)
        values = block.values[rows, span][:, repeated:]
        if not values.size:
            return
        gaps = (
            np.zeros(values.shape[1]) if block.filled is None else block.filled[rows, span][:, repeated:].mean(axis=0)
        )
        values, first_sample = np.vstack([values, gaps]), first_sample + repeated
        if first_sample == self._next_sample and self._chunks and self._chunks[-1].channels == channels:
            values, first_sample = np.hstack([self._tail, values]), first_sample - self._tail.shape[1]

        skipped = -first_sample % self._factor
        count = max(values.shape[1] - skipped, 0) // self._factor
        averages = sum(values[:, skipped + at :: self._factor][:, :count] for at in range(self._factor))
        averages = np.divide(averages, self._factor)
        measured = np.maximum(averages[-1, 1:], averages[-1, :-1]) < _GAP_SHARE
        first = (first_sample + skipped) // self._factor + 1
        self._chunks.append(_Chunk(first, np.diff(averages[:-1]).astype(np.float32), measured, channels))
        self._tail = values[:, skipped + (count - 1) * self._factor if count else 0 :].copy()
        self._next_sample = first_sample + values.shape[1]

    def estimate_all(self) -> list[AmbientMode]:
        return self._estimate(self._chunks[0].first, self._chunks[-1].stop) if self._chunks else []

    @property
    def _rate_hz(self) -> float:
        return self._source_hz / self._factor

    def _windows_until(self, now_s: float) -> list[ModeWindow]:
        windows, length = [], round(self.window_s * self._rate_hz)
        while self._chunks:
            earliest_s = max(self._last_end_s, self._chunks[0].first / self._rate_hz)
            end_s = (math.floor(earliest_s / self.step_s + 1e-9) + 1) * self.step_s
            if (stop := round(end_s * self._rate_hz)) > round(now_s * self._rate_hz):
                break
            covered = sum(max(min(chunk.stop, stop) - max(chunk.first, stop - length), 0) for chunk in self._chunks)
            if covered >= LEAST_COVERAGE * length:
                windows.append(_window(end_s - self.window_s / 2, self._estimate(stop - length, stop)))
                self._has_estimated = True
            self._last_end_s = end_s
            needed_from = (end_s + self.step_s - self.window_s) * self._rate_hz
            self._chunks = [chunk for chunk in self._chunks if chunk.stop > needed_from or chunk is self._chunks[-1]]
        return windows

    @one_blas_thread()
    def _estimate(self, first: int, stop: int) -> list[AmbientMode]:
        """On the channels that are there throughout."""
        chunks = [chunk for chunk in self._chunks if chunk.first < stop and chunk.stop > first]
        if not chunks:
            return []
        layouts = {chunk.channels: {c.name: row for row, c in enumerate(chunk.channels)} for chunk in chunks}
        channels = [c for c in chunks[-1].channels if all(c.name in rows for rows in layouts.values())]
        changes, measured = np.zeros((len(channels), stop - first), np.float32), np.zeros(stop - first, bool)
        for chunk in chunks:
            start, end, rows = max(chunk.first, first), min(chunk.stop, stop), layouts[chunk.channels]
            own, place = slice(start - chunk.first, end - chunk.first), slice(start - first, end - first)
            changes[:, place] = chunk.changes[[rows[channel.name] for channel in channels], own]
            measured[place] = chunk.measured[own]
        return estimate_ambient_modes(changes, measured, self._rate_hz, channels)


def _window(middle_s: float, modes: list[AmbientMode]) -> ModeWindow:
    return {"time": datetime.fromtimestamp(round(middle_s), UTC).isoformat(), "modes": modes}
