"""What a diagnosis says of an event's size and shape. Amplitudes are zero to peak."""

from typing import NotRequired

from typing_extensions import TypedDict


class Harmonic(TypedDict):
    """`ratio` is its amplitude over the fundamental's."""

    order: int
    frequency_hz: float
    ratio: float


class ChannelSwing(TypedDict):
    """The event on one channel. `phase_deg` is against the event's own channel."""

    name: str
    quantity: str
    unit: str
    bus: str | None
    amplitude: float
    phase_deg: float
    snr_db: float


class ShapePoint(TypedDict):
    """One place in a mode shape, against the place that swings most."""

    channel: str
    bus: str | None
    magnitude: float
    phase_deg: float


class BranchSwing(TypedDict):
    channel: str
    bus: str | None
    branch: str | None
    far_bus: str | None
    amplitude_mw: float


class LargestSwing(TypedDict):
    """The largest swing in active power, reactive power or voltage: in MW, Mvar, and kV or pu.

    `level` is the channel's usual magnitude, in the same unit.
    """

    quantity: str
    unit: str
    channel: str
    amplitude: float
    level: float


class FittedMode(TypedDict):
    """One of the damped sinusoids that TLS-ESPRIT finds in the event."""

    frequency_hz: float
    damping_percent: float
    energy_percent: float
    amplitude: float


class MeasuredEvent(TypedDict):
    """`amplitude` is in `unit`, on `channel`. Times are seconds on the recording's axis.

    Where the recording has a clock, `start_time`, `end_time` and `peak_time` give them in ISO 8601 too.
    """

    start_s: float
    end_s: float
    peak_s: float
    start_time: NotRequired[str]
    end_time: NotRequired[str]
    peak_time: NotRequired[str]
    frequency_hz: float
    damping_percent: float
    amplitude: float
    unit: str
    channel: str
    band: str
    harmonics: list[Harmonic]
    channels: list[ChannelSwing]
    mode_shape: list[ShapePoint]
    mode_shape_quantity: str
    line_mw: list[BranchSwing]
    swings: NotRequired[list[LargestSwing]]
    modes: list[FittedMode]
