"""Dissipating energy flow: a source sends out the energy that damping takes in. It needs no model of the grid.

An exciter sends out little of that energy, but shows in reactive power: a plant that only answers the grid gives fewer
vars when its voltage rises, whereas the vars of one that drives the voltage rise with it.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from engine.formats.naming import is_local_branch
from engine.localization.opinions import Opinion, Place
from engine.localization.phasors import Phasors
from engine.localization.results import Side
from engine.localization.terminals.reference import measured_angles, reference_swing
from engine.recording import Quantity, Recording
from engine.signals.powers import SOLE_BRANCH

# A second sender counts as a source of its own from this share of the first one's strength.
SECOND_SOURCE_SHARE = 0.4
# A plant's voltage drive counts this many times its energy.
VOLTAGE_DRIVE_WEIGHT = 2.0
# A plant that takes in more than this many times its voltage drive is only damping the oscillation.
MOST_ABSORBED = 3.0
# Vars drive the voltage only where this share of their swing is in phase with it.
IN_PHASE = 0.7
# A governor moves MW. A lone plant whose vars swing by this share of them, and do not drive the voltage, only answers.
MOSTLY_VARS = 0.7
# Plants take in energy whatever the source, and loads and losses add to it. So what arrives at them counts this little
# against a plant that sends some out.
ARRIVING_AT_PLANTS = 0.15
# Without an angle only voltage drive is known. It counts where the vars swing by this share of the MW at least.
LEAST_VAR_SWING = 0.5
# A terminal that draws more than this share of its apparent power is no plant's output.
MOST_DRAWN = 0.1

_P, _Q, _ANGLE = Quantity.ACTIVE_POWER, Quantity.REACTIVE_POWER, Quantity.VOLTAGE_ANGLE


@dataclass(frozen=True)
class Flow:
    bus: str
    branch: str
    far_bus: str | None
    # Positive where energy leaves `bus`. For phasors it is in MW rad/s.
    power: float
    # In the same unit: how far the reactive power that leaves moves in phase with the voltage.
    voltage_drive: float = 0.0
    # Whether the bus could be a plant, for all that this terminal shows.
    exports: bool = False
    # -1 where the file counts a plant's output as negative.
    direction: int = 1
    swings_in_vars: bool = False


@dataclass(frozen=True)
class Sender:
    """A metered bus that drives the oscillation, or a line through which its energy arrives at one."""

    place: Place
    strength: float
    side: Side | None = None


def energy_flows(recording: Recording, lines: Sequence[Phasors]) -> tuple[list[Flow], complex]:
    """The mean slope of the integral of `dP dθ + dQ d(ln V)` at each terminal, over an event's spectral lines.

    Also gives the swing of the angles' reference at the first line.
    """
    far_buses = {(c.bus, c.branch): c.far_bus for c in recording.channels if c.quantity in (_P, _Q)}
    # A recorder of waveforms may be wired either way round, and a plant generates.
    wired = any(channel.quantity is Quantity.WAVEFORM for channel in recording.channels)
    flows: dict[tuple[str, str], Flow] = {}
    for quantity, bus, branch in lines[0].readings:
        if quantity in (_P, _Q) and (bus, branch) not in flows:
            level = _level(lines[0], bus, branch)
            draws = level.real < -MOST_DRAWN * abs(level)
            direction = -1 if draws and wired and branch == SOLE_BRANCH else 1
            exports = not draws or branch == SOLE_BRANCH
            flows[bus, branch] = Flow(bus, branch, far_buses.get((bus, branch)), 0.0, 0.0, exports, direction)

    plants, references, usable = plant_buses(list(flows.values())), [], set()
    for phasors in lines:
        swings = {bus: _swing_and_output(phasors, bus, list(flows.values())) for bus in plants}
        references.append(reference_swing(phasors, swings))
        angles = {bus: angle + references[-1] for bus, angle in measured_angles(phasors).items()}
        for (bus, branch), flow in flows.items():
            active, reactive = phasors.of(_P, bus, branch), phasors.of(_Q, bus, branch)
            angle, voltage = angles.get(bus, phasors.of(_ANGLE, bus)), phasors.of(Quantity.VOLTAGE, bus)
            scale, of_vars = flow.direction * phasors.s.imag / 2, reactive * voltage.conjugate()
            if angle and (_P, bus, branch) in phasors.readings:
                power = scale * (active * angle.conjugate() + of_vars).imag
            elif of_vars and bus in plants and abs(reactive) > LEAST_VAR_SWING * abs(active):
                power = 0.0
            else:
                continue
            usable.add((bus, branch))
            is_clear = abs(of_vars.real) > IN_PHASE * abs(of_vars)
            flows[bus, branch] = replace(
                flow,
                power=flow.power + power,
                voltage_drive=flow.voltage_drive + scale * of_vars.real * is_clear,
                swings_in_vars=flow.swings_in_vars or abs(reactive) > MOSTLY_VARS * abs(active),
            )
    return _joined([flow for key, flow in flows.items() if key in usable]), references[0]


def _level(phasors: Phasors, bus: str, branch: str) -> complex:
    """The MW and Mvar around which a terminal swings."""
    readings = (phasors.readings.get((quantity, bus, branch)) for quantity in (_P, _Q))
    return complex(*(reading.level if reading else 0.0 for reading in readings))


def _swing_and_output(phasors: Phasors, bus: str, flows: Sequence[Flow]) -> tuple[complex, float]:
    own = [flow for flow in flows if flow.bus == bus]
    swing = sum(flow.direction * phasors.of(_P, bus, flow.branch) for flow in own)
    return swing, abs(sum(_level(phasors, bus, flow.branch) for flow in own))


def _joined(flows: list[Flow]) -> list[Flow]:
    """A line that is metered at two buses under one name joins them."""
    ends = defaultdict(set)
    for flow in flows:
        ends[flow.branch].add(flow.bus)
    return [
        replace(flow, far_bus=(ends[flow.branch] - {flow.bus}).pop())
        if not flow.far_bus and not is_local_branch(flow.branch) and len(ends[flow.branch]) == 2
        else flow
        for flow in flows
    ]


def plant_buses(flows: Sequence[Flow]) -> set[str]:
    """The buses that send power into every line that is metered there."""
    return {flow.bus for flow in flows} - {flow.bus for flow in flows if not flow.exports}


def find_senders(flows: Sequence[Flow]) -> list[Sender]:
    """Strongest first. Buses are ranked by their net energy, since lines in series carry the same."""
    metered, plants = {flow.bus for flow in flows}, plant_buses(flows)
    pairs = {(flow.bus, flow.far_bus) for flow in flows}
    net: defaultdict[str, float] = defaultdict(float)
    drives: defaultdict[str, float] = defaultdict(float)
    arriving = defaultdict(list)
    for flow in flows:
        net[flow.bus] += flow.power
        drives[flow.bus] += flow.voltage_drive * (flow.bus in plants)
        if flow.far_bus not in metered:
            arriving[flow.far_bus or (flow.bus, flow.branch)].append(flow)
        elif (flow.far_bus, flow.bus) not in pairs:
            net[flow.far_bus] -= flow.power

    senders = []
    for bus, power in net.items():
        if MOST_ABSORBED * drives[bus] > -power and VOLTAGE_DRIVE_WEIGHT * drives[bus] > max(power, 0):
            senders.append(Sender(Place(bus), VOLTAGE_DRIVE_WEIGHT * drives[bus], "exciter"))
        else:
            senders.append(Sender(Place(bus), power, "governor" if bus in plants else None))
    for lines in arriving.values():
        main = min(lines, key=lambda flow: flow.power or flow.voltage_drive)
        arrived = -sum(flow.power or flow.voltage_drive for flow in lines)
        weight = ARRIVING_AT_PLANTS if metered == plants else 1
        senders.append(Sender(Place(main.bus, main.branch), weight * arrived))
    return sorted((sender for sender in senders if sender.strength > 0), key=lambda sender: -sender.strength)


def independent_senders(senders: Sequence[Sender], flows: Sequence[Flow]) -> list[Sender]:
    """The first, and other strong ones that are a plant's terminals. Any other may only pass on what it gets unseen.

    A machine near a forced one may drive its voltage too, so a further source must send out energy.
    """
    links = {frozenset((flow.bus, flow.far_bus or (flow.bus, flow.branch))) for flow in flows}
    neighbours = Counter(bus for link in links for bus in link)
    first, *others = senders
    if first.place.beyond or neighbours[first.place.bus] != 1:
        return [first]
    strong = [sender for sender in others if sender.strength >= SECOND_SOURCE_SHARE * first.strength]
    return [first, *(one for one in strong if one.side == "governor" and neighbours[one.place.bus] == 1)]


def energy_opinion(flows: Sequence[Flow], natural: bool) -> Opinion:
    """`flows` must not be empty."""
    senders, (flow, *others) = find_senders(flows), flows
    if not others and flow.swings_in_vars and senders and senders[0].side == "governor":
        senders = [Sender(Place(flow.bus, flow.branch), senders[0].strength)]
    if not senders:
        return Opinion("No terminal sends out the oscillation's energy.", {})
    active = independent_senders(senders, flows)
    weights = np.array([sender.strength for sender in senders]) ** 2
    # Two sources need not share one probability.
    shares = np.minimum(weights / weights.sum() * len(active), 1)
    scores = {sender.place: float(share) for sender, share in zip(senders, shares, strict=True)}
    at_plants, first = plant_buses(flows) == {flow.bus for flow in flows}, active[0]
    # Among substations, a bus that exports need not be a plant, so it has no side.
    sides = {sender.place: sender.side for sender in senders if sender.side and at_plants}
    if at_plants and first.place.beyond:
        says = "No metered plant drives the oscillation. It comes from the grid."
    elif first.side == "exciter":
        says = f"The reactive power of {first.place} moves in phase with its voltage, so it drives the oscillation."
    else:
        says = f"The oscillation's energy comes from {' and '.join(str(sender.place) for sender in active)}."
    if side := sides.get(first.place):
        says += f" That is the {side}'s side" + (", or a converter's voltage control." if side == "exciter" else ".")
    return Opinion(
        says,
        scores,
        tuple(sender.place for sender in active),
        {} if natural else dict(sides),
        sides,
        ("grid" if first.place.beyond else "plant") if at_plants else None,
    )
