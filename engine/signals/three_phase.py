"""Which waveforms are the three phases of one signal, and which voltage goes with which current."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from os.path import commonprefix

import numpy as np

from engine.formats.naming import ANGLE_OF, describe, phase_of
from engine.recording import Channel, Quantity

# Times phases A, B and C it gives their space vector, in which a positive-sequence tone turns forward.
SPACE_VECTOR = 2 / 3 * np.exp(2j * np.pi * np.arange(3) / 3)
# Times the space vector of the voltages between phases, it gives that of the voltages to ground. It holds for the
# positive sequence; for the negative one it is conjugated.
TO_GROUND = np.exp(-1j * np.pi / 6) / np.sqrt(3)
_BETWEEN_PHASES = re.compile(r"(?i)(?<![a-z])[uv][ _.]?(ab|bc|ca)(?![a-z])")


@dataclass(frozen=True)
class Waveform:
    """Three phases of one voltage or current, or a channel that has no such partners."""

    # Named for all its phases, with the quantity that they carry.
    channel: Channel
    # The rows of phases A, B and C, or the one row.
    rows: tuple[int, ...]
    # The phase of a lone channel, where its name gives one.
    phase: str = ""
    between_phases: bool = False

    @property
    def is_three_phase(self) -> bool:
        return len(self.rows) == 3


def group_phases(channels: Sequence[Channel], rows: Sequence[int]) -> list[Waveform]:
    """Channels of one quantity, unit and place make a set where their names give each phase equally often."""
    magnitudes = {channel.name: channel.quantity for channel in channels if channel.derived}
    alike: defaultdict[tuple[Channel, bool], list[tuple[str, int]]] = defaultdict(list)
    for row in rows:
        channel = channels[row]
        named = _BETWEEN_PHASES.search(channel.name)
        phase = phase_of(channel) or (named[1].lower() if named else "")
        between_phases = len(phase) == 2 or channel.between == "LL"
        if named:
            channel = replace(channel, quantity=Quantity.VOLTAGE)
        kinds = (
            channel.quantity,
            magnitudes.get(f"{channel.name} magnitude"),
            describe(channel.name, channel.unit).quantity,
        )
        kind = next((kind for kind in kinds if kind in ANGLE_OF), Quantity.OTHER)
        shared = replace(channel, name="", quantity=kind, phase="", reversed=False)
        alike[shared, between_phases].append((phase[0] if len(phase) in (1, 2) else "", row))

    found = []
    for (shared, between_phases), members in alike.items():
        by_phase = [[row for phase, row in members if phase == letter] for letter in "abc"]
        trios = list(zip(*by_phase, strict=True)) if len(set(map(len, by_phase))) == 1 else []
        for trio in trios:
            name = _joint_name([channels[row].name for row in trio])
            quantity = magnitudes.get(f"{name} magnitude", shared.quantity)
            between = "LN" if between_phases else shared.between
            found.append(
                Waveform(replace(shared, name=name, quantity=quantity, between=between), trio, "", between_phases)
            )
        found += [
            Waveform(replace(channels[row], quantity=shared.quantity), (row,), phase, between_phases)
            for phase, row in members
            if not (trios and phase)
        ]
    return sorted(found, key=lambda waveform: waveform.rows)


def _joint_name(names: list[str]) -> str:
    """`POI VA (kV)` and its partners make `POI VABC (kV)`."""
    head, tail = commonprefix(names), commonprefix([name[::-1] for name in names])[::-1]
    own = [name[len(head) : len(name) - len(tail)] for name in names]
    return head + ("" if max(map(len, own)) == 1 else "/").join(own) + tail


def pair_terminals(waveforms: Sequence[Waveform]) -> list[tuple[Waveform, Waveform]]:
    """Each current with its voltage: that of its line, or else of its bus, or else the only one that there is.

    Beside three phases, lone channels are neutrals and the like, and are left out.
    """
    whole = {(one.channel.bus, one.channel.quantity) for one in waveforms if one.is_three_phase}
    usable = [one for one in waveforms if one.is_three_phase or (one.channel.bus, one.channel.quantity) not in whole]
    pairs: dict[tuple[str | None, str | None], tuple[Waveform, Waveform]] = {}
    for current in (one for one in usable if one.channel.quantity is Quantity.CURRENT):
        fitting = [
            one
            for one in usable
            if one.channel.quantity is Quantity.VOLTAGE
            and (one.is_three_phase, one.phase) == (current.is_three_phase, current.phase)
            and (one.is_three_phase or not one.between_phases)
        ]
        bus, branch = current.channel.bus, current.channel.branch
        at_bus = [one for one in fitting if one.channel.bus == bus]
        on_line = [one for one in at_bus if one.channel.branch == branch]
        # A voltage at a station with currents of its own is that station's.
        metered = {one.channel.bus for one in usable if one.channel.quantity is Quantity.CURRENT}
        shared = fitting if len(fitting) == 1 and fitting[0].channel.bus not in metered else []
        if voltages := on_line or at_bus or shared:
            pairs.setdefault((bus, branch), (voltages[0], current))
    return list(pairs.values())
