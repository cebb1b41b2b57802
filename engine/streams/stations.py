"""A prepared recording as the PMUs of a stream."""

from collections import defaultdict

import numpy as np

from engine.errors import InputError
from engine.formats.c37118.configuration import ALL_FLOATS, Analog, Component, Configuration, Phasor, Station
from engine.formats.naming import ANGLE_OF, phase_of
from engine.recording import Channel, Quantity, Recording

# The protocol has only volts and amperes. Per-unit phasors are put on this base, which keeps their power.
BASE_KV = 230.0
_TO_VOLTS = {"pu": BASE_KV * 1e3 / 3**0.5, "kV": 1e3, "V": 1.0}
_SYMBOLS = {Quantity.ACTIVE_POWER: "P", Quantity.REACTIVE_POWER: "Q"}
_UNSENT = (Quantity.STATUS, Quantity.WAVEFORM)
_FASTEST_HZ = 1000


def _scale(channel: Channel, values: np.ndarray, base_mva: float) -> float | None:
    """To volts from phase to ground, or to amperes."""
    unit, _, reference = channel.unit.replace("_", " ").partition(" ")
    if channel.quantity == Quantity.CURRENT:
        return {"pu": base_mva * 1e6 / 3 / _TO_VOLTS["pu"], "kA": 1e3, "A": 1.0}.get(unit)
    unit = unit or ("pu" if np.median(values) < 2 else "")
    return _TO_VOLTS[unit] / (3**0.5 if "LL" in (reference, channel.between) else 1) if unit in _TO_VOLTS else None


def _station(recording: Recording, number: int, bus: str, rows: list[int]) -> tuple[Station, list[np.ndarray]]:
    channels, samples = recording.channels, len(recording.time_s)
    left = list(rows)

    def take(quantity: Quantity, like: Channel | None = None) -> np.ndarray | None:
        for row in left:
            own = channels[row]
            # "VA" names an angle as often as a phase, so a magnitude of no phase takes any angle.
            fits = like is None or (own.branch == like.branch and phase_of(like) in ("", phase_of(own)))
            if own.quantity == quantity and fits and (quantity != Quantity.FREQUENCY or own.unit in ("Hz", "")):
                left.remove(row)
                return recording.values[row]
        return None

    phasors, series = [], [np.zeros(samples)]
    for row in [row for row in rows if channels[row].quantity in ANGLE_OF]:
        channel, magnitude = channels[row], recording.values[row]
        scale = _scale(channel, magnitude, recording.base_mva)
        if scale and (angle := take(ANGLE_OF[channel.quantity], channel)) is not None:
            left.remove(row)
            is_current, phase = channel.quantity == Quantity.CURRENT, phase_of(channel).upper()
            component = Component.__members__.get(phase, Component.ZERO if phase == "NEUTRAL" else Component.POSITIVE)
            code = component.name if len(component.name) == 1 else component.value
            name = f"{channel.branch or ''} {'I' if is_current else 'V'}{code}".strip()
            phasors.append(Phasor(name, is_current, component=component))
            series += [magnitude * scale, angle]
    frequency_hz, rocof = take(Quantity.FREQUENCY), take(Quantity.ROCOF)
    series += [np.full(samples, np.nan) if own is None else own for own in (frequency_hz, rocof)]
    analogs = []
    for row in left:
        channel = channels[row]
        # Powers that came from these phasors will come from them again.
        if not (channel.derived and any(phasor.is_current for phasor in phasors)):
            name = (
                f"{channel.branch or ''} {_SYMBOLS[channel.quantity]}" if channel.quantity in _SYMBOLS else channel.name
            )
            has_unit = not channel.unit or channel.unit in name
            analogs.append(Analog(name.strip() if has_unit else f"{name} ({channel.unit})".strip()))
            series.append(recording.values[row])
    nominal_hz = 50 if frequency_hz is not None and abs(np.median(frequency_hz) - 50) < 5 else 60
    return Station(bus, number, ALL_FLOATS, tuple(phasors), tuple(analogs), 0, nominal_hz), series


def as_stream(recording: Recording, stream: int = 1) -> tuple[Configuration, np.ndarray]:
    """One PMU for each bus, and the values in the rows of its `Layout`."""
    rate_hz = recording.rate_hz
    count = rate_hz if rate_hz >= 1 else 1 / rate_hz
    if abs(count / round(count) - 1) > 1e-3 or count > _FASTEST_HZ:
        raise InputError(f"a stream has a whole number of frames a second, up to {_FASTEST_HZ}, not {rate_hz:g}")
    by_bus = defaultdict(list)
    for row, channel in enumerate(recording.channels):
        if channel.quantity not in _UNSENT:
            by_bus[channel.bus or "PMU"].append(row)
    if not by_bus:
        raise InputError("the recording has no measurement to send")
    made = [_station(recording, number, bus, rows) for number, (bus, rows) in enumerate(by_bus.items(), 1)]
    rate_hz = float(round(count)) if rate_hz >= 1 else 1 / round(count)
    configuration = Configuration(stream, tuple(station for station, _ in made), rate_hz)
    return configuration, np.array([row for _, series in made for row in series], np.float32)
