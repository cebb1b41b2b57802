"""An event's measurements as JSON-ready tables."""

from itertools import pairwise

import numpy as np

from engine.events.measuring import Event
from engine.events.results import BranchSwing, ChannelSwing, FittedMode, LargestSwing, MeasuredEvent, ShapePoint
from engine.events.seams import Episode
from engine.events.sizes import standard_unit
from engine.modes.esprit import damping_percent
from engine.recording import Quantity

# Operators' bands, by their upper edge in hertz.
BANDS = {
    0.15: "0.01 to 0.15 Hz (governors and dispatch)",
    1: "0.15 to 1 Hz (inter-area)",
    5: "1 to 5 Hz (local modes and controls)",
    np.inf: "above 5 Hz (subsynchronous and converters)",
}

_STRONGEST = 10
_IN_SHAPE = 40
_TRACK_POINTS = 400
_LEAST_MODE_SHARE = 0.005
# Bus frequencies and angles show which areas swing against which; failing those, the quoted quantity serves.
_SHAPE_QUANTITIES = (Quantity.SPEED, Quantity.FREQUENCY, Quantity.ROTOR_ANGLE, Quantity.VOLTAGE_ANGLE)


def event_tables(event: Event) -> MeasuredEvent:
    quoted = event.differences.channels[event.rows[0]]
    shape, shape_quantity = _mode_shape(event)
    return {
        "start_s": event.start_s,
        "end_s": event.end_s,
        "peak_s": float(np.clip(event.track.peak_s, event.start_s, event.end_s)),
        "frequency_hz": event.frequency_hz,
        "damping_percent": event.damping_percent,
        "amplitude": float(abs(event.phasors[event.rows[0]])),
        "unit": quoted.unit,
        "channel": quoted.name,
        "band": next(name for edge_hz, name in BANDS.items() if event.frequency_hz < edge_hz),
        "harmonics": [
            {"order": order, "frequency_hz": order * event.frequency_hz, "ratio": float(ratios[0])}
            for order, ratios in event.harmonics.items()
        ],
        "channels": _strongest(event),
        "mode_shape": shape,
        "mode_shape_quantity": shape_quantity.value,
        "line_mw": _line_swings(event),
        "swings": _largest_swings(event),
        "modes": _modes(event),
    }


