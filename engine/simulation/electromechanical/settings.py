"""What the electromechanical simulator is asked for."""

from typing import ClassVar, Literal, Self, get_args

from pydantic import model_validator

from engine.settings import GridFiles, Settings, setting

NaturalKind = Literal["ringdown", "weak_damping", "negative_damping", "noise_driven", "limit_cycle"]
ForcedKind = Literal["governor", "exciter", "load"]
Kind = Literal[NaturalKind, ForcedKind, "quiet"]
Waveform = Literal["sine", "square", "drifting", "modulated"]
NATURAL_KINDS: tuple[NaturalKind, ...] = get_args(NaturalKind)
FORCED_KINDS: tuple[ForcedKind, ...] = get_args(ForcedKind)
LIBRARY_DURATION_S = 40.0


class SimulateSettings(Settings):
    presets: ClassVar = {
        "randomized": {},
        "library": {
            "events": 27,
            "duration_s": LIBRARY_DURATION_S,
            "terminals": 526,
            "layout": "windows",
            "ambient": False,
            "meter_errors": False,
        },
    }

    preset: Literal["randomized", "library"] = setting(
        "randomized", "Widely randomized events on any grid, or a library like the HKD-SVM paper's on WECC 179"
    )
    grid: GridFiles = setting(("wecc179",), "A built-in grid, or a PSS/E RAW file and its DYR", min_length=1)
    events: int = setting(200, "How many events to simulate", ge=1, le=20_000)
    duration_s: float = setting(60.0, "Length of each record", unit="s", flag="--duration", ge=10, le=1200)
    rate_hz: float = setting(30.0, "Sample rate", unit="Hz", flag="--rate", ge=10, le=240)
    terminals: int = setting(16, "Branch ends that are metered in each event", ge=1, le=2000)
    recordings: int = setting(0, "How many of the events to save as PMU recordings in CSV too", ge=0, le=100)
    kinds: tuple[Kind, ...] = setting(
        (*NATURAL_KINDS, *FORCED_KINDS), "Kinds of randomized event to draw from", advanced=True, min_length=1
    )
    waveforms: tuple[Waveform, ...] = setting(
        get_args(Waveform), "Shapes of randomized forcing to draw from", advanced=True, min_length=1
    )
    quantity: Literal["current", "active_power", "reactive_power"] = setting(
        "current", "What each terminal contributes to the dataset", advanced=True
    )
    layout: Literal["events", "windows"] = setting(
        "events", "Keep an event's channels together, or make each a window of its own", advanced=True
    )
    ambient: bool = setting(True, "Add random changes of load", advanced=True)
    meter_errors: bool = setting(True, "Add PMU noise, gaps and glitches", advanced=True)
    solver: Literal["linear", "nonlinear"] = setting(
        "linear", "Modal stepping, or ANDES's nonlinear solver, which takes seconds an event", advanced=True
    )

    @model_validator(mode="after")
    def _library_is_as_published(self) -> Self:
        if self.preset == "library" and self.grid != ("wecc179",):
            raise ValueError("the library preset's recipes are for the grid wecc179")
        if self.preset == "library" and self.duration_s > LIBRARY_DURATION_S:
            raise ValueError(f"the library's unstable events grow past any real size after {LIBRARY_DURATION_S:g} s")
        return self
