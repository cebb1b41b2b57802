"""Configuration frames 2 and 3, which say what a stream's data frames hold."""

import math
import struct
from dataclasses import dataclass
from enum import IntEnum, IntFlag
from typing import Any

from engine.errors import InputError
from engine.formats import limits
from engine.formats.c37118.frames import LARGEST_BODY, Kind, framed

LAST_FRAGMENT = 0xFFFF
_NAME_BYTES, _LONG_NAME_BYTES, _BITS_A_WORD = 16, 255, 16
# Of volts or amperes, in frame 2's scale of an integer phasor.
_SCALE_UNIT = 1e-5
_IS_CURRENT = 0b1000


class Format(IntFlag):
    POLAR = 1
    FLOAT_PHASORS = 2
    FLOAT_ANALOGS = 4
    FLOAT_FREQUENCY = 8


ALL_FLOATS = Format.POLAR | Format.FLOAT_PHASORS | Format.FLOAT_ANALOGS | Format.FLOAT_FREQUENCY


class Component(IntEnum):
    ZERO = 0
    POSITIVE = 1
    NEGATIVE = 2
    A = 4
    B = 5
    C = 6


@dataclass(frozen=True)
class Phasor:
    name: str
    is_current: bool
    # From what is sent to volts or amperes.
    scale: float = 1.0
    # Only frame 3 gives these. The adjustment is taken off the angle that is sent.
    adjustment_rad: float = 0.0
    component: Component | None = None


@dataclass(frozen=True)
class Analog:
    name: str
    scale: float = 1.0
    offset: float = 0.0


@dataclass(frozen=True)
class Station:
    """One PMU of a stream."""

    name: str
    id: int
    format: Format
    phasors: tuple[Phasor, ...] = ()
    analogs: tuple[Analog, ...] = ()
    digital_words: int = 0
    nominal_hz: int = 60
    # How often its configuration has changed.
    revision: int = 0


@dataclass(frozen=True)
class Configuration:
    stream: int
    stations: tuple[Station, ...]
    rate_hz: float
    # The parts of a second that time stamps count.
    time_base: int = 1_000_000


class _Cursor:
    def __init__(self, body: bytes, long_names: bool) -> None:
        self.body, self.at, self.long_names = body, 0, long_names

    def take(self, layout: str) -> tuple[Any, ...]:
        fields = struct.unpack_from(f">{layout}", self.body, self.at)
        self.at += struct.calcsize(f">{layout}")
        return fields

    def name(self) -> str:
        (text,) = self.take(f"{self.take('B')[0] if self.long_names else _NAME_BYTES}s")
        return " ".join(text.partition(b"\0")[0].decode(errors="replace").split())


def _phasor(cursor: _Cursor, name: str, is_float: bool) -> Phasor:
    if not cursor.long_names:
        (unit,) = cursor.take("I")
        return Phasor(name, bool(unit >> 24 & 1), 1.0 if is_float else (unit & 0xFFFFFF) * _SCALE_UNIT)
    kind, scale, adjustment_rad = cursor.take("2xBxff")
    if not math.isfinite(scale + adjustment_rad):
        raise InputError(f"the scale of the phasor {name!r} is no number")
    component = next((known for known in Component if known == kind & 0b111), None)
    return Phasor(name, bool(kind & _IS_CURRENT), scale or 1.0, adjustment_rad, component)


def _analog(cursor: _Cursor, name: str) -> Analog:
    if not cursor.long_names:
        # Frame 2's scale has no agreed meaning, and devices often leave it at zero.
        cursor.take("I")
        return Analog(name)
    scale, offset = cursor.take("ff")
    return Analog(name, scale or 1.0, offset) if math.isfinite(scale + offset) else Analog(name)


