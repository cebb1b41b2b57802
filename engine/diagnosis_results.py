"""A diagnosis as programs read it."""

from typing import NotRequired

from typing_extensions import TypedDict

from engine.events.results import MeasuredEvent
from engine.localization.results import LocatedEvent
from engine.modes.results import AmbientMode
from engine.results import Versioned
from engine.verdicts.results import JudgedEvent


class DiagnosedEvent(MeasuredEvent, JudgedEvent, LocatedEvent):
    """One oscillation: its size and shape, whether it is forced or natural, and where it comes from.

    `amplitude` is zero to peak, in `unit`, on `channel`. `summary` says it all in a sentence or two.
    """

    summary: str


class Span(TypedDict):
    """What was looked at."""

    start_s: float
    end_s: float
    low_hz: float
    high_hz: float
    rate_hz: float
    channels: int


class DetectorUsed(TypedDict):
    name: str
    version: str
    limits: list[str]


class DiagnosisResult(Versioned):
    """`events` has the strongest first. `cleaning` counts the findings of each kind that reading and cleaning made.

    `ambient_modes` are those that noise keeps alive, where events leave 150 s or more of the span quiet.
    """

    events: list[DiagnosedEvent]
    summary: str
    warnings: list[str]
    cleaning: dict[str, int]
    span: Span
    detector: DetectorUsed
    ambient_modes: NotRequired[list[AmbientMode]]
