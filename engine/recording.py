"""The one signal container."""

import hashlib
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from enum import StrEnum

import numpy as np

# Slower meters, such as SCADA's, fold the electromechanical band onto other frequencies.
SLOWEST_RATE_HZ = 2.0
_FINGERPRINT_STRETCHES, _FINGERPRINT_SAMPLES = 32, 64


def zoned(moment: datetime) -> datetime:
    """A clock time that names no zone is in UTC."""
    return moment.replace(tzinfo=moment.tzinfo or UTC)


def clock_time(zero: datetime, time_s: float) -> str:
    """In ISO 8601 and in the zone of `zero`, whose clocks may have changed since."""
    moment = zoned(zero).astimezone(UTC) + timedelta(seconds=time_s)
    return moment.astimezone(zoned(zero).tzinfo).isoformat(timespec="milliseconds")


PHASES = ("a", "b", "c", "ab", "bc", "ca", "neutral", "positive", "negative", "zero")


class Quantity(StrEnum):
    VOLTAGE = "voltage"
    VOLTAGE_ANGLE = "voltage_angle"
    CURRENT = "current"
    CURRENT_ANGLE = "current_angle"
    ACTIVE_POWER = "active_power"
    REACTIVE_POWER = "reactive_power"
    FREQUENCY = "frequency"
    ROCOF = "rocof"
    ROTOR_ANGLE = "rotor_angle"
    SPEED = "speed"
    # A point-on-wave signal: shown, while its derived magnitude and angle are analysed.
    WAVEFORM = "waveform"
    # Flags, counters and identifiers: shown, never analysed.
    STATUS = "status"
    OTHER = "other"


@dataclass(frozen=True)
class Channel:
    # Unique within its recording.
    name: str
    quantity: Quantity = Quantity.OTHER
    unit: str = ""
    # Where the meter stands: a bus number ("1431") or a substation ("Sub:2").
    bus: str | None = None
    # The line that is metered ("Ln:2", "1431-1401-1"). Current and power count as leaving `bus` into it.
    branch: str | None = None
    # The other end of `branch`, where the file says.
    far_bus: str | None = None
    # Computed from other channels, as P and Q are from phasors.
    derived: bool = False
    # The smallest swing that means anything, in `unit`, where the channel was made by a filter.
    resolution: float = 0.0
    # One of `PHASES`, where the file or the user says so apart from the name. `naming.phase_of` reads both.
    phase: str = ""
    # Of a voltage: "LL" between two lines, "LN" from phase to ground, or nothing where nobody says.
    between: str = ""
    # The file counts this current or power as entering `bus`, so its values were turned round.
    reversed: bool = False
    # Of an angle, which is kept in degrees: the unit that its file has it in.
    file_unit: str = field(default="", compare=False)


@dataclass(frozen=True)
class Finding:
    """Something wrong with the data, and what was done about it."""

    kind: str
    message: str
    channel: str | None = None
    start_s: float | None = None
    end_s: float | None = None


@dataclass(frozen=True)
class Recording:
    """Channels on one time axis.

    A reader returns the file's own rows, with NaN where a value is missing. After preparation the time axis is
    uniform, every value is finite, angles are unwrapped, and `filled` marks the samples that were not measured.
    """

    time_s: np.ndarray
    # Channels by samples; may be memory-mapped.
    values: np.ndarray
    rate_hz: float
    channels: tuple[Channel, ...]
    # The clock time at `time_s == 0`, where the file gives one.
    start_time: datetime | None = None
    filled: np.ndarray | None = None
    findings: tuple[Finding, ...] = ()
    base_mva: float = 100.0

    @property
    def duration_s(self) -> float:
        return float(self.time_s[-1] - self.time_s[0])

    @property
    def fingerprint(self) -> str:
        """The same for the same measurements, whatever their file, format, names, order or time axis.

        It reads only stretches of a long recording, so two that differ in a few values may share it.
        """
        samples = len(self.time_s)
        starts = np.linspace(0, samples, _FINGERPRINT_STRETCHES, endpoint=False, dtype=int)
        places = np.minimum(starts[:, None] + np.arange(_FINGERPRINT_SAMPLES), samples - 1).ravel()
        measured = (row for row, channel in zip(self.values, self.channels, strict=True) if not channel.derived)
        digests = sorted(hashlib.sha256(row[places].astype("<f4").data).digest() for row in measured)
        return hashlib.sha256(b"".join(digests)).hexdigest()

    def span(self, start_s: float | None = None, end_s: float | None = None) -> slice:
        """The samples from `start_s` to `end_s`, both included."""
        first = 0 if start_s is None else int(np.searchsorted(self.time_s, start_s))
        last = len(self.time_s) if end_s is None else int(np.searchsorted(self.time_s, end_s, side="right"))
        return slice(first, last)