def _station(cursor: _Cursor) -> Station:
    name = cursor.name()
    code, flags, phasor_count, analog_count, words = cursor.take("H16x4H" if cursor.long_names else "5H")
    names = [cursor.name() for _ in range(phasor_count + analog_count + _BITS_A_WORD * words)]
    phasors = tuple(_phasor(cursor, name, bool(flags & Format.FLOAT_PHASORS)) for name in names[:phasor_count])
    analogs = tuple(_analog(cursor, name) for name in names[phasor_count : phasor_count + analog_count])
    # The digital words' masks and, in frame 3, the place, class, window and delay.
    nominal, revision = cursor.take(f"{4 * words + 21 * cursor.long_names}x2H")
    return Station(name, code, Format(flags & 0xF), phasors, analogs, words, 50 if nominal & 1 else 60, revision)


def parse_configuration(kind: int, stream: int, body: bytes) -> Configuration:
    """`body` lies between a frame's header and its checksum; for frame 3 it is the fragments without their numbers."""
    cursor = _Cursor(body, kind == Kind.CONFIGURATION_3)
    try:
        time_base, count = cursor.take("IH")
        stations = tuple(_station(cursor) for _ in range(count))
        (rate,) = cursor.take("h")
    except struct.error:
        raise InputError("a configuration frame lists more than it holds") from None
    if not (stations and rate and time_base & 0xFFFFFF):
        raise InputError("a configuration frame has no PMU, no rate or no time base")
    channels = sum(3 + 2 * len(one.phasors) + len(one.analogs) + one.digital_words for one in stations)
    limits.check(channels, limits.MAX_CHANNELS, "channels")
    return Configuration(stream, stations, float(rate) if rate > 0 else -1 / rate, time_base & 0xFFFFFF)


def _name_bytes(name: str, long: bool) -> bytes:
    text = name.encode()[: _LONG_NAME_BYTES if long else _NAME_BYTES].decode(errors="ignore").encode()
    return bytes([len(text)]) + text if long else text.ljust(_NAME_BYTES)


def _station_bytes(station: Station, long: bool) -> bytes:
    counts = (station.format, len(station.phasors), len(station.analogs), station.digital_words)
    parts = [_name_bytes(station.name, long), struct.pack(">H16x4H" if long else ">5H", station.id, *counts)]
    names = [one.name for one in station.phasors] + [one.name for one in station.analogs]
    names += [""] * _BITS_A_WORD * station.digital_words
    parts += [_name_bytes(name, long) for name in names]
    for phasor in station.phasors:
        kind = _IS_CURRENT * phasor.is_current | (Component.POSITIVE if phasor.component is None else phasor.component)
        parts.append(
            struct.pack(">2xBxff", kind, phasor.scale, phasor.adjustment_rad)
            if long
            else struct.pack(">I", phasor.is_current << 24 | round(phasor.scale / _SCALE_UNIT))
        )
    parts += [struct.pack(">ff", one.scale, one.offset) if long else struct.pack(">I", 1) for one in station.analogs]
    parts.append(b"\0\0\xff\xff" * station.digital_words)
    if long:
        # Infinity stands for a place that is not known.
        parts.append(struct.pack(">3fc8x", math.inf, math.inf, math.inf, b"M"))
    return b"".join([*parts, struct.pack(">2H", station.nominal_hz == 50, station.revision)])


def configuration_frames(configuration: Configuration, kind: Kind, second: int = 0) -> list[bytes]:
    """Frame 3 comes in as many fragments as it needs. Frame 2 cannot, so there is none for too large a stream."""
    long, rate_hz = kind == Kind.CONFIGURATION_3, configuration.rate_hz
    body = struct.pack(">IH", configuration.time_base, len(configuration.stations))
    body += b"".join(_station_bytes(station, long) for station in configuration.stations)
    body += struct.pack(">h", round(rate_hz) if rate_hz >= 1 else -round(1 / rate_hz))
    if not long:
        return [framed(kind, configuration.stream, body, second)] if len(body) <= LARGEST_BODY else []
    pieces = [body[at : at + LARGEST_BODY - 2] for at in range(0, len(body), LARGEST_BODY - 2)]
    numbers = [*range(1, len(pieces)), LAST_FRAGMENT] if len(pieces) > 1 else [0]
    return [
        framed(kind, configuration.stream, number.to_bytes(2) + piece, second)
        for number, piece in zip(numbers, pieces, strict=True)
    ]
