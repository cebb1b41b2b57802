"""What a monitor shows of its last minutes."""

from typing_extensions import TypedDict


class BandRms(TypedDict):
    """For each band, the largest RMS of any channel; null for a band that the sample rate does not reach."""

    time_s: float
    rms: list[float | None]


class Trace(TypedDict):
    """Less its mean, and thinned by each stretch's least and greatest value."""

    channel: str
    values: list[float | None]


class Glance(TypedDict):
    """Times are seconds since 1970. The percentages are of the last minute's samples."""

    rate_hz: float
    channels: int
    unit: str
    time_s: list[float]
    traces: list[Trace]
    bands: list[str]
    band_rms: list[BandRms]
    received_percent: float
    missing_percent_by_place: dict[str, float]
