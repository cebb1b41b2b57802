"""What the wideband simulator is asked for."""

from dataclasses import dataclass
from typing import Literal

from engine.settings import GridFiles, Settings, setting

POINTS = 200
CHANNELS = ("Va", "Vb", "Vc", "Ia", "Ib", "Ic")

BandName = Literal["low", "high"]
EventKind = Literal["tone", "modulation", "pll", "voltage_loop", "power_loop", "current_loop"]


@dataclass(frozen=True)
class Band:
    rate_hz: float
    lowest_hz: float
    highest_hz: float
    fundamental_hz: float = 50.0


BANDS: dict[BandName, Band] = {"low": Band(200, 2.5, 50), "high": Band(4000, 50, 1000)}


class CircuitSettings(Settings):
    grid: GridFiles = setting(("ieee14",), "The network. Each of its generators becomes a converter.")
    converters: tuple[str, ...] = setting(
        (), "The buses of grid-following plants, such as wind and solar. The others are grid-forming.", max_length=300
    )
    series_capacitors: tuple[str, ...] = setting(
        (),
        "Branches, each with the percentage of its reactance that is compensated: 1-2-1=40.",
        advanced=True,
        max_length=300,
    )
    fundamental_hz: float = setting(50, "The mains frequency: 50 or 60.", unit="Hz", advanced=True, ge=50, le=60)
    candidates: tuple[str, ...] = setting(
        (), "The buses where a source may be. Empty means every generator's.", advanced=True, max_length=1000
    )
    variation: float = setting(
        0.2, "Each load and controller setting varies by up to this share, either way.", advanced=True, ge=0.2, le=0.5
    )


class WidebandSettings(CircuitSettings):
    band: BandName = setting("low", "Low is 2.5 to 50 Hz, sampled at 200 Hz; high is 50 Hz to 1 kHz, at 4 kHz.")
    samples: int = setting(10_000, "How many samples to simulate.", ge=50, le=500_000)
    most_tones: int = setting(3, "A source injects from one to this many damped sinusoids.", advanced=True, ge=1, le=5)


class SimulateWidebandSettings(WidebandSettings):
    recordings: int = setting(0, "How many whole events to write as COMTRADE records too, one to a bus.", ge=0, le=500)
    kinds: tuple[EventKind, ...] = setting(
        (),
        "The events' kinds. Empty means all but current_loop, or only tones where no plant is grid-following.",
        advanced=True,
        max_length=6,
    )
    duration_s: float = setting(4, "The length of each event's records.", unit="s", advanced=True, ge=1, le=20)
    metered_share: float = setting(
        1, "The share of the buses, drawn for each event, that have a recorder.", advanced=True, gt=0, le=1
    )
    all_lines: bool = setting(False, "Record the current in every line of a bus, and not one current.", advanced=True)
