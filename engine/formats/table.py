"""From any table, wide or long, to a reading."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np
import polars as pl

from engine.errors import InputError
from engine.formats import limits
from engine.formats.bookkeeping import TERMINAL, counters, is_bookkeeping
from engine.formats.clock import Clock
from engine.formats.headers import Heading
from engine.formats.long_tables import terminal_columns, widened
from engine.formats.meanings import understood
from engine.formats.naming import describe
from engine.formats.options import Ambiguous, ReadOptions
from engine.formats.rates import bunching, estimate_rate_hz
from engine.formats.reading import Reading
from engine.formats.rows import Change, Changed, Picked, Spool
from engine.recording import Finding, Quantity

_MOST_UNTIMED = 0.2
_COUNTED_ROWS = 400
# A channel with more of its cells empty than this share may have come in bursts.
_SPARSE = 0.15


@dataclass(frozen=True)
class Table:
    headings: Sequence[Heading]
    frames: Iterator[pl.DataFrame]
    preview: Sequence[Sequence[object]] = ()
    # Complete once the frames are used up.
    findings: list[Finding] = field(default_factory=list)
    # The line of the file on which the first frame starts.
    first_line: int = 1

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
            row: [] for row, number in enumerate(columns) if is_text[number] or TERMINAL.fullmatch(headings[row].name)
        }
        spool, has_numbers, untimed = Spool(len(columns)), np.zeros(len(columns), bool), list[int]()
        opening, line = np.empty((len(columns), 0)), self.first_line
        for frame in chain([first], _one_ahead(self.frames)):
            timed = clock.add(frame)
            if not timed.all():
                untimed += (line + np.flatnonzero(~timed)[_are_written(frame.filter(~timed))]).tolist()
                frame = frame.filter(timed)
            line += len(timed)
            frame = frame.drop([frame.columns[number] for number in clock.columns])
            for row, parts in keys.items():
                parts.append(frame.to_series(row).cast(pl.String).str.strip_chars().cast(pl.Categorical))
            block = _numbers(frame)
            has_numbers[~has_numbers] = ~np.isnan(block[~has_numbers]).all(axis=1)
            opening = opening if spool.shape[1] else block[:, :_COUNTED_ROWS].copy()
            spool.append(block)
        time_s, start_time = clock.finish()
        if len(time_s) < 2:
            raise InputError("it has fewer than two rows of numbers")
        if len(untimed) > max(_MOST_UNTIMED * len(time_s), 3):
            cause = f"{len(untimed):,} of its rows have no time that can be read like that of the first"
            raise InputError(f"{cause}, from line {untimed[0]:,} on")
        findings = [*self.findings]
        if untimed:
            message = f"{len(untimed):,} rows have no readable time and were left out, first line {untimed[0]:,}."
            findings.append(Finding("skipped", message))
        labels = {row: pl.concat(parts) for row, parts in keys.items()}
        terminal_rows = terminal_columns(time_s, labels, headings, has_numbers) if clock.columns else []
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
        counting = [] if terminal_rows else [kept[at] for at in counters(opening[kept])]
        counting = [row for row in counting if _says_nothing(headings[row])]
        named = [_named(heading, number + 1) for heading, number in zip(headings, columns, strict=True)]
        if counting and has_numbers[[row for row in kept if row not in counting]].any():
            names = ", ".join(named[row].name for row in counting[:10])
            findings.append(Finding("assumed", f"Columns that only count rows or time were left out: {names}."))
            kept = [row for row in kept if row not in counting]
        reading = Reading(time_s, Picked([(spool, row) for row in kept]), (), start_time, tuple(findings))
        named, glance = [named[row] for row in kept], spool.glance[kept]
        if terminal_rows:
            named, reading, glance = widened(reading, named, [labels[row] for row in terminal_rows])
        elif clock.columns:
            reading = _without_padding(reading)
        return understood(named, _without_bursts(reading, named, glance), glance)


def _named(heading: Heading, number: int) -> Heading:
    if is_bookkeeping(heading.name):
        return replace(heading, is_status=True)
    return heading if heading.name else replace(heading, name=f"column {number}")


def _says_nothing(heading: Heading) -> bool:
    channel = describe(heading.name, heading.unit, heading.code)
    is_plain = channel.quantity == Quantity.OTHER and channel.unit in ("", "s", "ms", "us", "ns")
    return is_plain and not is_bookkeeping(heading.name)


def _without_padding(reading: Reading) -> Reading:
    """A program that made its array too long leaves rows of zeros, time and all, at the end."""
    time_s = reading.time_s
    if time_s[-1] != 0 or not (time_s > 0).any():
        return reading
    samples = int(np.flatnonzero(time_s)[-1]) + 1
    if np.nan_to_num(reading.values[[0]][0, samples:]).any():
        return reading
    finding = Finding("assumed", f"The last {len(time_s) - samples:,} rows hold only zeros, and were left out.")
    values = Changed(reading.values, {}, samples)
    return replace(reading, time_s=time_s[:samples], values=values, findings=(*reading.findings, finding))


def _without_bursts(reading: Reading, headings: Sequence[Heading], glance: np.ndarray) -> Reading:
    """Frames that were stamped as they arrived, and then put on a grid, hold no true waveform."""
    lost = {}
    for row in np.flatnonzero(np.isnan(glance).mean(axis=1) > _SPARSE).tolist():
        if bunches := bunching(reading.time_s[np.isfinite(reading.values[[row]][0])]):
            lost[row] = f"values come {bunches}, with empty rows between, as when frames are stamped as they arrive"
    if lost and len(lost) >= np.isfinite(glance).any(axis=1).sum() - sum(one.is_status for one in headings):
        raise InputError(f"its {lost.popitem()[1]}; export the frames without aligning them, and give their rate")
    if not lost:
        return reading
    findings = [Finding("unreadable", f"{headings[row].name} was left out: its {why}.") for row, why in lost.items()]
    values = Changed(reading.values, {row: Change([row], lambda own: own * np.nan) for row in lost})
    return replace(reading, values=values, findings=(*reading.findings, *findings))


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


def _are_written(frame: pl.DataFrame) -> np.ndarray:
    written = pl.all().cast(pl.String).str.strip_chars() != ""
    return frame.select(pl.any_horizontal(written).fill_null(False)).to_series().to_numpy()
