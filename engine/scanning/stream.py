"""Raw rows as they come, made into prepared blocks on the clock's own grid.

Rows are prepared in chunks that also lie on that grid, so nothing depends on how they were split into files or on
where the reading began.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from engine.errors import InputError
from engine.events.blocks import Block, Cutter, Grid, part_of
from engine.events.settings import FINDER
from engine.modes.meter import ModeMeter
from engine.modes.results import ModeWindow
from engine.recording import Recording, clock_time, zoned
from engine.scanning.files import EPOCH
from engine.signals.preparation import prepare

_LONGEST_GAP_S = FINDER.blocks.longest_gap_s
# Files' estimates of one rate differ by less than this share.
_SAME_RATE_SHARE = 0.01
# A chunk ends this many samples after a block does, so that no block waits for a whole chunk more.
_SPARE_SAMPLES = 8
_SHORTEST_LISTED_GAP_S = 1.0


def when(time_s: float) -> str:
    return clock_time(EPOCH, time_s)


class Stream:
    """Meters with other channels, and rows that a clock stamped twice, go on side by side as runs of their own."""

    def __init__(self, low_hz: float, high_hz: float, kept_s: float = 0) -> None:
        """`kept_s` is how much of the latest rows `recent` can give."""
        self._band_hz, self._kept_s = (low_hz, high_hz), kept_s
        self._runs: list[_Run] = []
        self._latest: _Run | None = None
        self._end_s = -np.inf
        # What has come to light, for the caller to take away: the modes' estimates, and problems with their times.
        self.windows: list[ModeWindow] = []
        self.problems: list[tuple[float, str]] = []

    @staticmethod
    def lead_s(rate_hz: float, low_hz: float) -> float:
        """How much data it needs before a time, to give from then on what any earlier start would have given."""
        grid, slowest = Grid(rate_hz), Grid(rate_hz).slowest(low_hz)
        return max(slowest.margin / slowest.rate_hz, ModeMeter().window_s / 2) + 1.1 * grid.hop / rate_hz

    @property
    def settled_s(self) -> float:
        """Every block and every estimate that lies before this time has been given."""
        return min((run.settled_s for run in self._runs), default=self._end_s)

    def open_from_s(self, frequency_hz: float) -> float:
        """The time from which blocks that answer for this frequency are still to come."""
        return min((run.open_from_s(frequency_hz) for run in self._runs), default=np.inf)

    def recent(self) -> list[Recording]:
        """The latest raw rows of each run."""
        return [run.recent() for run in self._runs if run.end_s > self._end_s - self._kept_s]

    def feed(self, part: Recording) -> Iterator[Block]:
        """Takes rows that are not prepared, and whose clock is known."""
        assert part.start_time
        zero_s = zoned(part.start_time).timestamp()
        order = slice(None) if (np.diff(part.time_s) >= 0).all() else np.argsort(part.time_s, kind="stable")
        values = part.values if part.filled is None else np.where(part.filled, np.nan, part.values)
        part = replace(part, time_s=part.time_s[order] + zero_s, values=values[:, order], filled=None, start_time=EPOCH)
        longest_s = max(_LONGEST_GAP_S, 10 / part.rate_hz)
        cuts = [0, *(np.flatnonzero(np.diff(part.time_s) > longest_s) + 1), len(part.time_s)]
        for first, last in pairwise(cuts):
            if first < last:
                yield from self._feed(part_of(part, slice(first, last)), longest_s)

    def finish(self) -> Iterator[Block]:
        while self._runs:
            yield from self._runs.pop(0).finish()

    def _feed(self, part: Recording, longest_s: float) -> Iterator[Block]:
        start_s = float(part.time_s[0])
        for run in [run for run in self._runs if not run.start_s - longest_s < start_s <= run.end_s + longest_s]:
            self._runs.remove(run)
            yield from run.finish()
        if max(_SHORTEST_LISTED_GAP_S, 2.5 / part.rate_hz) < start_s - self._end_s < np.inf:
            self.problems.append((start_s, f"Data is missing from {when(self._end_s)} to {when(start_s)}."))
        alike = [run for run in self._runs if run.is_like(part)]
        own = next((run for run in alike if run.agrees_with(part)), None)
        if own is None:
            if alike:
                message = "Its times came before with other values, as when a clock is set back; both were searched."
                self.problems.append((start_s, message))
            elif self._latest and not self._latest.is_like(part):
                self.problems.append((start_s, f"The channels or the rate change at {when(start_s)}."))
            self._runs.append(own := _Run(part, self._band_hz, self._kept_s, self.windows, self.problems))
        elif repeated := int(np.searchsorted(part.time_s, own.end_s + 0.5 / part.rate_hz)):
            is_copy = repeated == len(part.time_s)
            # Exports often end on the row that the next begins with.
            if repeated > 1:
                what = (
                    "repeats data that came before"
                    if is_copy
                    else f"overlaps the data before it until {when(own.end_s)}"
                )
                self.problems.append((start_s, f"It {what}; those rows were taken once."))
            if is_copy:
                return
            part = part_of(part, slice(repeated, None))
        self._latest, self._end_s = own, max(self._end_s, float(part.time_s[-1]))
        yield from own.take(part)


class _Run:
    """Rows with the same channels that follow one another with no long gap."""

    def __init__(
        self,
        first: Recording,
        band_hz: tuple[float, float],
        kept_s: float,
        windows: list[ModeWindow],
        problems: list[tuple[float, str]],
    ) -> None:
        self._like = replace(part_of(first, slice(0)), rate_hz=float(f"{first.rate_hz:.4g}"), findings=())
        self._like = replace(self._like, time_s=np.empty(0), values=self._like.values.copy())
        self._names = [channel.name for channel in first.channels]
        self._band_hz, self._kept_s, self._windows, self._problems = band_hz, kept_s, windows, problems
        self._grid, self._meter = Grid(self._like.rate_hz), ModeMeter()
        self.end_s = float(first.time_s[0])
        # The latest parts, and those that wait for the end of their chunk.
        self._kept: list[Recording] = []
        self._waiting: list[Recording] = []
        self._cutter: Cutter | None = None
        # The prepared channels' last two samples, and the number of the next since the epoch.
        self._last, self._next = self._like, 0

    @property
    def start_s(self) -> float:
        """Of the rows that it still holds."""
        return float(self._kept[0].time_s[0])

    @property
    def settled_s(self) -> float:
        return min(self.open_from_s(0), float(self._waiting[0].time_s[0]) - self._meter.window_s)

    def open_from_s(self, frequency_hz: float) -> float:
        return self._cutter.next_place_s(frequency_hz) if self._cutter else float(self._waiting[0].time_s[0]) - 1

    def is_like(self, part: Recording) -> bool:
        same_rate = abs(part.rate_hz / self._like.rate_hz - 1) < _SAME_RATE_SHARE
        return same_rate and [channel.name for channel in part.channels] == self._names

    def agrees_with(self, part: Recording) -> bool:
        """Whether it follows on, or has the same values where the two overlap."""
        reach_s = 0.5 / part.rate_hz
        for kept in self._kept:
            first = int(np.searchsorted(kept.time_s, part.time_s[0] - reach_s))
            if first < len(kept.time_s) and kept.time_s[first] < part.time_s[0] + reach_s:
                ours, theirs = kept.values[:, first], part.values[:, 0]
                is_edge = part.time_s[0] > self.end_s - reach_s
                return bool(is_edge or not (abs(ours - theirs) > 1e-6 * abs(ours)).any())
        return bool(part.time_s[0] >= self.start_s)

    def recent(self) -> Recording:
        whole = self._joined(self._kept)
        return part_of(whole, whole.span(self.end_s - self._kept_s))

    def take(self, part: Recording) -> Iterator[Block]:
        self.end_s = float(part.time_s[-1])
        self._kept = [
            kept for kept in self._kept if kept.time_s[-1] > part.time_s[0] - max(self._kept_s, _LONGEST_GAP_S / 2)
        ]
        self._kept.append(part)
        chunks = self._chunks(part.time_s)
        for first, last in pairwise([0, *(np.flatnonzero(np.diff(chunks)) + 1), len(chunks)]):
            if self._waiting and self._chunks(self._waiting[0].time_s[:1])[0] != chunks[first]:
                yield from self._prepare()
            self._waiting.append(part_of(part, slice(first, last)))

    def finish(self) -> Iterator[Block]:
        yield from self._prepare()
        if self._cutter:
            yield from self._cutter.finish()
        self._windows += self._meter.flush()

    def _chunks(self, time_s: np.ndarray) -> np.ndarray:
        return (np.rint(time_s * self._grid.rate_hz) - self._grid.margin - _SPARE_SAMPLES) // self._grid.hop

    def _joined(self, parts: list[Recording]) -> Recording:
        time_s, values = np.concatenate([part.time_s for part in parts]), np.hstack([part.values for part in parts])
        return replace(self._like, time_s=time_s, values=values)

    def _prepare(self) -> Iterator[Block]:
        raw, self._waiting = self._joined(self._waiting), []
        start_s, rate_hz = float(raw.time_s[0]), self._grid.rate_hz
        if len(raw.time_s) < 2:
            return
        try:
            chunk = prepare(replace(raw, time_s=raw.time_s - start_s))
        except InputError as error:
            self._problems.append((start_s, f"The data from {when(start_s)} on was left out: {error}"))
            return
        del raw
        first = round(start_s * rate_hz)
        if self._cutter and (chunk.channels != self._last.channels or first - self._next > self._grid.hop):
            yield from self._cutter.finish()
            self._cutter = None
        if self._cutter is None:
            self._cutter, self._next = Cutter(chunk, 0.0, first, *self._band_hz), first
        else:
            chunk = self._continued(part_of(chunk, slice(max(self._next - first, 0), None)), max(first - self._next, 0))
        if not len(chunk.time_s):
            return
        chunk = replace(chunk, time_s=(self._next + np.arange(len(chunk.time_s))) / rate_hz)
        self._last = replace(chunk, values=chunk.values[:, -2:].copy(), filled=None)
        self._next += len(chunk.time_s)
        self._windows += self._meter.push(chunk)
        yield from self._cutter.push(chunk.values, chunk.filled)

    def _continued(self, chunk: Recording, missing: int) -> Recording:
        """The chunk joined to the last: its angles unwrapped from there, and the samples between them bridged."""
        assert chunk.filled is not None
        if not len(chunk.time_s):
            return chunk
        values, last = chunk.values, self._last.values[:, -1]
        for row, channel in enumerate(chunk.channels):
            if chunk.filled[row, 0] and chunk.filled[row].all():
                values[row] = last[row]
            elif channel.unit == "deg":
                expected = last[row] + (missing + 1) * (last[row] - self._last.values[row, 0])
                values[row] += 360 * np.rint((expected - values[row, 0]) / 360)
        if not missing:
            return chunk
        bridge = np.linspace(last, values[:, 0], missing + 2, axis=1)[:, 1:-1]
        filled = np.hstack([np.ones(bridge.shape, bool), chunk.filled])
        return replace(chunk, time_s=np.empty(filled.shape[1]), values=np.hstack([bridge, values]), filled=filled)
