"""Which of a grid's buses and branches a recording's meters stand at, by name and by the user's corrections.

Corrections map a meter's bus or branch to the grid's, or to "" to leave that meter out.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from engine.grids.grid import Grid
from engine.recording import Channel

Corrections = Mapping[str, str] | None
# "12", "Bus 12", "BUS_0012" or "12 HANFORD", but not a substation's "Sub:12".
BUS_NUMBER = re.compile(r"(?:bus[\W_]*)?0*(\d+)(?:[ |_].*)?", re.IGNORECASE)
LINE_NAME = re.compile(r"(?:line|branch|l)?[ _]?(\d+)[-_](\d+)(?:[-_]\w{1,2})?", re.IGNORECASE)


@dataclass(frozen=True)
class Meters:
    # A meter's bus to the position of the grid's.
    buses: dict[str, int]
    # A meter's bus and branch to the grid's terminal.
    terminals: dict[tuple[str, str], int]
    unmatched: tuple[str, ...]


def match_meters(channels: Sequence[Channel], grid: Grid, matches: Corrections = None) -> Meters:
    buses, branches = _match(channels, grid.buses, grid.bus_names, grid.branches, matches or {})
    index = {name: position for position, name in enumerate(grid.branches)}
    terminals = {}
    for (bus, branch), name in branches.items():
        if name:
            at_second_end = grid.buses[grid.branch_ends[index[name], 1]] == buses[bus]
            terminals[bus, branch] = index[name] + at_second_end * len(index)
    unmatched = [bus for bus, name in buses.items() if not name] + [
        key[1] for key, name in branches.items() if not name
    ]
    positions = {bus: grid.position[name] for bus, name in buses.items() if name}
    return Meters(positions, terminals, tuple(unmatched))


def match_table(
    channels: Sequence[Channel],
    buses: Sequence[str],
    bus_names: Sequence[str],
    branches: Sequence[str],
    matches: Corrections = None,
) -> list[dict[str, str | None]]:
    """One row for each metered bus and branch, for a page on which to correct them."""
    at_buses, at_branches = _match(channels, buses, bus_names, branches, matches or {})
    by_branch: dict[str, str | None] = {}
    for (_, branch), name in at_branches.items():
        by_branch[branch] = by_branch.get(branch) or name
    return [
        {"meter": meter, "kind": kind, "match": name}
        for kind, found in (("bus", at_buses), ("branch", by_branch))
        for meter, name in found.items()
    ]


def _match(
    channels: Sequence[Channel],
    buses: Sequence[str],
    bus_names: Sequence[str],
    branches: Sequence[str],
    matches: Mapping[str, str],
) -> tuple[dict[str, str | None], dict[tuple[str, str], str | None]]:
    uses = Counter(map(_plain, bus_names))
    named = {_plain(name): bus for bus, name in zip(buses, bus_names, strict=True) if uses[_plain(name)] == 1}
    named |= {_plain(bus): bus for bus in buses}
    known = set(buses)

    def find_bus(meter: str) -> str | None:
        number = BUS_NUMBER.fullmatch(meter)
        guesses = [matches[meter]] if matches.get(meter) else [meter, number and number[1], named.get(_plain(meter))]
        return next((guess for guess in guesses if guess in known), None)

    circuits: defaultdict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    touching = set()
    for name in branches:
        pair, _, circuit = name.rpartition("-")
        # A bus's own name may hold dashes.
        for dash in re.finditer("-", pair):
            first, second = pair[: dash.start()], pair[dash.end() :]
            if {first, second} <= known:
                circuits[first, second][circuit] = circuits[second, first][circuit] = name
                touching |= {(first, name), (second, name)}

    at_buses = {c.bus: None if matches.get(c.bus) == "" else find_bus(c.bus) for c in channels if c.bus}
    at_branches: dict[tuple[str, str], str | None] = {}
    for channel in channels:
        if channel.bus and channel.branch:
            near = at_buses[channel.bus] or ""
            parallel = circuits.get((near, find_bus(channel.far_bus or _far_end(channel.branch, near)) or ""), {})
            only = next(iter(parallel.values())) if len(parallel) == 1 else None
            guess = matches.get(channel.branch, parallel.get(channel.branch.rpartition("-")[2], only or channel.branch))
            at_branches[channel.bus, channel.branch] = guess if (near, guess) in touching else None
    return at_buses, at_branches


def _far_end(branch: str, near: str) -> str:
    """A recorder names a line by its two buses, in either order, and perhaps its circuit."""
    ends = LINE_NAME.fullmatch(branch)
    return {ends[1]: ends[2], ends[2]: ends[1]}.get(near, "") if ends else ""


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold() or "?"
