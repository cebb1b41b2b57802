"""A grid as `inspect-grid` gives it."""

from typing import NotRequired

from typing_extensions import TypedDict

from engine.results import Versioned


class Bus(TypedDict):
    """`x` and `y` place it on a drawing."""

    bus: str
    name: str
    kv: float
    x: float
    y: float
    generator: bool
    load_mw: float


Branch = TypedDict("Branch", {"branch": str, "from": str, "to": str})


class SwingMode(TypedDict):
    frequency_hz: float
    damping_percent: float


class Units(TypedDict):
    """How many of the generators in service had their dynamic models read in each way."""

    exact: int
    approximated: int
    left_out: int


class Topology(Versioned):
    """`modes` come least damped first. A grid that an earlier release read has neither them nor `units`."""

    name: str
    fingerprint: str
    buses: list[Bus]
    branches: list[Branch]
    machines: int
    has_dynamics: bool
    warnings: list[str]
    units: NotRequired[Units]
    modes: NotRequired[list[SwingMode]]
