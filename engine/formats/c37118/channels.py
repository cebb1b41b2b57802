"""A configuration's values as channels, placed so that each current meets its own voltage and gives P and Q once."""

import re
from collections import Counter
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from engine.formats.c37118.configuration import Component, Configuration, Phasor, Station
from engine.formats.naming import describe
from engine.formats.reading import named_uniquely
from engine.recording import Channel, Quantity

_COMPONENTS = {
    **dict.fromkeys(["1", "p", "+", "pos", "ps"], Component.POSITIVE),
    **dict.fromkeys(["2", "-", "neg"], Component.NEGATIVE),
    # The neutral's current is three times the zero sequence, and as little use for power.
    **dict.fromkeys(["0", "n", "g", "zero"], Component.ZERO),
    **{phase: Component[phase.upper()] for phase in "abc"},
}
# As in "VA", "L12 I1" or "IB P". Relays write "I1WPM" for the positive sequence at their terminal W.
_COMPONENT = re.compile(r"(?i)(?<![a-z])[uvi][ _]?(pos|neg|zero|ps|[abc012png+-])(?:([a-z]?)pm)?(?![a-z\d])")


class _Reading(NamedTuple):
    circuit: str
    component: Component


def _read_name(phasor: Phasor) -> _Reading:
    if not (found := list(_COMPONENT.finditer(phasor.name))):
        return _Reading(phasor.name, Component.POSITIVE if phasor.component is None else phasor.component)
    last = found[-1]
    circuit = " ".join(f"{phasor.name[: last.start()]} {last[2] or ''} {phasor.name[last.end() :]}".split())
    component = _COMPONENTS[last[1].lower()] if phasor.component is None else phasor.component
    return _Reading(circuit.strip(" _.:-"), component)


def _read_names(phasors: list[Phasor]) -> list[_Reading]:
    """Of voltages alone or currents alone. "I2" is a second line unless a zero sequence or a phase stands beside it."""
    read = [_read_name(phasor) for phasor in phasors]
    with_more = {one.circuit for one in read if one.component in (Component.ZERO, Component.A)}
    return [
        _Reading(phasor.name, Component.POSITIVE)
        if phasor.component is None and one.component == Component.NEGATIVE and one.circuit not in with_more
        else one
        for phasor, one in zip(phasors, read, strict=True)
    ]


def _phasor_channels(station: Station, bus: str) -> list[Channel]:
    voltages, currents = (_read_names([one for one in station.phasors if one.is_current == kind]) for kind in (0, 1))
    lines = {one.circuit for one in currents}
    # The first voltage is the bus's own, which any current takes that has none by its name.
    own = voltages[0].circuit if voltages else ""
    unread, channels = (iter(voltages), iter(currents)), []
    for phasor in station.phasors:
        circuit, component = next(unread[phasor.is_current])
        name = f"{bus} {phasor.name}"
        if phasor.is_current:
            far = re.fullmatch(rf"{re.escape(bus)}-(\w+)-\w+", circuit)
            magnitude = Channel(name, Quantity.CURRENT, "A", bus, circuit or "I", far[1] if far else None)
        else:
            branch = None if circuit == own else circuit if circuit in lines else f"{circuit} V"
            magnitude = Channel(name, Quantity.VOLTAGE, "V", bus, branch, between="LN")
        magnitude = replace(magnitude, phase=component.name.lower())
        angle = Quantity.CURRENT_ANGLE if phasor.is_current else Quantity.VOLTAGE_ANGLE
        channels += [
            replace(magnitude, name=f"{name} magnitude"),
            replace(magnitude, name=f"{name} angle", quantity=angle, unit="deg", between=""),
        ]
    return channels


def _analog_channel(name: str, bus: str) -> Channel:
    said = describe(name)
    if not said.unit:
        # Analog values are whatever their owner wired up, so only a stated unit makes one a quantity.
        return Channel(f"{bus} {name}", bus=bus)
    branch = said.branch or said.bus
    return replace(said, name=f"{bus} {name}", bus=bus, branch=None if branch == bus else branch)


@lru_cache(maxsize=16)
def channels_of(configuration: Configuration) -> tuple[Channel, ...]:
    """One for each row of the configuration's `Layout`. A PMU's name is its bus."""
    names = Counter(station.name for station in configuration.stations)
    channels = []
    for station in configuration.stations:
        bus = station.name if station.name and names[station.name] == 1 else f"{station.name or 'PMU'} {station.id}"
        channels += [
            Channel(f"{bus} STAT", Quantity.STATUS, bus=bus),
            *_phasor_channels(station, bus),
            Channel(f"{bus} frequency", Quantity.FREQUENCY, "Hz", bus),
            Channel(f"{bus} ROCOF", Quantity.ROCOF, "Hz/s", bus),
            *(_analog_channel(analog.name, bus) for analog in station.analogs),
            *(Channel(f"{bus} digital {word + 1}", Quantity.STATUS, bus=bus) for word in range(station.digital_words)),
        ]
    return tuple(named_uniquely(channels))
