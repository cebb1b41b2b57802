"""What the wideband simulator is asked for."""

from dataclasses import dataclass
from typing import Literal

from engine.settings import GridFiles, Settings, setting

POINTS = 200
CHANNELS = ("Va", "Vb", "Vc", "Ia", "Ib", "Ic")

BandName = Literal["low", "high"]


@dataclass(frozen=True)
class Band:
    rate_hz: float
    lowest_hz: float
    highest_hz: float


BANDS: dict[BandName, Band] = {"low": Band(200, 2.5, 50), "high": Band(4000, 50, 1000)}


class WidebandSettings(Settings):
    grid: GridFiles = setting(("ieee14",), "The network. Each of its generators becomes a grid-forming converter.")
    band: BandName = setting("low", "Low is 2.5 to 50 Hz, sampled at 200 Hz; high is 50 Hz to 1 kHz, at 4 kHz.")
    samples: int = setting(10_000, "How many samples to simulate.", ge=50, le=500_000)
    candidates: tuple[str, ...] = setting(
        (), "The buses where a source may be. Empty means every generator's.", advanced=True, max_length=1000
    )
    most_tones: int = setting(3, "A source injects from one to this many damped sinusoids.", advanced=True, ge=1, le=5)
    variation: float = setting(
        0.2, "Each load and controller setting varies by up to this share, either way.", advanced=True, ge=0.2, le=0.5
    )
