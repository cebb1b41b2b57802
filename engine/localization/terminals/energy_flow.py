"""Dissipating energy flow: a source sends out the energy that damping takes in. It needs no model of the grid."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from engine.localization.phasors import Phasors
from engine.recording import Quantity

# A second sender counts as a source of its own from this share of the first one's energy.
SECOND_SOURCE_SHARE = 0.4


@dataclass(frozen=True)
class Flow:
    bus: str
    branch: str
    far_bus: str | None
    # Positive where energy leaves `bus`.
    power: float


@dataclass(frozen=True)
class Sender:
    """A metered bus that sends out more energy than it takes in, or a line through which energy arrives at one."""

    bus: str
    power: float
    beyond: str | None = None
    far_bus: str | None = None


def energy_flows(lines: Sequence[Phasors], far_buses: dict[tuple[str, str], str | None]) -> list[Flow]:
    """The mean slope of the integral of `dP dθ + dQ d(ln V)` at each terminal, over an event's spectral lines."""
    powers: defaultdict[tuple[str, str], float] = defaultdict(float)
    for phasors in lines:
        for quantity, bus, branch in phasors.readings:
            if quantity is Quantity.ACTIVE_POWER and (Quantity.VOLTAGE_ANGLE, bus, "") in phasors.readings:
                angle, voltage = phasors.of(Quantity.VOLTAGE_ANGLE, bus), phasors.of(Quantity.VOLTAGE, bus)
                active, reactive = phasors.of(quantity, bus, branch), phasors.of(Quantity.REACTIVE_POWER, bus, branch)
                work = active * angle.conjugate() + reactive * voltage.conjugate()
                powers[bus, branch] += phasors.s.imag / 2 * work.imag

    # A line that is metered at two buses under one name joins them.
    ends = defaultdict(set)
    for bus, branch in powers:
        ends[branch].add(bus)
    flows = []
    for (bus, branch), power in powers.items():
        others = ends[branch] - {bus}
        flows.append(
            Flow(bus, branch, far_buses.get((bus, branch)) or (others.pop() if len(others) == 1 else None), power)
        )
    return flows


def find_senders(flows: Sequence[Flow]) -> list[Sender]:
    """Strongest first. Buses are ranked by their net energy, since lines in series carry the same."""
    metered = {flow.bus for flow in flows}
    pairs = {(flow.bus, flow.far_bus) for flow in flows}
    net: defaultdict[str, float] = defaultdict(float)
    arriving = defaultdict(list)
    for flow in flows:
        net[flow.bus] += flow.power
        if flow.far_bus not in metered:
            arriving[flow.far_bus or (flow.bus, flow.branch)].append(flow)
        elif (flow.far_bus, flow.bus) not in pairs:
            net[flow.far_bus] -= flow.power
    senders = [Sender(bus, power) for bus, power in net.items()]
    for lines in arriving.values():
        main = min(lines, key=lambda flow: flow.power)
        senders.append(Sender(main.bus, -sum(flow.power for flow in lines), main.branch, main.far_bus))
    return sorted((sender for sender in senders if sender.power > 0), key=lambda sender: -sender.power)


def independent_senders(senders: Sequence[Sender], flows: Sequence[Flow]) -> list[Sender]:
    """The first, and other strong ones that are a plant's terminals. Any other may only pass on what it gets unseen."""
    links = {frozenset((flow.bus, flow.far_bus or flow.branch)) for flow in flows}
    neighbours = Counter(bus for link in links for bus in link)
    plants = [sender for sender in senders if not sender.beyond and neighbours[sender.bus] == 1]
    if not senders or senders[0] not in plants:
        return list(senders[:1])
    return [sender for sender in plants if sender.power >= SECOND_SOURCE_SHARE * senders[0].power]
