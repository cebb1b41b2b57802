"""A COMTRADE configuration (IEEE C37.111), as recorders really write it. A refusal names the line."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone

from engine.errors import InputError
from engine.formats import limits
from engine.text import decode

FILE_TYPES = ("ASCII", "BINARY", "BINARY32", "FLOAT32")
_MOMENT = re.compile(
    r"\s*(\d{1,4})[-/.](\d{1,2})[-/.](\d{1,4})\s*,\s*(\d{1,2}):(\d{1,2}):(?:(\d{1,2})(?:[.,:](\d*))?|(\d{1,2})(\d{6}))\s*"
)
_SECTION = re.compile(rb"--- *file type: *([A-Z]+)[^\r\n]*?(?:: *(\d+))? *---[ \t]*(?:\r\n?|\n)", re.IGNORECASE)


@dataclass(frozen=True)
class Analog:
    name: str
    phase: str
    circuit: str
    unit: str
    gain: float
    offset: float
    # How long after the row's time this channel was sampled.
    skew_s: float
    largest_count: float
    # What turns its values into primary ones; None where they are secondary and the ratio is left out.
    ratio: float | None


@dataclass
class Config:
    station: str = ""
    is_1991: bool = False
    analogs: list[Analog] = field(default_factory=list)
    statuses: list[str] = field(default_factory=list)
    # Each rate in Hz, with the number of its last sample. A rate of zero leaves the time to the timestamps.
    rates: list[tuple[float, int]] = field(default_factory=list)
    start_time: datetime | None = None
    # The line of a start time that cannot be read.
    bad_start: str = ""
    file_type: str = ""
    timestamp_s: float = 1e-6

    @property
    def duration_s(self) -> float:
        """Zero where only the timestamps tell."""
        ends = [0, *(last for _, last in self.rates)]
        return sum((last - first) / hz for (hz, last), first in zip(self.rates, ends, strict=False) if hz > 0)


class _Lines:
    def __init__(self, content: bytes) -> None:
        self._lines = decode(content.rstrip(b"\x1a")).strip("\0\r\n").splitlines()
        self._taken = 0

    def next_or_nothing(self) -> str:
        self._taken += 1
        return "".join(self._lines[self._taken - 1 : self._taken])

    @contextmanager
    def holding(self, what: str) -> Iterator[list[str]]:
        """The next line's fields."""
        line = self.next_or_nothing()
        if self._taken > len(self._lines):
            raise InputError(f"the COMTRADE configuration is cut short: line {self._taken} should hold {what}")
        try:
            yield [text.strip() for text in line.split(",")]
        except InputError:
            raise
        except (ValueError, IndexError):
            raise InputError(f"line {self._taken} of the configuration should hold {what}, not {line[:80]!r}") from None


def _number(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(text)
    return number


def _analog(fields: list[str]) -> Analog:
    """Counted from the end, since a name may hold commas."""
    sides = [n for n in range(12, len(fields)) if fields[n].upper() in ("P", "S")]
    is_short = len(fields) < 13 or (not sides and re.fullmatch(r".*[^\d.eE+-].*", fields[-6]))
    fields = [*fields, "1", "1", "P"][: 13 if len(fields) < 13 else None] if is_short else fields
    fields = fields[: sides[-1] + 1] if sides else fields + [""] * (13 - len(fields))
    phase, circuit, unit, gain, *numbers, side = fields[-11:]
    offset, skew_us, primary, secondary = (_number(text or "0") for text in (*numbers[:2], *numbers[4:]))
    ratio = 1.0 if side.upper() != "S" else primary / secondary if primary > 0 < secondary else None
    name = ", ".join(fields[1:-11])
    return Analog(name, phase, circuit, unit, _number(gain), offset, skew_us * 1e-6, float(numbers[3] or 0), ratio)


def _moment(line: str, month_first: bool) -> datetime | None:
    if not (match := _MOMENT.fullmatch(line)):
        return None
    one, other, year, hour, minute = map(int, match.groups()[:5])
    dates = [(year, one, other), (year, other, one)][:: 1 if month_first else -1]
    # Some leave the point out of the seconds.
    since = timedelta(hours=hour, minutes=minute, seconds=float(f"{match[6] or match[8]}.{match[7] or match[9] or 0}"))
    for year, month, day in [(one, other, year)] if len(match[1]) == 4 else dates:  # noqa: B020
        with suppress(ValueError, OverflowError):
            return datetime(year + (0 if year > 99 else 1900 if year >= 70 else 2000), month, day) + since
    return None


def read_config(content: bytes, date_order: str | None = None) -> Config:
    lines, config = _Lines(content), Config()
    with lines.holding("the station and the recorder") as fields:
        has_year = len(fields) > 2 and bool(re.fullmatch(r"\d{4}|", fields[-1]))
        config.station = ", ".join(fields[: -2 if has_year else -1])
        config.is_1991 = not has_year or fields[-1] in ("", "1991")
    with lines.holding("the numbers of channels, as in 8,6A,2D") as fields:
        analogs, statuses = (int(text.rstrip("ADad")) for text in [*fields, "0"][1:3])
        limits.check(analogs + statuses, limits.MAX_CHANNELS, "channels")
    for _ in range(analogs):
        with lines.holding("an analog channel") as fields:
            config.analogs.append(_analog(fields))
    for _ in range(statuses):
        with lines.holding("a status channel") as fields:
            config.statuses.append(", ".join(fields[1:-3]) or fields[1])
    lines.next_or_nothing()
    with lines.holding("the number of sample rates") as (count,):
        rates = int(count)
    for _ in range(max(rates, 1)):
        with lines.holding("a sample rate and its last sample") as (rate_hz, last, *_):
            config.rates.append((_number(rate_hz) if rates else 0.0, int(last)))
    start = lines.next_or_nothing()
    config.start_time = _moment(start, date_order == "month-first" if date_order else config.is_1991)
    config.bad_start = "" if config.start_time or not re.search("[1-9]", start) else start
    lines.next_or_nothing()
    with lines.holding(" or ".join(FILE_TYPES)) as fields:
        config.file_type = FILE_TYPES[FILE_TYPES.index(fields[0].upper())]
    factor = re.match(r"\s*(\d*\.?\d+(?:[eE][-+]?\d+)?)", lines.next_or_nothing())
    config.timestamp_s = (factor and float(factor[1]) or 1) * (1e-9 if re.search(r"\.\d{7}", start) else 1e-6)
    if config.start_time and (zone := re.match(r"\s*([+-]?)(1?\d)(?:h([0-5]\d))?\s*,", lines.next_or_nothing())):
        offset = timedelta(hours=int(zone[2]), minutes=int(zone[3] or 0)) * (-1 if zone[1] == "-" else 1)
        config.start_time = config.start_time.replace(tzinfo=timezone(offset))
    return config


def sections(content: bytes) -> dict[bytes, bytes]:
    """A .cff file's parts. The data comes last, and may hold any bytes."""
    parts = {}
    mark = _SECTION.search(content)
    while mark:
        following = None if mark[1].upper() == b"DAT" else _SECTION.search(content, mark.end())
        parts[mark[1].upper()] = content[mark.end() : following.start() if following else None]
        mark = following
    if not {b"CFG", b"DAT"} <= set(parts):
        raise InputError("it is cut short or no COMTRADE file: it lacks a CFG or a DAT section")
    return parts
