"""What `simulate` made."""

from typing_extensions import TypedDict

from engine.results import LabelVerdict, Versioned


class KindCount(TypedDict):
    verdict: LabelVerdict
    kind: str
    events: int


class SimulatedDataset(Versioned):
    """`recordings` names the events that were also written as CSV files."""

    grid: str
    events: int
    windows: int
    duration_s: float
    rate_hz: float
    quantity: str
    unit: str
    verdicts: dict[str, int]
    kinds: list[KindCount]
    recordings: list[str]
    warnings: list[str]
