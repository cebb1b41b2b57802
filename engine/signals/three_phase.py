"""Which waveforms are the three phases of one signal, and which voltage goes with which current."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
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
# Three waveforms are balanced if, over the first stretch, one sequence is this share of the largest of them.
_BALANCED, _EXAMINED_S = 0.8, 0.1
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
        phase = _phase(channel)
        between_phases = len(phase) == 2 or channel.between == "LL"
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
            found.append(
                Waveform(replace(shared, name=name, quantity=quantity, between="LN"), trio, "", between_phases)
            )
        found += [
            Waveform(replace(channels[row], quantity=shared.quantity), (row,), phase, between_phases)
            for phase, row in members
            if not (trios and phase)
        ]
    return sorted(found, key=lambda waveform: waveform.rows)


def with_phases_from_values(
    channels: Sequence[Channel], found_hz: dict[int, float], values_of: Callable[[int], np.ndarray], rate_hz: float
) -> list[Channel]:
    """Names such as `U1` or `IR` give no phase, so three like waveforms in a row get theirs if they are balanced.

    `found_hz` has the fundamental of each row that is a waveform.
    """
    channels = list(channels)
    for first in sorted(found_hz):
        rows = [row for row in range(first, first + 3) if row in found_hz and not _phase(channels[row])]
        if len(rows) < 3 or len({replace(channels[row], name="") for row in rows}) > 1:
            continue
        values = np.array([values_of(row) for row in rows])
        values = np.nan_to_num(values[:, np.isfinite(values[0]).argmax() :][:, : round(_EXAMINED_S * rate_hz)])
        phasors = values @ np.exp(-2j * np.pi * found_hz[first] * np.arange(values.shape[1]) / rate_hz)
        if max(abs(SPACE_VECTOR @ phasors), abs(SPACE_VECTOR.conj() @ phasors)) > 2 * _BALANCED * abs(phasors).max():
            for row, phase in zip(rows, "abc", strict=True):
                channels[row] = replace(channels[row], phase=phase)
    return channels


def _phase(channel: Channel) -> str:
    named = _BETWEEN_PHASES.search(channel.name)
    return phase_of(channel) or (named[1].lower() if named else "")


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
