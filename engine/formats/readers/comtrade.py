"""COMTRADE 1991, 1999 and 2013, as a .cfg with its .dat or as one .cff.

The `comtrade` package reads the configuration. The samples are read here, because it pads a short file with zeros.
"""

from __future__ import annotations

import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta, timezone
from pathlib import PurePosixPath
from typing import IO, TYPE_CHECKING

import numpy as np

from engine.errors import InputError
from engine.formats import limits
from engine.formats.delimited import BLOCK_BYTES, Body, text_blocks
from engine.formats.naming import describe, phase_of
from engine.formats.options import ReadOptions, blaming
from engine.formats.reading import Reader, Reading
from engine.formats.rows import Spool
from engine.formats.sources import Source
from engine.recording import Channel, Finding, Quantity
from engine.text import decode

if TYPE_CHECKING:
    from comtrade import AnalogChannel, Cfg

# Each binary type, and the value that stands for no reading.
_BINARY = {"BINARY": ("<i2", -(2**15)), "BINARY32": ("<i4", -(2**31)), "FLOAT32": ("<f4", np.finfo(np.float32).min)}
_SECTION = re.compile(rb"--- *file type: *([A-Z]+)[^\r\n]*?(?:: *(\d+))? *---[ \t]*(?:\r\n?|\n)", re.IGNORECASE)


def claim(name: str, together: frozenset[str]) -> str | None:
    suffix = PurePosixPath(name).suffix
    stem = name.removesuffix(suffix)
    if suffix.lower() == ".cff":
        return name
    is_partner = suffix.lower() in (".dat", ".hdr", ".inf") and f"{stem.lower()}.cfg" in together
    return stem if is_partner or suffix.lower() == ".cfg" else None


def _configuration(content: bytes) -> tuple[Cfg, timezone | None]:
    # It imports pandas where that is installed, which other formats need not wait for.
    from comtrade import Cfg

    text = decode(content)
    lines = text.lstrip("\ufeff").replace("\x1a", "").strip("\r\n").splitlines()
    config = Cfg(ignore_warnings=True)
    try:
        counts = [int(count) for count in re.findall(r"\d+", lines[1])]
        limits.check(max(counts), limits.MAX_CHANNELS, "channels")
        # Recorders leave numbers out, and write years such as 2000 for the 1999 revision.
        lines[2 : 2 + counts[1]] = [_without_gaps(line) for line in lines[2 : 2 + counts[1]]]
        lines[0] = re.sub(r",\s*(199[2-8]|2000)\s*$", ",1999", re.sub(r"^([^,]*,[^,]*),\s*$", r"\1", lines[0]))
        kind = next(n for n in range(2 + counts[0], len(lines)) if lines[n].strip().upper() in ("ASCII", *_BINARY))
        config.read("\n".join(lines[: kind + 2]))
    except InputError:
        raise
    except (ValueError, IndexError, StopIteration, TypeError):
        raise InputError("the COMTRADE configuration is cut short or not valid") from None
    zone = re.match(r"\s*([+-]?)(1?\d)(?:h([0-5]\d))?\s*,", "".join(lines[kind + 2 : kind + 3]))
    if not zone:
        return config, None
    return config, timezone(timedelta(hours=int(zone[2]), minutes=int(zone[3] or 0)) * (-1 if zone[1] == "-" else 1))


def _without_gaps(line: str) -> str:
    fields = line.split(",")
    return ",".join(fields[:6] + [field.strip() or "0" for field in fields[6:]])


