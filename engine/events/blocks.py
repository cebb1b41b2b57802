"""A stream of any length cut into overlapping blocks, so that thresholds are local in time and memory is flat.

Blocks lie on a fixed grid in time, so a block holds the same samples wherever the reading began. Swings that are too
slow for them are left to longer blocks, cut in the same way from a thinned copy of the stream.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from engine.events.differences import MIN_SAMPLES
from engine.events.settings import FINDER
from engine.recording import Recording
from engine.signals.two_rates import SLOW_UP_TO_HZ, split_rates

_BLOCKS = FINDER.blocks
_FACTOR = _BLOCKS.thinning
# A converter's fast tone takes seconds to grow, and its verdict needs all of that in one block.
_FAST_BLOCK_VALUES = 2**24
# Four running means have deep nulls just where frequencies would fold, and do not ring at a step. The last factor
# undoes their droop.
_SHARPENING = np.r_[-1 / 6, np.zeros(_FACTOR - 1), 4 / 3, np.zeros(_FACTOR - 1), -1 / 6]
_KERNEL = reduce(np.convolve, [np.full(_FACTOR, 1 / _FACTOR)] * 4, _SHARPENING)
# In thinned samples, to each side. The taps have one column for each.
_REACH = 3
_TAPS = np.pad(_KERNEL, (_REACH * _FACTOR - len(_KERNEL) // 2, 0))
_TAPS = np.pad(_TAPS, (0, 2 * _REACH * _FACTOR - len(_TAPS))).reshape(2 * _REACH, _FACTOR).T


@dataclass(frozen=True)
class Block:
    # With its margins, on the stream's own time axis.
    recording: Recording
    # The times and frequencies that it answers for.
    start_s: float
    end_s: float
    low_hz: float
    high_hz: float
    # Wider, so that it knows a harmonic or a side effect of what other blocks answer for.
    searched_hz: tuple[float, float]
    # Where the grid has it start, or its run if that is later. A scan's parts share the blocks out by this.
    place_s: float = 0.0
    # How many of the meter's samples each of its own stands for.
    thinning: int = 1

    def answers_for(self, start_s: float, end_s: float, frequency_hz: float) -> bool:
        in_band = self.low_hz <= frequency_hz or self.low_hz == self.searched_hz[0]
        in_band &= frequency_hz <= self.high_hz or self.high_hz == self.searched_hz[1]
        return in_band and start_s <= self.end_s and end_s >= self.start_s


@dataclass(frozen=True)
class Grid:
    """Where the blocks of one length lie, in samples of their own rate."""

    rate_hz: float

    @property
    def hop(self) -> int:
        doublings = round(np.log2(_BLOCKS.hop_samples / (_BLOCKS.hop_s * self.rate_hz)))
        return round(_BLOCKS.hop_s * 2.0**doublings * self.rate_hz)

    @property
    def margin(self) -> int:
        return round(self.hop * _BLOCKS.margin_share)

    @property
    def lowest_hz(self) -> float:
        """The edge of the slowest octave that these blocks hold enough cycles of."""
        return float(2 ** np.ceil(np.log2(_BLOCKS.fewest_cycles * self.rate_hz / self.hop)))

    def slower(self, low_hz: float) -> "Grid | None":
        return Grid(self.rate_hz / _FACTOR) if low_hz * self.hop / self.rate_hz < _BLOCKS.enough_cycles else None

    def slowest(self, low_hz: float) -> "Grid":
        return slower.slowest(low_hz) if (slower := self.slower(low_hz)) else self


def part_of(recording: Recording, span: slice) -> Recording:
    """Those samples of it, on the same time axis and not copied."""
    filled = None if recording.filled is None else recording.filled[:, span]
    return replace(recording, time_s=recording.time_s[span], values=recording.values[:, span], filled=filled)


def cut_blocks(recording: Recording, span: slice, low_hz: float, high_hz: float) -> Iterator[Block]:
    """The blocks of a prepared recording's span."""
    if not (rates := split_rates(recording, span)):
        yield from _blocks(recording, span, low_hz, high_hz)
        return
    if low_hz < SLOW_UP_TO_HZ:
        yield from _blocks(rates.slow, rates.slow.span(), low_hz, min(high_hz, SLOW_UP_TO_HZ))
    for fast in rates.fast if high_hz > SLOW_UP_TO_HZ else ():
        if (low := max(low_hz, fast.low_hz)) < (high := min(high_hz, fast.high_hz)):
            yield from _blocks(recording, fast.span, low, high, _FAST_BLOCK_VALUES // len(recording.channels))


def _blocks(recording: Recording, span: slice, low_hz: float, high_hz: float, whole: int = 0) -> Iterator[Block]:
    """A span that fits in one block, or in `whole` samples, is one block and is not copied."""
    grid, start_s = Grid(recording.rate_hz), float(recording.time_s[span.start])
    if span.stop - span.start <= max(whole, grid.hop + 2 * grid.margin):
        yield Block(
            part_of(recording, span),
            start_s,
            float(recording.time_s[span.stop - 1]),
            low_hz,
            high_hz,
            (low_hz, high_hz),
        )
        return
    cutter = Cutter(recording, start_s + grid.margin / grid.rate_hz, -grid.margin, low_hz, high_hz)
    for first in range(span.start, span.stop, grid.hop):
        part = part_of(recording, slice(first, min(first + grid.hop, span.stop)))
        yield from cutter.push(part.values, part.filled)
    yield from cutter.finish()


class Cutter:
    """Takes an unbroken run of prepared samples, and gives each block once it is whole."""

    def __init__(
        self,
        like: Recording,
        origin_s: float,
        first: int,
        low_hz: float,
        high_hz: float,
        top_hz: float = np.inf,
        thinning: int = 1,
    ) -> None:
        """The run has the channels and the rate of `like`, and starts `first` samples after `origin_s`.

        Its blocks answer from `low_hz` to `high_hz`, but no higher than `top_hz`, from which faster blocks do.
        """
        self._like = replace(like, time_s=np.empty(0), values=np.empty((0, 0)), filled=None)
        self._origin_s, self._begin, self._band_hz = origin_s, first, (low_hz, min(high_hz, top_hz))
        self._searched_hz = low_hz, min(high_hz, _BLOCKS.searched_beyond_ratio * top_hz)
        self._grid = grid = Grid(like.rate_hz)
        self._thinning = thinning
        self._number, self._first, self._count = (first + grid.margin) // grid.hop, first, 0
        self._values, self._filled = self._buffers()
        self._slower: Cutter | None = None
        if (slower := grid.slower(low_hz)) and low_hz < grid.lowest_hz:
            # The first thinned sample is the first whose filter lies wholly within the run.
            self._skip, self._unthinned = -first % _FACTOR, (np.empty((len(like.channels), 0)), self._filled[:, :0])
            top_hz = grid.lowest_hz * (1 + _BLOCKS.band_overlap_share)
            thinned = replace(self._like, rate_hz=slower.rate_hz)
            self._slower = Cutter(
                thinned, origin_s, (first + self._skip) // _FACTOR + _REACH, low_hz, high_hz, top_hz, thinning * _FACTOR
            )

    def next_place_s(self, frequency_hz: float) -> float:
        """The place of the next block that answers for this frequency."""
        if self._slower and frequency_hz <= self._slower._band_hz[1]:
            return self._slower.next_place_s(frequency_hz)
        return self._time_s(max(self._number * self._grid.hop, self._begin))

    def push(self, values: np.ndarray, filled: np.ndarray | None) -> Iterator[Block]:
        """Takes the next samples, channels by samples."""
        filled = np.broadcast_to(False, values.shape) if filled is None else filled
        hop, margin, taken = self._grid.hop, self._grid.margin, 0
        while taken < values.shape[1]:
            room = (self._number + 1) * hop + margin - self._first - self._count
            if not room:
                yield from self._block(is_last=False)
                kept = slice(self._count - 2 * margin, self._count)
                old, (self._values, self._filled) = (self._values, self._filled), self._buffers()
                self._values[:, : 2 * margin], self._filled[:, : 2 * margin] = (each[:, kept] for each in old)
                self._number, self._first, self._count = self._number + 1, self._first + kept.start, 2 * margin
                del old
                continue
            count = min(room, values.shape[1] - taken)
            self._values[:, self._count : self._count + count] = values[:, taken : taken + count]
            self._filled[:, self._count : self._count + count] = filled[:, taken : taken + count]
            self._count, taken = self._count + count, taken + count
        if self._slower:
            yield from self._slower.push(*self._thin(values, filled))

    def finish(self) -> Iterator[Block]:
        """The blocks that end with the run."""
        yield from self._block(is_last=True)
        if self._slower and self._first != self._begin:
            yield from self._slower.finish()

    def _buffers(self) -> tuple[np.ndarray, np.ndarray]:
        shape = len(self._like.channels), self._grid.hop + 2 * self._grid.margin
        return np.empty(shape), np.empty(shape, bool)

    def _time_s(self, sample: int) -> float:
        return self._origin_s + sample / self._grid.rate_hz

    def _block(self, is_last: bool) -> Iterator[Block]:
        grid, (low_hz, high_hz), count = self._grid, self._band_hz, self._count
        is_first, place = self._first == self._begin, self._number * grid.hop
        # A run that fits in one block needs no longer ones.
        if self._slower and not (is_first and is_last):
            low_hz = grid.lowest_hz * (1 - _BLOCKS.band_overlap_share)
        if low_hz >= high_hz or count < MIN_SAMPLES:
            return
        time_s = self._origin_s + np.arange(self._first, self._first + count) / grid.rate_hz
        recording = replace(self._like, time_s=time_s, values=self._values[:, :count], filled=self._filled[:, :count])
        start_s = time_s[0] if is_first else self._time_s(place)
        end_s = time_s[-1] if is_last else self._time_s(place + grid.hop)
        yield Block(
            recording,
            float(start_s),
            float(end_s),
            low_hz,
            high_hz,
            self._searched_hz,
            self._time_s(max(place, self._begin)),
            self._thinning,
        )

    def _thin(self, values: np.ndarray, filled: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        skipped = min(self._skip, values.shape[1])
        self._skip -= skipped
        values, filled = (
            np.hstack([old, new[:, skipped:]]) for old, new in zip(self._unthinned, (values, filled), strict=True)
        )
        frames = values.shape[1] // _FACTOR
        count = max(frames - 2 * _REACH + 1, 0)
        self._unthinned = values[:, count * _FACTOR :].copy(), filled[:, count * _FACTOR :].copy()
        parts = values[:, : frames * _FACTOR].reshape(len(values), frames, _FACTOR) @ _TAPS
        thinned = np.sum([parts[:, shift : shift + count, shift] for shift in range(2 * _REACH)], axis=0)
        return thinned, filled[:, _REACH * _FACTOR :: _FACTOR][:, :count]
