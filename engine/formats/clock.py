"""Finds a table's time, in one column or several, and collects it."""

import re
from collections.abc import Sequence
from datetime import datetime

import numpy as np
import polars as pl

from engine.errors import InputError
from engine.formats import cells, timestamps
from engine.formats.clock_parts import fraction_of_second, time_in_parts
from engine.formats.headers import Heading
from engine.formats.options import Ambiguous, ReadOptions

_LARGEST = 1e20
_JUDGED_ROWS = 5_000


class Clock:
    """Collects the time of each row, frame by frame."""

    def __init__(self, headings: Sequence[Heading], first: pl.DataFrame, options: ReadOptions) -> None:
        self._options = options
        names = [heading.name.strip() or f"column {number}" for number, heading in enumerate(headings, 1)]
        parts = None if options.time_column else time_in_parts(names, first)
        # A column that holds the whole time is better than its parts.
        if parts and any(cells.is_time_name(name) and n not in parts.columns for n, name in enumerate(names)):
            parts = None
        self.columns = parts.columns if parts else _time_columns(names, headings, first, options)
        twins = _twins(self.columns[0], names, first) if self.columns else []
        self._heading = headings[self.columns[0]] if self.columns else Heading()
        texts = [_as_text(column, first) for column in self.columns or [0]]
        self._text = parts.text if parts else pl.concat_str(texts, separator=" ")
        self._example, self._fraction_s = None, None
        if self.columns and (parts or not first.dtypes[self.columns[-1]].is_numeric()):
            self._example = _first_moment(first.head(_JUDGED_ROWS).select(self._text).to_series())
        if self.columns and (fraction := self._fraction(names, first, [*self.columns, *twins])):
            twins.append(fraction[0])
            self._fraction_s = fraction[1]
        self.columns = [*self.columns, *twins]
        # For each way of reading the dates, the frames' times.
        self._times: dict[str, list[np.ndarray]] = {}

    def _fraction(self, names: Sequence[str], first: pl.DataFrame, taken: list[int]) -> tuple[int, pl.Expr] | None:
        # A glance at the first rows spares most files the reading of more.
        for rows in (first.head(3), first.head(_JUDGED_ROWS)):
            times = max(self._read(rows).values(), key=lambda times: np.isfinite(times).sum())
            seconds = times / 1e6 if self._example else times
            if np.nan_to_num(seconds % 1).any():
                return None
        return fraction_of_second(names, rows, seconds, taken)

    def add(self, frame: pl.DataFrame) -> np.ndarray:
        """Notes the rows' times, and tells which rows have one."""
        if not self.columns:
            timed = frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series().to_numpy()
            read = {"": np.zeros(len(frame))}
        else:
            read = self._read(frame)
            timed = np.any([np.abs(times) < _LARGEST for times in read.values()], axis=0)
        for order, times in read.items():
            self._times.setdefault(order, []).append(times[timed])
        return timed

    def _read(self, frame: pl.DataFrame) -> dict[str, np.ndarray]:
        if self._example:
            ways = timestamps.microseconds(self._text, self._example, self._options)
        else:
            ways = {"": pl.nth(self.columns[0])}
        if self._fraction_s is not None:
            ways = {order: way + self._fraction_s * (1e6 if self._example else 1) for order, way in ways.items()}
        return {order: frame.select(way.cast(pl.Float64)).to_series().to_numpy() for order, way in ways.items()}

    def finish(self) -> tuple[np.ndarray, datetime | None]:
        """Each row's time in seconds, and the clock time at zero."""
        ways = {order: np.concatenate(self._times.pop(order)) for order in list(self._times)}
        times = self._settled(ways)
        if not len(times):
            raise InputError("no row has a time that can be read")
        if self._example is None:
            return timestamps.counted(times, self._heading, self._options)
        return timestamps.spelled(times, self._example, self._options)

    def _settled(self, ways: dict[str, np.ndarray]) -> np.ndarray:
        possible = [times for times in ways.values() if np.isfinite(times).all()]
        if len(possible) == 1 or (possible and np.array_equal(possible[0], possible[1])):
            return possible[0]
        # Read the wrong way round, midnight jumps a month.
        if possible and np.ptp(possible[0]) != np.ptp(possible[1]):
            return min(possible, key=np.ptp)
        assert self._example
        raise Ambiguous(f"the date {self._example['date']} may have the day or the month first", "date_order", ways)


