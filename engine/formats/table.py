"""From any table, wide or long, to a reading."""

import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np
import polars as pl

from engine.errors import InputError
from engine.formats import cells, limits
from engine.formats.clock import Clock
from engine.formats.headers import Heading, channels_of
from engine.formats.naming import describe, located, with_angles_told_apart
from engine.formats.options import Ambiguous, ReadOptions
from engine.formats.rates import MOST_REPEATS, estimate_rate_hz
from engine.formats.reading import Reading
from engine.formats.rows import Picked, Rows, Spool
from engine.recording import Channel, Finding, Quantity

_TERMINAL = re.compile(
    r"(?i)((term|terminal|pmu|device|station|substation|bus|line|site|signal|point|tag|channel|sensor|measurement"
    r"|variable|quantity)[ _]?(id|name|key|no|number)?|id|name|id[ _]?code)"
)
_COUNTER = re.compile(r"(?i)(year|month|day|hour|minute|index|idx|sample|row|no\.?|n|#|unnamed: 0|__index_level_0__)")
_IDENTIFIER = re.compile(r"(?i)(id|no|number|code|key)$")
_VALUE = re.compile(r"(?i)_?(value|val|reading)")
_MOST_UNTIMED = 0.2


@dataclass(frozen=True)
class Table:
    headings: Sequence[Heading]
    frames: Iterator[pl.DataFrame]
    preview: Sequence[Sequence[object]] = ()
    # Complete once the frames are used up.
    findings: list[Finding] = field(default_factory=list)

    @classmethod
    def of_frames(cls, frames: Iterator[pl.DataFrame]) -> "Table":
        """From frames whose columns have their own names."""
        first = next(frames)
        return cls(
            [Heading(name) for name in first.columns], chain([first], frames), [first.columns, *first.head(8).rows()]
        )

    @classmethod
    def of_columns(cls, headings: Sequence[Heading], columns: Sequence[np.ndarray]) -> "Table":
        limits.check_shape(len(columns) - 1, len(columns[0]))
        frame = pl.DataFrame({str(number): column.astype(float) for number, column in enumerate(columns)})
        return cls(headings, iter([frame]), [[heading.name for heading in headings], *frame.head(8).rows()])

    def read(self, options: ReadOptions) -> Reading:
        try:
            reading = self._read(options)
            if options.rate_hz:
                return replace(
                    reading, time_s=np.arange(len(reading.time_s)) / options.rate_hz, rate_hz=options.rate_hz
                )
            return replace(reading, rate_hz=estimate_rate_hz(reading.time_s))
        except Ambiguous as doubt:
            doubt.preview = self.preview
            raise

    def _read(self, options: ReadOptions) -> Reading:
        first = next(self.frames)
        clock = Clock(self.headings, first, options)
        columns = [number for number in range(first.width) if number not in clock.columns]
        if not columns:
            raise InputError("it has times but no measurements")
        headings = [self.headings[number] for number in columns]
        # Text columns, and numbered ones with a telling name, may say which terminal a row is from.
        is_text = [dtype in (pl.String, pl.Categorical) for dtype in first.dtypes]
        keys: dict[int, list[pl.Series]] = {
            row: [] for row, number in enumerate(columns) if is_text[number] or _TERMINAL.fullmatch(headings[row].name)
        }
        spool, has_numbers, untimed = Spool(len(columns)), np.zeros(len(columns), bool), 0
        for frame in chain([first], _one_ahead(self.frames)):
            timed = clock.add(frame)
            if not timed.all():
                untimed += _count_written(frame.filter(~timed))
                frame = frame.filter(timed)
            frame = frame.drop([frame.columns[number] for number in clock.columns])
            for row, parts in keys.items():
                parts.append(frame.to_series(row).cast(pl.String).str.strip_chars().cast(pl.Categorical))
            block = _numbers(frame)
            has_numbers[~has_numbers] = ~np.isnan(block[~has_numbers]).all(axis=1)
            spool.append(block)
        time_s, start_time = clock.finish()
        if len(time_s) < 2:
            raise InputError("it has fewer than two rows of numbers")
        if untimed > max(_MOST_UNTIMED * len(time_s), 3):
            raise InputError(f"{untimed:,} of its rows have no time that can be read like that of the first")
        findings = [*self.findings]
        if untimed:
            findings.append(Finding("skipped", f"{untimed:,} rows have no readable time and were left out."))
        labels = {row: pl.concat(parts) for row, parts in keys.items()}
        terminal_rows = _terminal_columns(time_s, labels, headings, has_numbers) if clock.columns else []
        # An empty column with a name is a meter that was out. One with neither is a stray separator.
        wordy = [row for row in labels if not has_numbers[row] and row not in terminal_rows]
        if wordy:
            names = ", ".join(headings[row].name or "(unnamed)" for row in wordy[:10])
            findings.append(Finding("skipped", f"Columns of text were left out: {names}."))
        kept = [
            r for r in range(len(columns)) if (has_numbers[r] or headings[r].name) and r not in wordy + terminal_rows
        ]
        if not has_numbers[kept].any():
            raise InputError("it has no column of numbers besides the time")
        channels = [
            replace(channel, quantity=Quantity.STATUS, bus=None)
            if _is_bookkeeping(channel.name)
            else replace(channel, name=channel.name or f"column {columns[row] + 1}")
            for row, channel in zip(kept, channels_of([headings[row] for row in kept]), strict=True)
        ]
        reading = Reading(time_s, Picked([(spool, row) for row in kept]), tuple(channels), start_time, tuple(findings))
        return _widened(reading, [labels[row] for row in terminal_rows]) if terminal_rows else reading