def _blocks(file: IO[bytes], config: Cfg, findings: list[Finding]) -> Iterator[np.ndarray]:
    """Columns by rows: the sample's number, its timestamp, the analog counts and the status bits."""
    analog, status = config.analog_count, config.status_count
    if config.ft.upper() == "ASCII":
        no_reading = 999_999 if config.rev_year == "1991" else 99_999
        reserved = np.array([[channel.cmax <= no_reading] for channel in config.analog_channels], bool).reshape(-1, 1)
        for frame in Body(",", [True] * (2 + analog + status), False, findings).frames(text_blocks(file)):
            block = frame.filter(frame.to_series(0).is_not_null()).to_numpy(order="fortran", writable=True).T
            counts = block[2 : 2 + analog]
            counts[(counts == no_reading) & reserved] = np.nan
            yield block
        return
    kind, absent = _BINARY[config.ft.upper()]
    record = np.dtype([("times", "<u4", (2,)), ("analog", kind, (analog,)), ("status", "u1", (-(-status // 16) * 2,))])
    while content := file.read(record.itemsize * (BLOCK_BYTES // 8 // (2 + analog + status))):
        records = np.frombuffer(content, record, len(content) // record.itemsize)
        bits = np.unpackbits(records["status"], axis=1, count=status, bitorder="little")
        counts = np.where(records["analog"] == absent, np.nan, records["analog"].astype(float))
        times = np.where(records["times"] == 2**32 - 1, np.nan, records["times"])
        yield np.concatenate([times.T, counts.T, bits.T])


def _times_s(numbers: np.ndarray, stamps: np.ndarray, config: Cfg) -> np.ndarray:
    rates_hz, last_numbers = np.array(config.sample_rates, float).T
    if config.timestamp_critical or not (rates_hz > 0).all():
        if np.isnan(stamps).any():
            raise InputError("it has neither a sample rate nor a timestamp for every sample")
        return np.unwrap(stamps, period=2**32) * config.timemult * config.time_base
    if len(rates_hz) == 1:
        return (numbers - 1) / rates_hz[0]
    knots = np.r_[1, last_numbers[:-1], max(last_numbers[-1], numbers[-1])]
    return np.interp(numbers, knots, np.r_[0, np.cumsum(np.diff(knots) / rates_hz)])


def _channel(analog: AnalogChannel, station: str) -> Channel:
    channel = describe(analog.name, analog.uu)
    if analog.ph.upper() in ("A", "B", "C") and not phase_of(channel):
        channel = replace(channel, name=f"{analog.name} phase {analog.ph}")
    # What a name such as "Line 2 IA" has besides its quantity names the circuit.
    circuit = channel.bus if re.search(r"[^\W\d]{2}", channel.bus or "") else None
    return replace(channel, bus=station or None, branch=analog.ccbm or circuit, far_bus=None)


def _start_time(config: Cfg, zone: timezone | None) -> datetime | None:
    start = config.start_timestamp
    if start.year == 1:
        return None
    century = 0 if start.year > 99 else 1900 if start.year >= 70 else 2000
    return start.replace(year=start.year + century, tzinfo=zone)


def _reading(config: Cfg, zone: timezone | None, file: IO[bytes]) -> Reading:
    channels = [_channel(analog, config.station_name) for analog in config.analog_channels]
    channels += [Channel(status.name, Quantity.STATUS) for status in config.status_channels]
    declared = config.sample_rates[-1][1]
    limits.check_shape(len(channels), declared)
    gains, offsets = np.array([(analog.a, analog.b) for analog in config.analog_channels]).reshape(-1, 2).T
    findings: list[Finding] = []
    spool, times = Spool(len(channels)), [np.empty((2, 0))]
    for block in _blocks(file, config, findings):
        block[2 : 2 + len(gains)] = block[2 : 2 + len(gains)] * gains[:, None] + offsets[:, None]
        times.append(block[:2].copy())
        spool.append(block[2:])
    numbers, stamps = np.concatenate(times, axis=1)
    if len(numbers) > 1 and not 0 <= np.median(np.diff(numbers)) <= 1:
        raise InputError("its rows are not numbered in order, so it does not fit its configuration")
    # Rising numbers show which samples a recorder skipped. Any others say nothing.
    counted = len(numbers) and (np.diff(numbers) > 0).all() and numbers[-1] - numbers[0] < max(declared, len(numbers))
    numbers = numbers - numbers[0] + 1 if counted else np.arange(1.0, len(numbers) + 1)
    if not len(numbers):
        raise InputError("it is cut short, or its rows are not numbers with commas between them")
    if numbers[-1] < declared:
        raise InputError(f"it is cut short (truncated): it holds {len(numbers):,} of {declared:,} samples")
    if len(numbers) > declared > 0:
        message = f"The data file holds {len(numbers):,} samples where {declared:,} are declared; all were read."
        findings.append(Finding("assumed", message))
    if any(c.pors.upper() == "S" and c.primary != c.secondary for c in config.analog_channels):
        message = "Values are on the instrument transformers' secondary side, as recorded, so no power is derived."
        findings.append(Finding("secondary", message))
    single_hz = config.sample_rates[0][0] if config.nrates == 1 and not config.timestamp_critical else 0.0
    time_s = _times_s(numbers, stamps, config)
    return Reading(time_s, spool, tuple(channels), _start_time(config, zone), tuple(findings), max(single_hz, 0.0))


def _sections(content: bytes) -> dict[bytes, bytes]:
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


def read(sources: Sequence[Source], options: ReadOptions) -> Reading:
    files = {source.suffix: source for source in sources}
    if ".cff" in files:
        parts = _sections(files[".cff"].read())
        return _reading(*_configuration(parts[b"CFG"]), io.BytesIO(parts[b"DAT"]))
    with blaming(files[".cfg"].name):
        if ".dat" not in files:
            raise InputError("its samples are in a .dat file of the same name, which must come with it")
        config, zone = _configuration(files[".cfg"].read())
    with files[".dat"].open() as file:
        return _reading(config, zone, file)


READER = Reader("COMTRADE", claim, read, bid=3)
