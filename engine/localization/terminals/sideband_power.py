"""The source of an oscillation in the waveforms: the plant that sends out power at its sidebands.

Whatever is passive has a positive resistance at every frequency, and takes that power in. Each terminal is judged on
its own voltage and current, so recorders' clocks need not agree.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from engine.localization.opinions import Opinion, Place, Unusable
from engine.localization.results import THIS_PLANT
from engine.localization.terminals.energy_flow import MOST_DRAWN, Flow
from engine.signals.powers import SOLE_BRANCH
from engine.signals.sidebands import Sidebands, Signal
from engine.signals.three_phase import pair_terminals

# Converters near the fundamental are not passive, so a neighbour may send out more than the source. The log odds of a
# plant weigh its power and the log of its current, each as a share of the largest, and its lead.
POWER_WEIGHT, CURRENT_WEIGHT, LEAD_WEIGHT = 2.0, 3.5, 24.0
# A plant that takes in power is a suspect only with this lead, and this share of the largest current.
LEAST_LEAD, LEAST_CURRENT = 0.07, 0.15
MOST_LEAD = 0.3
# The source is in the grid if the suspects send out less than this share of what the other plants take in.
LEAST_SENT = 0.1
# The oscillation is rising while a terminal's voltage swings between these shares of its full swing.
_RISING = (0.1, 0.6)
# A lead counts half where noise alone could make one this large.
_NOISY_LEAD = 0.06
# A frame holds a fault if the fundamental voltage is this far from its usual size.
_FAULT = 0.12
# A current is too small to show a direction below this share of the largest.
_IDLE = 0.02
# A bus has something that is not metered where its feeders' swings leave over this share of the largest.
_UNMETERED = 0.1
# That no plant is the source says little about where it is.
_GRID_SCORE = 0.6


@dataclass(frozen=True)
class Suspect:
    """A plant, a feeder, or all that is unmetered at a bus. Arrays are sidebands by frames; zero if not measured."""

    place: Place
    # What lies on the other side of its meter.
    outside: Place
    voltage: np.ndarray
    # Out of it.
    current: np.ndarray
    # The power that it sends out at the fundamental, in shares of its apparent power.
    output: float
    # The fundamental's peak voltage.
    level: float
    # Whether the values are in kilovolts and amperes, and not as the file has them.
    is_physical: bool
    # The terminal that it is metered at; None for the rest of a bus.
    flow: Flow | None = None

    @cached_property
    def peak_current(self) -> np.ndarray:
        """Each sideband's amplitude when the oscillation is largest."""
        squares = abs(self.current) ** 2
        return np.sqrt(squares.sum(axis=1) / (squares.sum() or 1) * _full(squares.sum(axis=0)))

    @cached_property
    def impedance(self) -> np.ndarray:
        """Looking into it, at each sideband."""
        return -(self.voltage * self.current.conj()).sum(axis=1) / ((abs(self.current) ** 2).sum(axis=1) + 1e-300)

    @property
    def powers(self) -> np.ndarray:
        """What three phases send out at each sideband when the oscillation is largest, in kW if physical."""
        return -1.5 * self.impedance.real * self.peak_current**2

    @property
    def lead(self) -> float:
        """The log of how much larger its current is for its voltage during the rise than at full swing.

        A neighbour's current follows its voltage. The source's comes first, and is the one that meets a limit.
        """
        voltage, current = np.linalg.norm(self.voltage, axis=0), np.linalg.norm(self.current, axis=0)
        full = _full(voltage)
        risen = int(np.argmax(voltage > _RISING[1] * full))
        quiet = np.flatnonzero(voltage[:risen] <= _RISING[0] * full)
        rising, held = slice(quiet[-1] + 1 if len(quiet) else 0, risen), voltage > 0.9 * full
        if not (current[rising].any() and current[held].any()):
            return 0.0
        lead = np.log(current[rising].sum() / voltage[rising].sum() * voltage[held].sum() / current[held].sum())
        # The ratio's scatter at full swing tells how much noise the smaller frames of the rise hold.
        ratios = current[held] / voltage[held]
        noise = np.median(abs(ratios / (np.median(ratios) or 1) - 1)) * full / voltage[rising].mean()
        return float(lead / (1 + (noise / _NOISY_LEAD) ** 2))

    def turned(self) -> "Suspect":
        """With its current counted the other way."""
        return replace(self, current=-self.current, output=-self.output)


