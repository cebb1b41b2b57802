"""One ranked list of an oscillation's sources, from whichever methods the meters, the grid and the models allow."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from engine.errors import InputError
from engine.grids import Grid
from engine.grids.matching import Corrections, Meters, match_meters
from engine.localization.opinions import POOR_DAMPING, Opinion, Place, energy_opinion
from engine.localization.phasors import Phasors, measure_phasors
from engine.localization.results import Confidence, Localization, LocatedEvent, Source
from engine.localization.terminals.energy_flow import Flow, energy_flows
from engine.recording import Channel, Quantity, Recording

TITLES = {"energy_flow": "Energy flow", "response_matching": "Response matching", "lcgs_net": "LCGS-Net"}
WEIGHTS = {"energy_flow": 0.15, "response_matching": 0.7, "lcgs_net": 0.15}
MOST_SOURCES = 10
MOST_LINES = 2
# A harmonic is used from this share of the strongest line's swing in power.
STRONG_LINE_SHARE = 0.3
# A ringdown that dies this fast only gives back what the disturbance put in.
WELL_DAMPED = 0.03
# How many unmetered branches away a bus may be, and still be what energy flow points at.
HOPS_BEHIND = 3


def locate(
    recording: Recording,
    start_s: float,
    end_s: float,
    frequency_hz: float,
    grid: Grid | None = None,
    localizer: Path | None = None,
    *,
    harmonics_hz: Sequence[float] = (),
    natural: bool = False,
    matches: Corrections = None,
) -> LocatedEvent:
    """Where an event in a prepared recording comes from. A method that cannot be used leaves a note."""
    recording = _without_meters(recording, {meter for meter, name in (matches or {}).items() if not name})
    lines = _strong_lines(recording, start_s, end_s, [frequency_hz, *harmonics_hz[:4]])
    flows = energy_flows(lines, {(c.bus or "", c.branch or ""): c.far_bus for c in recording.channels})
    metered = {channel.bus for channel in recording.channels if channel.bus}
    notes = ["LCGS-Net was not used: it needs the grid that it was trained on"] if localizer and not grid else []
    with_grid: dict[str, Callable[[], Opinion]] = {}
    if grid and (meters := _match(recording, grid, matches, notes)):
        # Energy flow alone needs no SciPy, which is slow to import.
        from engine.localization.grid_opinions import model_opinion, network_opinion
        from engine.localization.lcgs.localizer import bundled_localizer

        flows = [_on_grid(flow, grid, meters) for flow in flows]
        metered = {grid.buses[meters.buses[bus]] if bus in meters.buses else bus for bus in metered}
        # The onset is known only roughly, so the last stretch before it is left out.
        before_s, line_hz = min(start_s - recording.time_s[0], 60 / frequency_hz), abs(lines[0].s) / (2 * np.pi)
        earlier = partial(measure_phasors, recording, start_s - before_s, start_s - before_s / 4, line_hz)
        with_grid["response_matching"] = partial(model_opinion, grid, meters, lines, natural, earlier)
        if localizer := localizer or bundled_localizer(grid):
            with_grid["lcgs_net"] = partial(network_opinion, grid, meters, lines[0], localizer)
    methods: dict[str, Callable[[], Opinion]] = {"energy_flow": partial(energy_opinion, flows), **with_grid}
    if natural and -lines[0].s.real > WELL_DAMPED * abs(lines[0].s):
        methods, notes = {}, ["A ringdown that is this well damped has no source: nothing is feeding it"]

    opinions: dict[str, Opinion] = {}
    for name, method in methods.items():
        try:
            opinions[name] = method()
        except InputError as error:
            notes.append(f"{TITLES[name]} was not used: {error}")
    if grid and "energy_flow" in opinions and (others := [opinions[name] for name in with_grid if name in opinions]):
        opinions["energy_flow"] = _follow_lines(opinions["energy_flow"], others, flows, grid)
    sources = _rank(opinions, natural, metered)
    bus_scores: defaultdict[str, float] = defaultdict(float)
    for source in sources:
        place = Place(source["bus"], source["beyond"])
        far = next((flow.far_bus for flow in flows if (flow.bus, flow.branch) == place), None)
        bus_scores[far or place.bus] = max(bus_scores[far or place.bus], source["score"])
    largest = max((abs(flow.power) for flow in flows), default=0) or 1
    localization: Localization = {
        "confidence": _confidence(sources, opinions),
        "methods": [{"name": name, "title": TITLES[name], "says": opinion.says} for name, opinion in opinions.items()],
        "notes": [f"{note}." for note in notes],
        "flows": [
            {"bus": flow.bus, "far_bus": flow.far_bus, "branch": flow.branch, "flow": round(flow.power / largest, 4)}
            for flow in sorted(flows, key=lambda flow: -abs(flow.power))
        ],
        "bus_scores": dict(bus_scores),
        "metered_buses": sorted(metered),
    }
    return {"sources": sources[:MOST_SOURCES], "localization": localization}


def _without_meters(recording: Recording, left_out: set[str]) -> Recording:
    channels = (Channel(c.name) if {c.bus, c.branch} & left_out else c for c in recording.channels)
    return replace(recording, channels=tuple(channels))


def _strong_lines(recording: Recording, start_s: float, end_s: float, frequencies_hz: list[float]) -> list[Phasors]:
    lines = [measure_phasors(recording, start_s, end_s, hertz) for hertz in frequencies_hz]
    swings = np.array(
        [np.linalg.norm([line.of(*key) for key in line.readings if key[0] is Quantity.ACTIVE_POWER]) for line in lines]
    )
    strongest = np.argsort(-swings, kind="stable")[:MOST_LINES]
    return [
        lines[index] for index in strongest if index == strongest[0] or swings[index] > STRONG_LINE_SHARE * swings.max()
    ]


def _match(recording: Recording, grid: Grid, matches: Corrections, notes: list[str]) -> Meters | None:
    """The meters on the grid, or None where the recording is not of this grid."""
    meters = match_meters(recording.channels, grid, matches)
    # Small bus numbers match most grids by chance, but then the lines between them do not.
    lines = {(c.bus, c.branch) for c in recording.channels if c.far_bus and c.bus in meters.buses}
    if not meters.buses:
        notes.append(f"None of the recording's meters matches a bus of {grid.name}, so the grid was not used")
    elif len(meters.terminals) < sum(branch in meters.unmatched for _, branch in lines):
        notes.append(f"Most of the recording's lines are not in {grid.name}, so the grid was not used")
    else:
        if meters.unmatched:
            listed = ", ".join(meters.unmatched[:5]) + (" and others" if len(meters.unmatched) > 5 else "")
            notes.append(f"These meters match nothing in {grid.name}, and count in energy flow only: {listed}")
        return meters
    return None


def _on_grid(flow: Flow, grid: Grid, meters: Meters) -> Flow:
    if (terminal := meters.terminals.get((flow.bus, flow.branch))) is not None:
        end, branch = divmod(terminal, len(grid.circuits))
        flow = replace(flow, far_bus=grid.buses[grid.branch_ends[branch, 1 - end]])
    return replace(flow, bus=grid.buses[meters.buses[flow.bus]]) if flow.bus in meters.buses else flow


def _follow_lines(energy: Opinion, others: Sequence[Opinion], flows: Sequence[Flow], grid: Grid) -> Opinion:
    """Energy flow cannot see past its last meter. Hand its vote to the buses there that other methods suspect."""
    metered = {frozenset((flow.bus, flow.far_bus)) for flow in flows}
    neighbours: defaultdict[str, set[str]] = defaultdict(set)
    for ends in grid.branch_ends.tolist():
        first, second = (grid.buses[end] for end in ends)
        if {first, second} not in metered:
            neighbours[first].add(second)
            neighbours[second].add(first)
    far_buses = {Place(flow.bus, flow.branch): flow.far_bus for flow in flows}
    scores: defaultdict[Place, float] = defaultdict(float)
    for place, score in energy.scores.items():
        near = {(far_buses[place] or "") if place.beyond else place.bus}
        for _ in range(HOPS_BEHIND):
            near = near.union(*(neighbours[bus] for bus in near))
        suspicion = {bus: sum(other.scores.get(bus, 0) for other in others) for bus in map(Place, sorted(near))}
        total = sum(suspicion.values())
        if total < 0.1:
            scores[place] += score
            continue
        for bus, share in suspicion.items():
            scores[bus] = min(1, scores[bus] + score * share / total)
    return replace(energy, scores=dict(scores))


def _rank(opinions: Mapping[str, Opinion], natural: bool, metered: set[str]) -> list[Source]:
    if not any(opinion.scores for opinion in opinions.values()):
        return []
    total = sum(WEIGHTS[name] for name in opinions)
    scores: defaultdict[Place, float] = defaultdict(float)
    for name, opinion in opinions.items():
        for place, score in opinion.scores.items():
            scores[place] += score * WEIGHTS[name] / total
    best = max(scores, key=scores.__getitem__)
    leader = opinions[max(opinions, key=WEIGHTS.__getitem__)]
    # The leading method's further sources stand only if its first one does.
    active = leader.active if best in leader.active else (best,)
    ranked = [*active, *sorted(scores.keys() - active, key=lambda place: (-scores[place], str(place)))]
    return [
        {
            "bus": place.bus,
            "kind": leader.kinds.get(place, POOR_DAMPING if natural else None),
            "score": round(scores[place], 4),
            "beyond": place.beyond,
            "active": place in active,
            "metered": not place.beyond and place.bus in metered,
            "methods": {name: round(opinion.scores.get(place, 0.0), 4) for name, opinion in opinions.items()},
        }
        for place in ranked
        if place in active or scores[place] >= 1e-3
    ]


def _confidence(sources: Sequence[Source], opinions: Mapping[str, Opinion]) -> Confidence | None:
    """Only a model can be sure: energy flow alone is misled by exciters and by what it cannot see."""
    if not sources:
        return None
    score = sources[0]["score"]
    if score >= 0.8 and "response_matching" in opinions:
        return "high"
    return "medium" if score >= 0.5 else "low"
