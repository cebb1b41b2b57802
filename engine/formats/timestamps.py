"""Turns times, counted or spelled out, into seconds from a start."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from engine.errors import InputError
from engine.formats.headers import Heading
from engine.formats.options import Ambiguous, ReadOptions
from engine.formats.units import split_unit, tidy_unit

SECONDS_IN = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "min": 60.0, "h": 3600.0, "days": 86400.0}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# Days from the zero of a spreadsheet's and of MATLAB's dates to 1970, and seconds from that of .NET's ticks.
SHEET_DAYS, _MATLAB_DAYS, _TICKS_S = 25_569, 719_529, 62_135_596_800
_ZONE_HOURS = {"UTC": 0, "GMT": 0, "EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
# Whole steps that PMUs make in milliseconds, and that nothing makes in seconds.
_PMU_STEPS_MS = (8, 16, 17, 20, 33, 34, 40)

# Each row's time in seconds, and the clock time at zero.
Times = tuple[np.ndarray, datetime | None]


def counted(times: np.ndarray, heading: Heading, options: ReadOptions) -> Times:
    """From seconds or another unit, counted from the record's start, from midnight or from an epoch."""
    stated = tidy_unit(heading.unit) or tidy_unit(split_unit(heading.name)[1])
    unit = options.time_unit or (stated if stated in SECONDS_IN else None)
    first = float(times.min())
    if unit is None and 6.2e17 < first < 6.6e17:
        return np.round((times - first) / 1e7, 5), _EPOCH + timedelta(seconds=round(first / 1e7 - _TICKS_S, 5))
    unit = unit or _evident_unit(times, options)
    scale = SECONDS_IN[unit]
    if unit == "days" and 10_000 < first < 1e6:
        days = first - (_MATLAB_DAYS if first > 700_000 else SHEET_DAYS)
        return (times - first) * scale, (_EPOCH + timedelta(seconds=round(days * scale, 3))).replace(tzinfo=None)
    if 3e8 < first * scale < 5e9:
        start_time = _EPOCH + timedelta(microseconds=round(first * (scale * 1e6)))
        return np.round((times - first) * scale, 6), start_time.astimezone(ZoneInfo(options.time_zone))
    time_s = times * scale
    turn_s = 60 if heading.name.lower().startswith("sec") and time_s.max() < 60 else 86400
    if first >= 0 and time_s.max() < turn_s and np.diff(time_s).min(initial=0) < -0.9 * turn_s:
        time_s = np.unwrap(time_s, period=turn_s)
    # The four-header CSV may give the start as its time column's description.
    with suppress(ValueError):
        return time_s, datetime.fromisoformat(heading.description)
    return time_s, None


def _evident_unit(times: np.ndarray, options: ReadOptions) -> str:
    first, steps = times.min(), np.abs(np.diff(times[:5000]))
    step = np.median(steps[steps > 0]) if steps.any() and not options.rate_hz else 0
    if epoch_unit := next((unit for unit in ("s", "ms", "us", "ns") if 3e8 < first * SECONDS_IN[unit] < 5e9), None):
        return epoch_unit
    if 0 < step < 1e-3 and (30_000 < first < 60_000 or 720_000 < first < 750_000):
        raise Ambiguous(f"the time {first} may count seconds, or days as spreadsheets do", "time_unit", ("days", "s"))
    if step in _PMU_STEPS_MS or step > 3600:
        raise Ambiguous(f"its time rises by {step:g} a row, in no stated unit", "time_unit", ("ms", "us", "ns", "s"))
    return "s"


def spelled(times_us: np.ndarray, example: re.Match[str], options: ReadOptions) -> Times:
    """From what `microseconds` gave."""
    if not example["date"]:
        # Times of day start again at midnight, and minutes and seconds on the hour.
        turn_s = 3600 if example["clock"].count(":") == 1 and example["fraction"] else 86400
        return np.unwrap(times_us - times_us[0], period=turn_s * 1e6) / 1e6, None
    named = (example["zone"] or "").strip().upper()
    zone: tzinfo = ZoneInfo(options.time_zone)
    if named[1:2].isdigit():
        zone = datetime.fromisoformat(f"2000-01-01T00:00{named}").tzinfo or zone
    elif named not in ("Z", *_ZONE_HOURS):
        times_us = _from_local(times_us, options.time_zone)
    return (times_us - times_us.min()) / 1e6, (_EPOCH + timedelta(microseconds=int(times_us.min()))).astimezone(zone)


def _from_local(times_us: np.ndarray, zone: str) -> np.ndarray:
    set_back = np.abs(np.diff(times_us, prepend=times_us[0]) / 1e6 + 3300) <= 300
    if set_back.sum() == 1 and zone == "UTC":
        raise Ambiguous("its clock goes back an hour, as when daylight saving ends", "time_zone")
    if zone == "UTC":
        return times_us
    local = pl.Series(times_us.astype(np.int64)).cast(pl.Datetime("us"))
    passes = pl.Series(["earliest", "latest"]).gather(np.minimum(set_back.cumsum(), 1))
    moments = local.dt.replace_time_zone(zone, ambiguous=passes, non_existent="null")
    if moments.has_nulls():
        raise InputError(f"there is no time {local.filter(moments.is_null())[0]} in {zone}")
    return moments.dt.epoch("us").to_numpy()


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


def microseconds(text: pl.Expr, example: re.Match[str], options: ReadOptions) -> dict[str, pl.Expr]:
    """Microseconds since 1970, on the file's own clock if it names no zone, for each way to read the example."""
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
        ways[order] = moment.dt.epoch("us")
    return ways