def _one_ahead(frames: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Parses the next frame while this one is put away."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, frames, None)
        while (frame := coming.result()) is not None:
            coming = pool.submit(next, frames, None)
            yield frame


def _numbers(frame: pl.DataFrame) -> np.ndarray:
    if any(dtype != pl.Float64 for dtype in frame.dtypes):
        texts = pl.col(pl.String, pl.Categorical).cast(pl.String).str.strip_chars().str.replace(",", ".", literal=True)
        frame = frame.with_columns(texts).cast(pl.Float64, strict=False)
    return frame.to_numpy(order="fortran").T


def _count_written(frame: pl.DataFrame) -> int:
    written = pl.all().cast(pl.String).str.strip_chars() != ""
    return int(frame.select(pl.any_horizontal(written)).to_series().sum())


def _is_bookkeeping(name: str) -> bool:
    """A counter, a second clock or a terminal's number."""
    is_clock = len(name) > 1 and cells.is_time_name(name)
    return bool(is_clock or _COUNTER.fullmatch(name) or (_TERMINAL.fullmatch(name) and _IDENTIFIER.search(name)))


def _terminal_columns(
    time_s: np.ndarray, labels: dict[int, pl.Series], headings: Sequence[Heading], numeric: np.ndarray
) -> list[int]:
    """The columns that tell a long table's terminals apart; none for a wide table."""
    counts = {row: label.n_unique() for row, label in labels.items()}
    varied = [row for row, count in counts.items() if 1 < count <= min(limits.MAX_CHANNELS, len(time_s) // 2)]
    named = [row for row in varied if _TERMINAL.fullmatch(headings[row].name)]
    if not varied:
        return []

    def tell_apart(rows: list[int]) -> bool:
        frame = pl.DataFrame({"time": time_s, **{str(row): labels[row] for row in rows}})
        return frame.n_unique() > (1 - MOST_REPEATS / 10) * len(time_s)

    if tell_apart([]):
        # Terminals whose clocks differ a little share no time. A column of numbers called "signal" is no terminal.
        return [row for row in named if _IDENTIFIER.search(headings[row].name) or not numeric[row]][:1]
    choices = [*([row] for row in named), named, *([row] for row in varied), varied]
    return next(filter(tell_apart, choices), [])


def _widened(long: Reading, labels: Sequence[pl.Series]) -> Reading:
    """One channel for each terminal and column."""
    parts = [pl.lit(label).cast(pl.String).fill_null("").str.replace(r"\.0$", "") for label in labels]
    terminal_of_row = pl.select(pl.concat_str(parts, separator=" ")).to_series()
    terminals = terminal_of_row.unique(maintain_order=True).to_list()
    codes = terminal_of_row.cast(pl.Enum(terminals)).to_physical().to_numpy()
    time_s, slots = _shared_times(long.time_s, codes == np.bincount(codes).argmax())
    limits.check_shape(len(terminals) * len(long.channels), len(time_s))
    limits.check(len(terminals) * len(time_s), 50 * len(codes) + 10**6, "cells for a long table of this many rows")
    holders: list[Rows] = []
    for row in range(len(long.channels)):
        wide = np.full((len(terminals), len(time_s)), np.nan)
        wide[codes, slots] = long.values[[row]][0]
        holders.append(spool := Spool(len(terminals)))
        spool.append(wide)
    channels = [_at_terminal(channel, terminal) for terminal in terminals for channel in long.channels]
    values = Picked([(holder, code) for code in range(len(terminals)) for holder in holders])
    return replace(long, time_s=time_s, values=values, channels=tuple(with_angles_told_apart(channels)))


def _shared_times(time_s: np.ndarray, of_busiest: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One time axis for all terminals, and each row's place on it. Times under half a step apart are one."""
    times, slots = np.unique(time_s, return_inverse=True)
    steps_s = np.diff(np.unique(time_s[of_busiest]))
    if not len(steps_s) or len(times) <= 1.5 * len(steps_s):
        return times, slots
    rate_hz = estimate_rate_hz(time_s[of_busiest])
    ticks, slots = np.unique(np.rint((time_s - time_s[of_busiest][0]) * rate_hz), return_inverse=True)
    return time_s[of_busiest][0] + ticks / rate_hz, slots


def _at_terminal(channel: Channel, terminal: str) -> Channel:
    if _VALUE.fullmatch(channel.name):
        return describe(terminal, channel.unit)
    return located(replace(channel, name=f"{terminal} {channel.name}"), terminal)
