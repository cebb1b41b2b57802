"""One ranked list from several methods' opinions."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from engine.grids import Grid
from engine.localization.opinions import Opinion, Place
from engine.localization.results import POOR_DAMPING, Confidence, Source
from engine.localization.terminals.energy_flow import Flow

# How many unmetered branches away a bus may be, and still be what the meters point at.
HOPS_BEHIND = 3
# How often each method puts a true source first, where no localizer's training has measured it for the grid. The first
# two are from `accuracy_sources`. Sideband power names 98% of metered plants and no other, and half may be metered.
USUAL_ACCURACY = {"energy_flow": 0.6, "response_matching": 0.94, "sideband_power": 0.5}
# A test on a few samples may come out at 0 or 1, whose odds would silence a method or all the others.
ACCURACY_RANGE = 0.05, 0.95
# No method's score counts as surer than this, for or against a place.
LEAST_DOUBT = 1e-3


def weigh(opinions: Mapping[str, Opinion]) -> dict[str, float]:
    """Each method's share of the vote, in proportion to the odds that it is right."""
    accuracy = dict(USUAL_ACCURACY)
    for opinion in opinions.values():
        accuracy |= opinion.accuracies
    right = np.clip([accuracy[name] for name in opinions], *ACCURACY_RANGE)
    odds = right / (1 - right)
    return dict(zip(opinions, (odds / odds.sum()).tolist(), strict=True))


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
    """`kind` is that of a source to which no method gives one. If the answer is "none of these", none is active."""
    if not any(opinion.scores for opinion in opinions.values()):
        return []
    scores, nowhere = _pooled(opinions, weights)
    best = max(scores, key=scores.__getitem__)
    # Of equals the later leads, which is the one that was trained for the grid.
    leader = opinions[max(reversed([*opinions]), key=weights.__getitem__)]
    # The leading method's further sources stand only if its first one does, and another's only if most agree.
    active = [*(leader.active if best in leader.active else [best])]
    active += [place for opinion in opinions.values() for place in opinion.active if scores[place] > 0.5]
    kinds = {place: found for opinion in reversed([*opinions.values()]) for place, found in opinion.kinds.items()}
    # Of two sources, a poorly damped one only joins in.
    active = sorted(dict.fromkeys(active), key=lambda place: kinds.get(place) == POOR_DAMPING)
    if nowhere > max(0.5, scores[best]):
        active = []
    ranked = [*active, *sorted(scores.keys() - active, key=lambda place: (-scores[place], str(place)))]
    return [
        {
            "bus": place.bus,
            "kind": kinds.get(place, kind),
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


def _pooled(opinions: Mapping[str, Opinion], weights: Mapping[str, float]) -> tuple[dict[Place, float], float]:
    """The scores by the weighted mean of their log odds, and the belief in none of these, which only a localizer has.

    So a method that all but rules a place out counts for more than one that is in two minds about it.
    """
    places = list(dict.fromkeys(place for each in opinions.values() for place in (*each.scores, *each.active)))
    named = opinions["response_matching"].scores if "response_matching" in opinions else {}
    log_odds, nowhere = np.zeros(len(places)), 0.0
    for name, opinion in opinions.items():
        # To say "none of my candidates" is to agree with a model that names a bus which is not one of them.
        others = {place: opinion.nowhere * score for place, score in named.items() if place not in opinion.scores}
        nowhere = max(nowhere, opinion.nowhere - sum(others.values()))
        own = np.clip([opinion.scores.get(place, others.get(place, 0)) for place in places], 0, 1)
        log_odds += weights[name] * np.log((own + LEAST_DOUBT) / (1 - own + LEAST_DOUBT))
    scores = (1 + 2 * LEAST_DOUBT) / (1 + np.exp(-log_odds)) - LEAST_DOUBT
    return dict(zip(places, scores.clip(0, 1).tolist(), strict=True)), nowhere


def confidence(sources: Sequence[Source], opinions: Mapping[str, Opinion]) -> Confidence | None:
    """Only a model can be sure: the meters alone are misled by what they cannot see."""
    if not sources:
        return None
    score = sources[0]["score"] if sources[0]["active"] else 0
    if score >= 0.8 and "response_matching" in opinions:
        return "high"
    return "medium" if score >= 0.5 else "low"
