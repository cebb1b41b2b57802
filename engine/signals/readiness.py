"""What each metered place still lacks for its MW, and for its part in naming a source."""

from collections.abc import Sequence

from typing_extensions import TypedDict

from engine.formats.units import UNITS_OF
from engine.recording import Channel, Quantity

_FLOWS = (Quantity.CURRENT, Quantity.CURRENT_ANGLE, Quantity.ACTIVE_POWER, Quantity.REACTIVE_POWER)


class TerminalState(TypedDict):
    """A place at which a current or a power is measured. What it lacks is in words, and null if nothing."""

    bus: str | None
    branch: str | None
    lacks_for_power: str | None
    lacks_for_source: str | None


def terminal_states(channels: Sequence[Channel]) -> list[TerminalState]:
    """From a prepared recording's channels, the derived ones among them."""
    at_bus: dict[str | None, list[Channel]] = {}
    places: dict[tuple[str | None, str | None], list[Channel]] = {}
    for channel in channels:
        at_bus.setdefault(channel.bus, []).append(channel)
        if channel.quantity in _FLOWS:
            places.setdefault((channel.bus, channel.branch), []).append(channel)
    # The powers of a current that names no branch have been given one.
    for (bus, branch), own in list(places.items()):
        if branch and all(one.derived and one.quantity in _FLOWS[2:] for one in own) and (bus, None) in places:
            own += places.pop((bus, None))
    has_waveforms = any(channel.quantity == Quantity.WAVEFORM for channel in channels)
    states: list[TerminalState] = []
    for (bus, branch), own in places.items():
        power = _lacks_for_power(own, at_bus[bus])
        # A file with one power is one meter, whatever its channels are called.
        metered = channels if len(places) == 1 else at_bus[bus] if bus else None
        source = "its MW" if power else None if has_waveforms else _lacks_for_source(metered)
        states.append({"bus": bus, "branch": branch, "lacks_for_power": power, "lacks_for_source": source})
    return states


def _lacks_for_power(own: Sequence[Channel], at_bus: Sequence[Channel]) -> str | None:
    here, there = ({channel.quantity for channel in channels} for channels in (own, at_bus))
    if Quantity.ACTIVE_POWER in here:
        return None
    needed = {
        "the current's magnitude": Quantity.CURRENT in here,
        "the current's angle": Quantity.CURRENT_ANGLE in here,
        "a voltage magnitude at its bus": Quantity.VOLTAGE in there,
        "a voltage angle at its bus": Quantity.VOLTAGE_ANGLE in there,
    }
    if absent := [what for what, present in needed.items() if not present]:
        return ", ".join(absent)
    phasors = [*own, *(channel for channel in at_bus if channel.quantity in (Quantity.VOLTAGE, Quantity.VOLTAGE_ANGLE))]
    if odd := next((one for one in phasors if one.unit not in ("", *UNITS_OF[one.quantity])), None):
        return f"a known unit for {odd.name}"
    if len({one.unit == "pu" for one in phasors if one.unit not in ("", "deg", "rad")}) > 1:
        return "a voltage and a current that are both in per unit, or neither"
    if any(one.unit == "deg" and not (one.file_unit or one.derived) for one in phasors):
        return "the angles' unit; or else one voltage and one current for each phase"
    return "one voltage and one current for each phase, with their units and on the primary side"


def _lacks_for_source(at_bus: Sequence[Channel] | None) -> str | None:
    if at_bus is None:
        return "a bus"
    has_angle = any(channel.quantity in (Quantity.VOLTAGE_ANGLE, Quantity.FREQUENCY) for channel in at_bus)
    return None if has_angle else "an angle or a frequency at its bus"
