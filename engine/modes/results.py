"""What the mode meter says of a grid's modes."""

from typing import NamedTuple

from typing_extensions import TypedDict


class ShapeEntry(TypedDict):
    """One channel's part in a mode, against the channel that swings most."""

    channel: str
    bus: str | None
    magnitude: float
    phase_deg: float


class AmbientMode(TypedDict):
    """A mode that noise keeps alive. The low and high damping bound 90%."""

    frequency_hz: float
    damping_percent: float
    damping_low_percent: float
    damping_high_percent: float
    shape: list[ShapeEntry]


class ModeWindow(TypedDict):
    """The modes in one window, whose middle is `time`."""

    time: str
    modes: list[AmbientMode]


class TrackPoint(TypedDict):
    """An estimate that could not be made is null."""

    time: str
    frequency_hz: float | None
    damping_percent: float | None
    damping_low_percent: float | None
    damping_high_percent: float | None


class ModeTrack(TypedDict):
    """One mode over time. `name` is that of the user's band, if it lies in one."""

    name: str | None
    frequency_hz: float
    shape: list[ShapeEntry]
    track: list[TrackPoint]


class ModeBand(NamedTuple):
    name: str
    low_hz: float
    high_hz: float
