"""Settings of the wind-farm simulator."""

from typing import Literal

from pydantic import model_validator

from engine.settings import Settings, setting

WindCase = Literal["source", "retuned", "forced", "undamped"]


class WindSettings(Settings):
    presets = {
        "source": {"count": 10_000},
        "retuned": {"count": 100},
        "forced": {"count": 80},
        "undamped": {"count": 80},
    }

    preset: WindCase = setting(
        "source",
        "source: 20 turbines on a weak grid. retuned: the same with other controller settings. forced: 200 turbines "
        "on the two-area system, with a sinusoid in their controller. undamped: the same farm at near-zero damping.",
    )
    count: int = setting(10_000, "How many windows to simulate", ge=1, le=50_000)
    lowest_wind_m_s: float = setting(6.0, "Lowest wind speed", unit="m/s", ge=6, le=16)
    highest_wind_m_s: float = setting(16.0, "Highest wind speed", unit="m/s", ge=6, le=16)
    duration_s: float = setting(1.0, "Length of a window", unit="s", advanced=True, ge=0.25, le=2)
    rate_hz: float = setting(200.0, "Sample rate", unit="Hz", flag="--rate", advanced=True, ge=100, le=1000)
    noise_percent: float = setting(
        0.05, "Measurement noise, as a share of the farm's rating", unit="%", advanced=True, ge=0, le=5
    )

    @model_validator(mode="after")
    def _winds_in_order(self) -> "WindSettings":
        if self.lowest_wind_m_s > self.highest_wind_m_s:
            raise ValueError("the lowest wind speed is above the highest")
        return self
