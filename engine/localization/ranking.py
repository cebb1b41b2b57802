"""One ranked list from several methods' opinions."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from engine.grids import Grid
from engine.localization.opinions import Opinion, Place
from engine.localization.results import Confidence, Source
from engine.localization.terminals.energy_flow import Flow

# How many unmetered branches away a bus may be, and still be what the meters point at.
HOPS_BEHIND = 3


def follow_lines(energy: Opinion, others: Sequence[Opinion], flows: Sequence[Flow], grid: Grid) -> Opinion:
    """The meters cannot see past the last of them. Hand their vote to the buses there that other methods suspect."""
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
        near = {(far_buses.get(place) or "") if place.beyond else place.bus}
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


def rank(
    opinions: Mapping[str, Opinion], weights: Mapping[str, float], kind: str | None, metered: set[str]
) -> list[Source]:
    """`kind` is that of a source to which the leading method gives none."""
    if not any(opinion.scores for opinion in opinions.values()):
        return []
    total = sum(weights[name] for name in opinions)
    scores: defaultdict[Place, float] = defaultdict(float)
    for name, opinion in opinions.items():
        for place, score in opinion.scores.items():
            scores[place] += score * weights[name] / total
    best = max(scores, key=scores.__getitem__)
    leader = opinions[max(opinions, key=weights.__getitem__)]
    # The leading method's further sources stand only if its first one does.
    active = leader.active if best in leader.active else (best,)
    ranked = [*active, *sorted(scores.keys() - active, key=lambda place: (-scores[place], str(place)))]
    return [
        {
            "bus": place.bus,
            "kind": leader.kinds.get(place, kind),
            "side": next((opinion.sides[place] for opinion in opinions.values() if place in opinion.sides), None),
            "score": round(scores[place], 4),
            "beyond": place.beyond,
            "active": place in active,
            "metered": not place.beyond and place.bus in metered,
            "methods": {name: round(opinion.scores.get(place, 0.0), 4) for name, opinion in opinions.items()},
        }
        for place in ranked
        if place in active or scores[place] >= 1e-3
    ]


def confidence(sources: Sequence[Source], opinions: Mapping[str, Opinion]) -> Confidence | None:
    """Only a model can be sure: the meters alone are misled by what they cannot see."""
    if not sources:
        return None
    score = sources[0]["score"]
    if score >= 0.8 and "response_matching" in opinions:
        return "high"
    return "medium" if score >= 0.5 else "low"
