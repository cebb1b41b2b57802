"""A table's time: seconds, epoch counts, or dates and times of day in one column or several."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from engine.errors import InputError
from engine.formats import cells
from engine.formats.headers import Heading
from engine.formats.naming import split_unit, tidy_unit
from engine.formats.options import Ambiguous, ReadOptions

SECONDS_IN = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "min": 60.0, "h": 3600.0, "days": 86400.0}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# Days from the zero of a spreadsheet's and of MATLAB's dates to 1970, and seconds from that of .NET's ticks.
_SHEET_DAYS, _MATLAB_DAYS, _TICKS_S = 25_569, 719_529, 62_135_596_800
_ZONE_HOURS = {"UTC": 0, "GMT": 0, "EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}


class Clock:
    """Collects the time of each row, frame by frame."""

    def __init__(self, headings: Sequence[Heading], first: pl.DataFrame, options: ReadOptions) -> None:
        self._options = options
        names = [heading.name.strip() or f"column {number}" for number, heading in enumerate(headings, 1)]
        self.columns = _time_columns(names, headings, first, options)
        self._fraction = _fraction_column(names) if self.columns else None
        self._heading = headings[self.columns[0]] if self.columns else Heading()
        self._text = pl.concat_str(
            [pl.nth(c).cast(pl.String).str.strip_chars() for c in self.columns or [0]], separator=" "
        )
        self._example = None
        if self.columns and not first.dtypes[self.columns[0]].is_numeric():
            self._example = _first_moment(first.select(self._text).to_series())
        if self._fraction:
            self.columns = [*self.columns, self._fraction[0]]
        # For each way of reading the dates, the frames' times.
        self._times: dict[str, list[np.ndarray]] = {}

    def add(self, frame: pl.DataFrame) -> np.ndarray:
        """Notes the rows' times, and tells which rows have one."""
        if not self.columns:
            timed = frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series().to_numpy()
            read = {"": np.zeros(len(frame))}
        else:
            read = self._read(frame)
            timed = np.any([np.isfinite(times) for times in read.values()], axis=0)
        for order, times in read.items():
            self._times.setdefault(order, []).append(times[timed])
        return timed

    def _read(self, frame: pl.DataFrame) -> dict[str, np.ndarray]:
        if self._example:
            ways = _microseconds(self._text, self._example, self._options)
        else:
            ways = {"": pl.nth(self.columns[0])}
        if self._fraction:
            part_s = pl.nth(self._fraction[0]) * self._fraction[1]
            ways = {order: way + part_s * (1e6 if self._example else 1) for order, way in ways.items()}
        return {order: frame.select(way.cast(pl.Float64)).to_series().to_numpy() for order, way in ways.items()}

    def finish(self) -> tuple[np.ndarray, datetime | None]:
        """Each row's time in seconds, and the clock time at zero."""
        ways = {order: np.concatenate(parts) for order, parts in self._times.items()}
        times = self._settled(ways)
        if not len(times):
            raise InputError("no row has a time that can be read")
        if self._example is None:
            return self._from_numbers(times)
        if not self._example["date"]:
            # Times of day start again at midnight, and minutes and seconds on the hour.
            turn_s = 86400 if self._example["clock"].count(":") == 2 or not self._example["fraction"] else 3600
            return np.unwrap(times - times[0], period=turn_s * 1e6) / 1e6, None
        zone = ZoneInfo(self._options.time_zone)
        if self._example["zone"] and re.search(r"\d", self._example["zone"]):
            zone = datetime.fromisoformat("2000-01-01T00:00" + self._example["zone"].strip()).tzinfo  # type: ignore[assignment]
        return (times - times.min()) / 1e6, (_EPOCH + timedelta(microseconds=int(times.min()))).astimezone(zone)

    def _settled(self, ways: dict[str, np.ndarray]) -> np.ndarray:
        possible = [times for times in ways.values() if np.isfinite(times).all()]
        if len(possible) == 1 or (possible and np.array_equal(*possible)):
            return possible[0]
        # Read the wrong way round, midnight jumps a month.
        if possible and np.ptp(possible[0]) != np.ptp(possible[1]):
            return min(possible, key=np.ptp)
        assert self._example
        raise Ambiguous(f"the date {self._example['date']} may have the day or the month first", "date_order", ways)

    def _from_numbers(self, times: np.ndarray) -> tuple[np.ndarray, datetime | None]:
        stated = tidy_unit(self._heading.unit) or split_unit(self._heading.name)[1]
        first, step = float(times.min()), float(np.median(np.abs(np.diff(times[:1000])))) if len(times) > 1 else 0.0
        unit = self._options.time_unit or (stated if stated in SECONDS_IN else None)
        if unit is None and 0 < step < 1e-3 and (30_000 < first < 60_000 or 720_000 < first < 750_000):
            raise Ambiguous(
                f"the time {first} may count seconds, or days as spreadsheets do", "time_unit", ("days", "s")
            )
        if unit is None and 6.2e17 < first < 6.6e17:
            return np.round((times - first) / 1e7, 5), _EPOCH + timedelta(seconds=round(first / 1e7 - _TICKS_S, 5))
        unit = unit or next((name for name in ("ms", "us", "ns") if 3e8 < first * SECONDS_IN[name] < 5e9), "s")
        scale = SECONDS_IN[unit]
        if unit == "days" and 10_000 < first < 1e6:
            days = first - (_MATLAB_DAYS if first > 700_000 else _SHEET_DAYS)
            return (times - first) * scale, (_EPOCH + timedelta(seconds=round(days * scale, 3))).replace(tzinfo=None)
        if 3e8 < first * scale < 5e9:
            start_time = _EPOCH + timedelta(microseconds=round(first * (scale * 1e6)))
            return np.round((times - first) * scale, 6), start_time.astimezone(ZoneInfo(self._options.time_zone))
        described = self._heading.description
        dated = re.fullmatch(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)?", described)
        return times * scale, datetime.fromisoformat(described) if dated else None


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
        return clocks[:1] if moments[clocks[0]]["date"] else [*dates[:1], clocks[0]]
    if counted or dates:
        return (counted or dates)[:1]
    if named:
        example = first.to_series(named[0]).drop_nulls().first()
        if not options.rate_hz:
            raise Ambiguous(f"the time {example!r} is spelled in a way that OscWeb does not read", "rate_hz")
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