def _full(sizes: np.ndarray) -> float:
    """The size that the larger frames reach, which one stray frame does not set."""
    return float(np.quantile(sizes[sizes > 0.2 * sizes.max()], 0.7)) if sizes.any() else 0.0


def find_suspects(sidebands: Sidebands) -> list[Suspect]:
    signals = {signal.waveform: signal for signal in sidebands.signals}
    by_bus: defaultdict[str, list[tuple[Signal, Signal]]] = defaultdict(list)
    for voltage, current in pair_terminals(list(signals)):
        by_bus[voltage.channel.bus or ""].append((signals[voltage], signals[current]))
    largest = max((_amperes(current) for pairs in by_bus.values() for _, current in pairs), default=0)
    lone, suspects = [], []
    for bus, pairs in by_bus.items():
        feeders = [_feeder(bus, voltage, current, largest) for voltage, current in pairs]
        if len(feeders) == 1:
            lone.append(feeders[0])
        else:
            suspects += _at_one_bus(feeders)
    # An idle plant's current is taken to be counted as most of the others are.
    usual = sum(np.sign(feeder.output) for feeder in lone if abs(feeder.output) > MOST_DRAWN)
    return [_plant(feeder, usual) for feeder in lone] + suspects


def _amperes(current: Signal) -> float:
    return current.level * (current.to_kv_or_a or 1)


def _feeder(bus: str, voltage: Signal, current: Signal, largest: float) -> Suspect:
    """What lies beyond a terminal whose current leaves its bus."""
    good = np.isfinite(current.fundamental) & (abs(abs(voltage.fundamental) - voltage.level) <= _FAULT * voltage.level)
    apparent = np.sum(voltage.fundamental[good] * current.fundamental[good].conj())
    output = -apparent.real / abs(apparent) if apparent and _amperes(current) > _IDLE * largest else 0.0
    meter, bus = current.waveform.channel, bus or current.waveform.channel.bus or THIS_PLANT
    branch = meter.branch or (meter.bus if meter.bus != bus else None) or SOLE_BRANCH
    # A current that is named for no branch, and not for its voltage's bus, is named for its plant.
    if meter.bus and meter.bus != bus and not meter.branch:
        place, outside = Place(meter.bus), Place(bus, SOLE_BRANCH)
    else:
        place, outside = Place(bus, branch), Place(bus)
    is_physical = bool(voltage.to_kv_or_a and current.to_kv_or_a)
    to_kv, to_a = (signal.to_kv_or_a or 1 if is_physical else 1 for signal in (voltage, current))
    frames = np.where(good, to_kv * voltage.frames, 0), np.where(good, -to_a * current.frames, 0)
    flow = Flow(bus, branch, meter.far_bus, 0.0)
    return Suspect(place, outside, *frames, float(output), to_kv * voltage.level, is_physical, flow)


def _plant(feeder: Suspect, usual: float) -> Suspect:
    """A bus with one terminal is a plant's meter, and the plant is on the side that the power comes from."""
    assert feeder.flow
    is_beyond = feeder.output > MOST_DRAWN or (abs(feeder.output) <= MOST_DRAWN and usual > 0)
    if feeder.flow.branch == SOLE_BRANCH:
        plant = feeder if is_beyond else feeder.turned()
        return replace(plant, place=feeder.outside, outside=feeder.place)
    if not feeder.place.beyond:
        return feeder if is_beyond or abs(feeder.output) <= MOST_DRAWN else feeder.turned()
    return (
        feeder if feeder.output > MOST_DRAWN else replace(feeder.turned(), place=feeder.outside, outside=feeder.place)
    )