def _twins(column: int, names: Sequence[str], first: pl.DataFrame) -> list[int]:
    """Some tools write a time beside each channel."""
    twins = [other for other, name in enumerate(names) if name == names[column]]
    if not all(first.to_series(other).equals(first.to_series(column)) for other in twins):
        raise InputError(f"its columns called {names[column]} hold different times; export the channels on one axis")
    return twins


def _as_text(column: int, first: pl.DataFrame) -> pl.Expr:
    """A date beside a time of day may be a number: 20240131, or a spreadsheet's count of days."""
    value = pl.nth(column)
    if first.dtypes[column].is_numeric():
        digits = value.cast(pl.Int64, strict=False)
        days = (digits - timestamps.SHEET_DAYS).clip(0, 100_000).cast(pl.Date)
        value = pl.when(digits > 10**7).then(digits.cast(pl.String)).otherwise(days.cast(pl.String))
    return value.cast(pl.String).str.strip_chars()


def _first_moment(column: pl.Series) -> re.Match[str] | None:
    texts = column.drop_nulls().head(20).cast(pl.String).str.strip_chars()
    # Some tools leave out a zero fraction, or the whole time of day at midnight.
    return (
        cells.MOMENT.fullmatch(fullest)
        if (fullest := max(filter(cells.is_moment, texts), key=len, default=""))
        else None
    )


def _time_columns(
    names: Sequence[str], headings: Sequence[Heading], first: pl.DataFrame, options: ReadOptions
) -> list[int]:
    moments = {
        number: example
        for number, dtype in enumerate(first.dtypes)
        if not dtype.is_numeric() and (example := _first_moment(first.to_series(number)))
    }
    numeric = [number for number, dtype in enumerate(first.dtypes) if dtype.is_numeric()]
    named = [n for n in range(len(names)) if cells.is_time_name(names[n]) or headings[n].code.upper() == "T"]
    if options.time_column:
        named = [n for n in (*moments, *numeric) if names[n].lower() == options.time_column.strip().lower()]
        if not named:
            raise Ambiguous(f"it has no column of times called {options.time_column!r}", "time_column", names)
        if named[0] in numeric:
            return named[:1]
    dates = [number for number, example in moments.items() if not example["clock"]]
    clocks = sorted((number for number, example in moments.items() if example["clock"]), key=lambda n: n not in named)
    # A column of dates alone, beside seconds, is only a label.
    counted = sorted(set(named) & set(numeric), key=lambda n: (-first.to_series(n).n_unique(), n))
    if clocks and not (counted and first.to_series(counted[0]).n_unique() > first.to_series(clocks[0]).n_unique()):
        dates += [number for number in counted if names[number].lower() in ("date", "datum")]
        return clocks[:1] if moments[clocks[0]]["date"] else [*dates[:1], clocks[0]]
    if counted or dates:
        return (counted or dates)[:1]
    if named and not options.rate_hz:
        spelling = first.to_series(named[0]).drop_nulls().first()
        raise Ambiguous(f"the time {spelling!r} is spelled in a way that OscWeb does not read", "rate_hz")
    if options.rate_hz and any(heading.name for heading in headings):
        return []
    rising = [number for number in numeric[:3] if len(numeric) > 1 and _rises_steadily(first.to_series(number))]
    # Whole numbers may as well count the rows.
    timelike = [number for number in rising if (first.to_series(number) % 1 != 0).any()]
    if timelike[:1] == [0] and not headings[0].name:
        return [0]
    if options.rate_hz:
        return []
    if timelike:
        raise Ambiguous("no column is named as the time", "time_column", [names[number] for number in rising])
    raise Ambiguous("it has no time column", "rate_hz")


def _rises_steadily(column: pl.Series) -> bool:
    steps = np.diff(column.drop_nulls().cast(pl.Float64).to_numpy())
    return len(steps) > 0 and bool((steps >= 0).all() and np.quantile(steps, 0.75) < 2.5 * np.median(steps))