def event_track(event: Event) -> dict[str, np.ndarray]:
    """Amplitude, frequency and damping over time."""
    track = event.track
    shown = slice(None, None, 1 + len(track.rates) // _TRACK_POINTS)
    rates, relative = track.rates[shown], track.amplitude[track.span][shown]
    frequency_hz = rates.imag / (2 * np.pi)
    # Near the edges and in lulls, these would show the smoothing and the noise.
    time_s = track.band.time_s[track.span][shown]
    margin_s = min(1.5 * track.smoothing_s, 0.25 * track.duration_s)
    inside = (time_s >= track.start_s + margin_s) & (time_s <= track.end_s - margin_s) & (relative > 0.1)
    inside &= track.band.measured[track.span][shown]
    return {
        "time_s": time_s,
        "amplitude": relative * abs(track.phasors[event.rows[0]]),
        "frequency_hz": np.where(inside, frequency_hz, np.nan),
        "damping_percent": np.where(inside, damping_percent(frequency_hz, -rates.real), np.nan),
    }


def joined_track(episode: Episode[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """The tracks of an episode's pieces as one. Each gives way to the next in the middle of their overlap."""
    outlines, tracks = [piece.outline for piece in episode.pieces], [piece.content for piece in episode.pieces]
    ends_s = np.maximum.accumulate([outline.end_s for outline in outlines])
    cuts_s = [
        -np.inf,
        *((end_s + later.start_s) / 2 for end_s, later in zip(ends_s, outlines[1:], strict=False)),
        np.inf,
    ]
    cuts_s = np.maximum.accumulate(cuts_s).tolist()
    own = [
        (a <= track["time_s"]) & (track["time_s"] < b) for track, (a, b) in zip(tracks, pairwise(cuts_s), strict=True)
    ]
    shown = slice(None, None, 1 + sum(map(np.count_nonzero, own)) // (2 * _TRACK_POINTS))
    return {
        name: np.concatenate([track[name][part] for track, part in zip(tracks, own, strict=True)])[shown]
        for name in tracks[0]
    }


def _largest(event: Event, quantity: Quantity, unit: str | None = None) -> list[int]:
    """The channels of one quantity that show the event, largest first, in the given unit or else the clearest one's."""
    channels = event.differences.channels
    rows = [row for row in event.clear_rows if channels[row].quantity == quantity]
    unit = channels[rows[0]].unit if rows and unit is None else unit
    return sorted((row for row in rows if channels[row].unit == unit), key=lambda row: -abs(event.phasors[row]))


def _phase_deg(event: Event, row: int, reference: int) -> float:
    return float(np.angle(event.phasors[row] * event.phasors[reference].conj(), deg=True))


def _strongest(event: Event) -> list[ChannelSwing]:
    return [
        {
            "name": (channel := event.differences.channels[row]).name,
            "quantity": channel.quantity.value,
            "unit": channel.unit,
            "bus": channel.bus,
            "amplitude": float(abs(event.phasors[row])),
            "phase_deg": _phase_deg(event, row, event.rows[0]),
            "snr_db": float(10 * np.log10(event.snr[row] + 1e-12)),
        }
        for row in event.rows[:_STRONGEST]
    ]


def _mode_shape(event: Event) -> tuple[list[ShapePoint], Quantity]:
    quoted = event.differences.channels[event.rows[0]].quantity
    quantity = next((quantity for quantity in _SHAPE_QUANTITIES if len(_largest(event, quantity)) > 1), quoted)
    by_place: dict[str, int] = {}
    for row in _largest(event, quantity):
        channel = event.differences.channels[row]
        by_place.setdefault(channel.bus if channel.bus and quantity in _SHAPE_QUANTITIES else channel.name, row)
    rows = list(by_place.values())[:_IN_SHAPE]
    shape: list[ShapePoint] = [
        {
            "channel": event.differences.channels[row].name,
            "bus": event.differences.channels[row].bus,
            "magnitude": float(abs(event.phasors[row] / event.phasors[rows[0]])),
            "phase_deg": _phase_deg(event, row, rows[0]),
        }
        for row in rows
    ]
    return shape, quantity


def _in_standard_units(event: Event, quantity: Quantity) -> list[tuple[int, str, float]]:
    """The rows of one quantity that show the event, largest first, with their standard unit and its factor."""
    channels, base_mva = event.differences.channels, event.differences.recording.base_mva
    rows = [row for row in dict.fromkeys([*event.rows, *event.clear_rows]) if channels[row].quantity == quantity]
    found = [(row, *unit) for row in rows if (unit := standard_unit(channels[row], base_mva))]
    # Voltages of different levels compare by their shares.
    large = event.differences.yardsticks.rms
    return sorted(found, key=lambda at: -abs(event.phasors[at[0]]) * (1 / large[at[0]] if at[1] == "kV" else at[2]))


def _line_swings(event: Event) -> list[BranchSwing]:
    return [
        {
            "channel": (channel := event.differences.channels[row]).name,
            "bus": channel.bus,
            "branch": channel.branch,
            "far_bus": channel.far_bus,
            "amplitude_mw": float(factor * abs(event.phasors[row])),
        }
        for row, _, factor in _in_standard_units(event, Quantity.ACTIVE_POWER)
    ]


def _largest_swings(event: Event) -> list[LargestSwing]:
    return [
        {
            "quantity": quantity.value,
            "unit": unit,
            "channel": event.differences.channels[row].name,
            "amplitude": float(factor * abs(event.phasors[row])),
            "level": float(factor * event.differences.level[row]),
        }
        for quantity in (Quantity.ACTIVE_POWER, Quantity.REACTIVE_POWER, Quantity.VOLTAGE)
        for row, unit, factor in _in_standard_units(event, quantity)[:1]
    ]


def _modes(event: Event) -> list[FittedMode]:
    if event.fit is None:
        return []
    modes, duration_s = event.fit.modes, event.fit.duration_s
    # Terms that never complete a swing describe the trend.
    swings = (modes.frequency_hz * duration_s > 1) & (abs(modes.damping_percent) < 50)
    peaks = abs(modes.phasor[0]) * np.exp(np.clip(-modes.decay_per_s * duration_s, 0, 700))
    shares = modes.energy_share / (modes.energy_share[swings].sum() + 1e-300)
    return [
        {
            "frequency_hz": float(modes.frequency_hz[mode]),
            "damping_percent": float(modes.damping_percent[mode]),
            "energy_percent": float(100 * shares[mode]),
            "amplitude": float(peaks[mode]),
        }
        for mode in np.flatnonzero(swings & (shares > _LEAST_MODE_SHARE))
    ]
