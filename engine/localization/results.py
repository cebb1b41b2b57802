"""What a diagnosis says of an event's sources."""

from typing import Literal

from typing_extensions import TypedDict

Confidence = Literal["high", "medium", "low"]


class Source(TypedDict):
    """The plant at `bus` or, with `beyond`, whatever lies behind that branch from it.

    `active` marks those held to act at once, and `methods` has each method's own score.
    """

    bus: str
    kind: str | None
    score: float
    beyond: str | None
    active: bool
    metered: bool
    methods: dict[str, float]


class MethodOpinion(TypedDict):
    name: str
    title: str
    says: str


class BranchFlow(TypedDict):
    """Dissipating energy that leaves `bus` into `branch`, as a share of the largest flow."""

    bus: str
    far_bus: str | None
    branch: str
    flow: float


class Localization(TypedDict):
    """`notes` say which methods were not used, and why."""

    confidence: Confidence | None
    methods: list[MethodOpinion]
    notes: list[str]
    flows: list[BranchFlow]
    bus_scores: dict[str, float]
    metered_buses: list[str]


class LocatedEvent(TypedDict):
    """`sources` has the likeliest first."""

    sources: list[Source]
    localization: Localization
