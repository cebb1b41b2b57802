"""A grid as `inspect-grid` gives it."""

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


class Topology(Versioned):
    name: str
    fingerprint: str
    buses: list[Bus]
    branches: list[Branch]
    machines: int
    has_dynamics: bool
    warnings: list[str]
