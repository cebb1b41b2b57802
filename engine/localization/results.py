"""What a diagnosis says of an event's sources."""

from typing import Literal, NotRequired, get_args

from typing_extensions import TypedDict

Confidence = Literal["high", "medium", "low"]
Answer = Literal["none of these", "one source", "two sources"]
# By the number of active sources.
ANSWERS: tuple[Answer, ...] = get_args(Answer)
Side = Literal["governor", "exciter"]
PhaseSequence = Literal["positive", "negative", "zero"]
Trend = Literal["growing", "steady", "dying away", "growing and then dying away"]
# What a user can set so that a method is used: the channels' meanings, the grid, its matches, or the localizer.
Setting = Literal["channels", "grid", "matches", "localizer"]

POOR_DAMPING, UNSTABLE_CONTROL, INVERTER = "poor damping", "unstable control", "inverter"
# The bus of a file that holds one meter and names no place.
THIS_PLANT = "this plant"


class Source(TypedDict):
    """The plant at `bus` or, with `beyond`, whatever lies behind that branch from it.

    `active` marks those held to act at once, and `methods` has each method's own score. `side` is the part
    of a plant that drives the oscillation, where its meter tells.
    """

    bus: str
    kind: str | None
    score: float
    beyond: str | None
    active: bool
    metered: bool
    methods: dict[str, float]
    side: NotRequired[Side | None]


class MethodOpinion(TypedDict):
    """`weight` is its share of each score."""

    name: str
    title: str
    says: str
    weight: NotRequired[float]


class BranchFlow(TypedDict):
    """The oscillation's energy that leaves `bus` into `branch`, as a share of the largest flow."""

    bus: str
    far_bus: str | None
    branch: str
    flow: float


class EnergyCurve(TypedDict):
    bus: str
    branch: str
    energy: list[float]


class EnergyCurves(TypedDict):
    """The oscillation's energy that has left each terminal by each time, in `unit`. The largest come first."""

    unit: str
    time_s: list[float]
    terminals: list[EnergyCurve]


class Fix(TypedDict):
    """What to set, in answer to one of the notes."""

    note: str
    setting: Setting


class Localization(TypedDict):
    """`notes` say which methods were not used, and why. `origin` is given where every meter is at a plant.

    `answer` is null without any `sources`. With "none of these" they are only the nearest matches.
    """

    confidence: Confidence | None
    methods: list[MethodOpinion]
    notes: list[str]
    flows: list[BranchFlow]
    bus_scores: dict[str, float]
    metered_buses: list[str]
    origin: NotRequired[Literal["plant", "grid"] | None]
    energy: NotRequired[EnergyCurves | None]
    fixes: NotRequired[list[Fix]]
    answer: NotRequired[Answer | None]


class Sideband(TypedDict):
    """A tone in the waveforms, at its largest on `channel`: zero to peak, and in percent of that fundamental."""

    frequency_hz: float
    sequence: PhaseSequence | None
    channel: str
    amplitude: float
    unit: str
    percent: float


class PlantAtSideband(TypedDict):
    """`power` is what the plant sends out. The impedance is seen looking into it, and null where noise hides it."""

    current: float
    power: float
    resistance: float | None
    reactance: float | None


class PlantSidebands(TypedDict):
    """A plant or feeder, named as a source is, at each of the event's sidebands.

    `lead_percent` is how much larger its current was for its voltage while the oscillation rose than afterwards.
    """

    bus: str
    beyond: str | None
    sidebands: list[PlantAtSideband]
    lead_percent: float
    current_unit: str
    power_unit: str
    impedance_unit: str


class WaveformEvent(TypedDict):
    """The oscillation in the waveforms. `frequency_hz` is that of the stronger sideband, which comes first."""

    frequency_hz: float
    phasor_hz: float
    fundamental_hz: float
    trend: Trend
    sidebands: list[Sideband]
    plants: list[PlantSidebands]


class LocatedEvent(TypedDict):
    """`sources` has the likeliest first. `waveform` is given for an event of a few hertz or more in waveforms."""

    sources: list[Source]
    localization: Localization
    waveform: NotRequired[WaveformEvent | None]
