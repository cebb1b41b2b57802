"""Data frames, converted many at a time."""

from collections.abc import Sequence
from enum import IntFlag
from typing import NamedTuple

import numpy as np

from engine.errors import InputError
from engine.formats.c37118.configuration import Configuration, Format, Station
from engine.formats.c37118.frames import CHECK_BYTES, HEADER, LARGEST_BODY, Kind, framed

# An integer that stands for no reading.
_ABSENT = -(2**15)
_RADIANS_A_COUNT, _HZ_A_COUNT, _HZ_PER_S_A_COUNT = 1e-4, 1e-3, 1e-2
# A floating-point frequency should be the whole of it, but some devices send the deviation, as integers do.
_LARGEST_DEVIATION_HZ = 10
# A stamp this near a reporting time, in frames, was only rounded to the time base.
_ROUNDING = 0.05


class Stat(IntFlag):
    """The bits of a PMU's STAT word that bear on its data."""

    DO_NOT_USE = 1 << 15
    PMU_ERROR = 1 << 14
    CLOCK_UNLOCKED = 1 << 13
    CONFIGURATION_CHANGING = 1 << 10


class _Field(NamedTuple):
    # As `struct` names it: f, h or H.
    code: str
    scale: float = 1.0
    offset: float = 0.0


def _fields(station: Station) -> list[_Field]:
    fields = [_Field("H")]
    for phasor in station.phasors:
        if station.format & Format.FLOAT_PHASORS:
            fields += [_Field("f", phasor.scale), _Field("f", 1.0 if station.format & Format.POLAR else phasor.scale)]
        elif station.format & Format.POLAR:
            fields += [_Field("H", phasor.scale), _Field("h", _RADIANS_A_COUNT)]
        else:
            fields += [_Field("h", phasor.scale)] * 2
    if station.format & Format.FLOAT_FREQUENCY:
        fields += [_Field("f")] * 2
    else:
        fields += [_Field("h", _HZ_A_COUNT, station.nominal_hz), _Field("h", _HZ_PER_S_A_COUNT)]
    code = "f" if station.format & Format.FLOAT_ANALOGS else "h"
    fields += [_Field(code, analog.scale, analog.offset) for analog in station.analogs]
    return fields + [_Field("H")] * station.digital_words


