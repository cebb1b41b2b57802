"""Times that a table spreads over several columns of numbers."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from engine.formats.timestamps import SECONDS_IN
from engine.formats.units import tidy_unit

_DATE_PARTS = ("year|yyyy|yr", "month|mon", "day|dd")
_CLOCK_PARTS = ("hours?|hr|hh", "min(ute)?s?|mm", "sec(ond)?s?|ss")
_FRACSEC = re.compile(r"(?i)frac(tion)?[ _]?(of[ _]?)?(sec(ond)?s?)?|fos")
# What a second is commonly cut into. C37.118 keeps the count in 24 bits, under the flags of its time's quality.
_FRACSEC_BITS = 2**24
_TIME_BASES = (1, 10**3, 10**6, _FRACSEC_BITS, 10**7, 10**9)
_SEARCHED_COLUMNS = 12


class Parts(NamedTuple):
    columns: list[int]
    # As "2024-01-31 14:05:00.000000", or the time of day alone.
    text: pl.Expr


def _named(numeric: dict[int, str], patterns: Sequence[str]) -> list[int]:
    """One of the columns for each pattern, or none at all."""
    found = []
    for fits in (re.compile(pattern, re.IGNORECASE).fullmatch for pattern in patterns):
        if (column := next((n for n, name in numeric.items() if fits(name)), None)) is None:
            return []
        found.append(column)
    return found


def _digits(value: pl.Expr, count: int = 2) -> pl.Expr:
    return value.cast(pl.Int64, strict=False).cast(pl.String).str.zfill(count)


def _spelled(date: Sequence[pl.Expr], hour: pl.Expr, minute: pl.Expr, second: pl.Expr) -> pl.Expr:
    micro = (second.cast(pl.Float64) * 1e6).round()
    clock = pl.format("{}:{}:{}.{}", _digits(hour), _digits(minute), _digits(micro // 1e6), _digits(micro % 1e6, 6))
    if not date:
        return clock
    year = pl.when(date[0] < 100).then(date[0] + 2000).otherwise(date[0])
    return pl.format("{}-{}-{} {}", _digits(year, 4), _digits(date[1]), _digits(date[2]), clock)


def time_in_parts(names: Sequence[str], first: pl.DataFrame) -> Parts | None:
    """From a column for each of year to second, or from a date and a time of day written as 031524 and 102030."""
    numeric = {n: names[n] for n, dtype in enumerate(first.dtypes) if dtype.is_numeric()}
    if clock := _named(numeric, _CLOCK_PARTS):
        date = _named(numeric, _DATE_PARTS)
        return Parts([*date, *clock], _spelled([pl.nth(n) for n in date], *map(pl.nth, clock)))
    if not (packed := _named(numeric, ("date", "time|hhmmss")) or _named(numeric, ("hhmmss",))):
        return None
    digits = first.to_series(packed[-1]).drop_nulls().to_numpy()
    is_fnet = bool(_named(numeric, ("conv[ _]?num",)))
    # Read as seconds, they would jump by 41 at each full minute.
    jumps = (np.diff(digits // 1) == 41).any() or digits.max(initial=0) > 86_400
    if not (is_fnet or jumps or len(packed) == 1) or (digits % 100 >= 60).any() or (digits // 100 % 100 >= 60).any():
        return None
    day, time = pl.nth(packed[0]), pl.nth(packed[-1])
    date_parts = [day % 100, day // 10**4, day // 100 % 100] if is_fnet else []
    if len(packed) == 2 and (first.to_series(packed[0]) > 10**7).all():
        date_parts = [day // 10**4, day // 100 % 100, day % 100]
    return Parts(packed, _spelled(date_parts, time // 10**4, time // 100 % 100, time % 100))


def fraction_of_second(
    names: Sequence[str], first: pl.DataFrame, seconds: np.ndarray, taken: Sequence[int]
) -> tuple[int, pl.Expr] | None:
    """Beside whole `seconds`, the column that counts within each of them, and what it adds in seconds."""
    timed = np.isfinite(seconds)
    free = [n for n, dtype in enumerate(first.dtypes) if dtype.is_numeric() and n not in taken]
    if (n := next((n for n in free if tidy_unit(names[n]) in ("ms", "us", "ns")), None)) is not None:
        return n, pl.nth(n) * SECONDS_IN[tidy_unit(names[n])]
    turns = np.diff(seconds[timed]) > 0
    # With a row for each second, only a column that is named so can add to it.
    free = [n for n in free if not turns.all() or _FRACSEC.fullmatch(names[n])]
    for n in sorted(free, key=lambda n: not _FRACSEC.fullmatch(names[n]))[:_SEARCHED_COLUMNS]:
        is_fracsec = bool(_FRACSEC.fullmatch(names[n]))
        count = pl.nth(n) % _FRACSEC_BITS if is_fracsec else pl.nth(n)
        counts = first.select(count.cast(pl.Float64)).to_series().to_numpy()[timed]
        steps = np.diff(counts)
        rises = steps[~turns & (steps > 0)]
        restarts = turns.sum() >= 2 and (steps[turns] < 0).mean() > 0.9 and (steps[~turns] >= 0).all()
        if restarts and len(rises) and np.quantile(rises, 0.75) < 1.5 * np.quantile(rises, 0.25):
            span = np.nanmax(counts) - np.nanmin(counts) + np.median(rises)
            base = next((base for base in _TIME_BASES if abs(span / base - 1) < 0.03), None)
            return n, count / base if base else (count - np.nanmin(counts)) / span
        if is_fracsec:
            return n, count / next((base for base in _TIME_BASES if not (counts >= base).any()), _FRACSEC_BITS)
    return None
