"""What each method says about an oscillation's source, in one form."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from engine.errors import InputError
from engine.localization.terminals.energy_flow import Flow, find_senders, independent_senders

POOR_DAMPING = "poor damping"


class Place(NamedTuple):
    """A bus or, with `beyond`, whatever lies behind that line from it."""

    bus: str
    beyond: str | None = None

    def __str__(self) -> str:
        bus = f"bus {self.bus}" if self.bus[0].isdigit() else self.bus
        return f"beyond {self.beyond} from {bus}" if self.beyond else bus


@dataclass(frozen=True)
class Opinion:
    says: str
    scores: dict[Place, float]
    # The sources that it holds to act at once, the main one first.
    active: tuple[Place, ...] = ()
    kinds: dict[Place, str] = field(default_factory=dict)


def energy_opinion(flows: Sequence[Flow]) -> Opinion:
    senders = find_senders(flows)
    if not senders:
        raise InputError("it needs a bus's voltage angle or frequency, and the power or current in its lines")
    active = tuple(Place(sender.bus, sender.beyond) for sender in independent_senders(senders, flows))
    weights = np.array([sender.power for sender in senders]) ** 2
    # Two sources need not share one probability.
    shares = np.minimum(weights / weights.sum() * len(active), 1)
    scores = {Place(sender.bus, sender.beyond): float(share) for sender, share in zip(senders, shares, strict=True)}
    says = f"The oscillation's energy comes from {' and '.join(map(str, active))}."
    return Opinion(says, scores, active)