class Layout:
    """Where a configuration's values lie in its data frames.

    Values are rows by frames, in the frames' own order. For each PMU that is STAT, each phasor's magnitude (V or A)
    and angle (degrees), the frequency (Hz), its rate of change (Hz/s), the analog values and the digital words.
    """

    def __init__(self, configuration: Configuration) -> None:
        self.configuration = configuration
        stations = configuration.stations
        by_station = [_fields(station) for station in stations]
        counts = [len(fields) for fields in by_station]
        codes, scales, offsets = (
            np.array(column) for column in zip(*(f for own in by_station for f in own), strict=True)
        )
        self._scales, self._offsets = scales[:, None].astype(float), offsets[:, None].astype(float)
        self._floats, self._signed = np.flatnonzero(codes == "f"), np.flatnonzero(codes == "h")
        # Every field starts on a 16-bit word.
        widths = 1 + (codes == "f")
        self._words = HEADER.size // 2 + np.cumsum(widths) - widths
        self.frame_bytes = HEADER.size + 2 * int(widths.sum()) + CHECK_BYTES
        self.stat_rows = np.cumsum(counts) - counts
        self._stat_row_of = np.repeat(self.stat_rows, counts)
        phasors = [
            (first + 1 + 2 * number, bool(station.format & Format.POLAR), phasor.adjustment_rad)
            for first, station in zip(self.stat_rows, stations, strict=True)
            for number, phasor in enumerate(station.phasors)
        ]
        self._magnitudes = np.array([row for row, _, _ in phasors], int)
        self._rectangular = np.array([row for row, polar, _ in phasors if not polar], int)
        self._adjustments_rad = np.array([adjustment for _, _, adjustment in phasors])[:, None]
        self._frequencies = self.stat_rows + [1 + 2 * len(station.phasors) for station in stations]
        self._nominal_hz = np.array([[station.nominal_hz] for station in stations])

    def decode(self, frames: Sequence[bytes]) -> tuple[np.ndarray, np.ndarray]:
        """Times in seconds since 1970, and values, with NaN for those that are absent or marked as not to be used."""
        words = np.frombuffer(b"".join(frames), ">u2").reshape(len(frames), -1).T.astype(np.uint32, order="C")
        values = words[self._words].astype(float)
        signed = words[self._words[self._signed]].astype(np.int16)
        values[self._signed] = np.where(signed == _ABSENT, np.nan, signed)
        at = self._words[self._floats]
        with np.errstate(all="ignore"):
            values[self._floats] = (words[at] << 16 | words[at + 1]).view(np.float32)
            values = values * self._scales + self._offsets
        values[np.isinf(values)] = np.nan
        self._to_polar(values)
        self._add_nominal(values)
        unusable = values[self._stat_row_of] >= Stat.DO_NOT_USE.value
        unusable[self.stat_rows] = False
        values[unusable] = np.nan
        return self._times_s(words), values

    def _to_polar(self, values: np.ndarray) -> None:
        real, imaginary = values[self._rectangular], values[self._rectangular + 1]
        values[self._rectangular], values[self._rectangular + 1] = (
            np.hypot(real, imaginary),
            np.arctan2(imaginary, real),
        )
        angles_deg = np.degrees(values[self._magnitudes + 1] - self._adjustments_rad)
        values[self._magnitudes + 1] = angles_deg
        # An absent integer phasor in polar form is marked in its angle alone.
        values[self._magnitudes] = np.where(np.isnan(angles_deg), np.nan, values[self._magnitudes])

    def _add_nominal(self, values: np.ndarray) -> None:
        sent = values[self._frequencies]
        small = np.abs(sent) < _LARGEST_DEVIATION_HZ
        is_deviation = (small & (sent != 0)).any(axis=1) & (small | np.isnan(sent)).all(axis=1)
        values[self._frequencies] = sent + self._nominal_hz * is_deviation[:, None]

    def _times_s(self, words: np.ndarray) -> np.ndarray:
        rate_hz = max(self.configuration.rate_hz, 1)
        frames = ((words[5] & 0xFF) << 16 | words[6]) / self.configuration.time_base * rate_hz
        whole = np.rint(frames)
        return (words[3] << 16 | words[4]) + np.where(np.abs(frames - whole) < _ROUNDING, whole, frames) / rate_hz

    def encode(self, time_s: np.ndarray, values: np.ndarray) -> list[bytes]:
        """The reverse of `decode`."""
        if self.frame_bytes > HEADER.size + LARGEST_BODY + CHECK_BYTES:
            raise InputError(f"{len(values):,} values do not fit in one data frame")
        values = values.astype(float)
        values[self._magnitudes + 1] = np.radians((values[self._magnitudes + 1] + 180) % 360 - 180)
        values[self._magnitudes + 1] += self._adjustments_rad
        phasors = values[self._rectangular] * np.exp(1j * values[self._rectangular + 1])
        values[self._rectangular], values[self._rectangular + 1] = phasors.real, phasors.imag
        values = (values - self._offsets) / self._scales
        words = np.zeros((self.frame_bytes // 2, len(time_s)), np.uint16)
        words[self._words] = np.nan_to_num(np.rint(values), nan=_ABSENT).clip(_ABSENT, 2**16 - 1).astype(int)
        bits, at = values[self._floats].astype(np.float32).view(np.uint32), self._words[self._floats]
        words[at], words[at + 1] = bits >> 16, bits & 0xFFFF
        bodies = words[HEADER.size // 2 : -1].T.astype(">u2", order="C")
        stream, time_base = self.configuration.stream, self.configuration.time_base
        seconds = np.floor(time_s + 0.5 / time_base)
        return [
            framed(Kind.DATA, stream, body.tobytes(), int(second), max(round((moment - second) * time_base), 0))
            for body, moment, second in zip(bodies, time_s, seconds, strict=True)
        ]