def _at_one_bus(feeders: list[Suspect]) -> list[Suspect]:
    """Feeders' currents leave the bus, unless fewer loads would be sources if they entered it."""

    def loads_that_send(feeders: list[Suspect]) -> int:
        most = max(abs(feeder.powers.sum()) for feeder in feeders)
        return sum(feeder.output < -MOST_DRAWN and feeder.powers.sum() > _IDLE * most for feeder in feeders)

    # Where the file names each line's far end, it is taken at its word.
    if not any(feeder.flow and feeder.flow.far_bus for feeder in feeders):
        feeders = min(feeders, [feeder.turned() for feeder in feeders], key=loads_that_send)
    first = feeders[0]
    rest = replace(first, place=first.outside, current=-np.sum([one.current for one in feeders], axis=0), flow=None)
    is_open = rest.peak_current.sum() > _UNMETERED * max(feeder.peak_current.sum() for feeder in feeders)
    return feeders + [rest] * bool(is_open)


def sideband_flows(suspects: Sequence[Suspect]) -> list[Flow]:
    """The sidebands' power that leaves each terminal's bus."""
    return [
        replace(one.flow, power=float(one.powers.sum()) * (1 if one.place == Place(one.flow.bus) else -1))
        for one in suspects
        if one.flow
    ]


def sideband_opinion(suspects: Sequence[Suspect], kind: str | None, is_fed: bool) -> Opinion:
    """`is_fed` is false for an oscillation that dies away, which need have no source."""
    if not suspects:
        message = (
            "no current has a voltage of the same phases to go with it. Set which channels are voltages and currents "
            "(--quantities), and give each current the bus of its voltage (--buses)"
        )
        raise Unusable(message, "channels")
    # What comes from another metered bus is judged there.
    buses = {one.place.bus for one in suspects if not one.place.beyond}
    suspects = [
        one for one in suspects if not (one.place.beyond and one.flow and one.flow.far_bus in buses)
    ] or suspects
    powers = np.array([one.powers.sum() for one in suspects])
    # Times the voltage, currents on the two sides of a transformer compare.
    currents = np.array([np.linalg.norm(one.peak_current) * one.level for one in suspects])
    currents /= currents.max() or 1
    leads = np.clip([one.lead for one in suspects], -MOST_LEAD, MOST_LEAD)
    suspected = (powers > LEAST_SENT * -powers[powers < 0].sum()) | ((leads > LEAST_LEAD) & (currents > LEAST_CURRENT))
    # Near the fundamental its neighbours' controls may all send out power, some of which the source then takes in.
    largest = int(currents.argmax())
    suspected[largest] |= suspects[largest].output > MOST_DRAWN and 1 < suspected.sum() == len(suspects) - 1
    at_plants = all(one.flow and one.output >= -MOST_DRAWN for one in suspects)
    if not suspected.any():
        if not is_fed or not powers.any():
            return Opinion("No plant sends out power at the sidebands: the oscillation is dying away.", {})
        taker = suspects[int(powers.argmin())]
        says = f"Every metered plant takes in power at the sidebands, {taker.place} the most. It comes from the grid."
        return Opinion(says, {taker.outside: _GRID_SCORE}, (taker.outside,), origin="grid" if at_plants else None)
    odds = POWER_WEIGHT * powers / abs(powers).max() + CURRENT_WEIGHT * np.log(currents + 1e-9) + LEAD_WEIGHT * leads
    shares = np.exp(odds - odds[suspected].max()) * suspected
    scores = {one.place: float(share / shares.sum()) for one, share in zip(suspects, shares, strict=True) if share}
    best = int(shares.argmax())
    place = suspects[best].place
    reasons = [
        "sends out the most power at the sidebands" * (best == int(powers.argmax()) and bool(powers[best] > 0))
        or "sends out power at the sidebands" * bool(powers[best] > 0),
        "carries the largest current there" * (best == largest),
        "was ahead of its voltage as the oscillation rose" * bool(leads[best] > LEAST_LEAD),
    ]
    if place.beyond == SOLE_BRANCH:
        return Opinion(f"The metered feeders take in what {place} sends out.", scores, (place,), origin="grid")
    subject = f"What lies {place}" if place.beyond else f"The plant at {place}"
    says = f"{subject} {', and '.join(filter(None, reasons))}."
    kinds = dict.fromkeys(scores, kind) if kind else {}
    return Opinion(says, scores, (place,), kinds, origin="plant" if at_plants else None)