def _fraction_column(names: Sequence[str]) -> tuple[int, float] | None:
    """A column of its own for the milliseconds or microseconds, and its unit in seconds."""
    return next(
        ((n, SECONDS_IN[unit]) for n, name in enumerate(names) if (unit := tidy_unit(name)) in ("ms", "us")), None
    )


def _date_formats(date: str, options: ReadOptions) -> dict[str, str]:
    parts = re.findall(r"\d+|[A-Za-z]+", date)
    if len(parts) == 1:
        return {"": "%Y%m%d"}
    year = "%Y" if len(parts[2]) == 4 else "%y"
    month = "%B" if any(part.isalpha() for part in parts) else "%m"
    orders = {"day-first": ("%d", month, year), "month-first": (month, "%d", year)}
    if len(parts[0]) == 4 and parts[0].isdigit():
        orders = {"": ("%Y", "%m", "%d")}
    elif month == "%B":
        orders = {"": orders["month-first" if parts[0].isalpha() else "day-first"]}
    elif order := options.date_order or ("day-first" if "." in date else None):
        orders = {"": orders[order]}
    template = re.sub(r"\d+|[A-Za-z]+", "{}", date)
    return {order: template.format(*fields) for order, fields in orders.items()}


def _microseconds(text: pl.Expr, example: re.Match[str], options: ReadOptions) -> dict[str, pl.Expr]:
    """Microseconds since 1970 for each way in which text like the example can be read."""
    clock, fraction, half, zone = (example[part] or "" for part in ("clock", "fraction", "half", "zone"))
    if fraction[:1] != ".":
        text = text.str.replace(r"(\d:\d\d:\d\d)[,:](\d)", "${1}.${2}")
    if not example["date"]:
        text = pl.lit("1970-01-01 00:" if clock.count(":") == 1 and fraction else "1970-01-01 ") + text
        clock += ":" * bool(fraction)
    hour = "%I" if half else "%H"
    form = {0: f"{hour}%M%S%.f" if clock else "", 1: f"{hour}:%M"}.get(clock.count(":"), f"{hour}:%M:%S%.f")
    form += re.sub(r"\w+", "%p", half)
    if zone.strip() in _ZONE_HOURS:
        text = text.str.replace_many(list(_ZONE_HOURS), [f"{hours:+03d}:00" for hours in _ZONE_HOURS.values()])
    elif re.fullmatch(r" ?[A-Z]{3,4}", zone):
        text, zone = text.str.replace(r" ?[A-Z]{3,4}$", ""), ""
    form += re.sub(r"\S+", "%#z", zone)
    ways = {}
    for order, date in (_date_formats(example["date"], options) if example["date"] else {"": "%Y-%m-%d "}).items():
        moment = text.str.to_datetime(date + (example["gap"] or "") + form, time_unit="us", strict=False, cache=False)
        if example["date"] and not zone:
            moment = moment.fill_null(text.str.to_datetime(date, time_unit="us", strict=False, cache=False))
        if example["date"] and not zone and options.time_zone != "UTC":
            # In the hour that autumn repeats, the second pass is the rows whose time has been seen already.
            again = pl.when(moment < moment.cum_max()).then(pl.lit("latest")).otherwise(pl.lit("earliest"))
            moment = moment.dt.replace_time_zone(options.time_zone, ambiguous=again, non_existent="null")
        ways[order] = moment.dt.epoch("us")
    return ways
