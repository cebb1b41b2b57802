"""What a localizer is built for: a grid's graph, its candidate buses, and the channels that may be measured."""

import numpy as np
from pydantic import BaseModel, ConfigDict
from scipy import sparse
from scipy.sparse import csgraph

from engine.localization.lcgs.settings import Architecture, Domain


class Layout(BaseModel):
    model_config = ConfigDict(frozen=True)

    domain: Domain
    grid: str
    fingerprint: str
    buses: list[str]
    # Positions in `buses`, as all that follow are.
    branch_ends: list[tuple[int, int]]
    candidates: list[int]
    lowest_hz: float
    highest_hz: float
    # Of the waveforms that it was trained on.
    fundamental_hz: float = 50.0
    # The first `voltages` of the quantities describe a bus's voltage; the rest flow through it.
    quantities: list[str]
    voltages: int
    # What attention is reported by: a phase of a quantity, or the quantity itself.
    kinds: list[str]
    # One entry for each channel. Channels of one meter are masked together; those of meter -1 only with their bus.
    channel_bus: list[int]
    channel_quantity: list[int]
    channel_kind: list[int]
    channel_meter: list[int]
    # Where each channel is among all those that the grid could have.
    channel_index: list[int]

    @property
    def channels(self) -> int:
        return len(self.channel_bus)

    @property
    def candidate_names(self) -> list[str]:
        return [self.buses[bus] for bus in self.candidates]

    def hops_from_candidates(self) -> np.ndarray:
        """Candidates by buses: the fewest branches between them. Islands are as far apart as can be."""
        size = len(self.buses)
        links = sparse.csr_matrix((np.ones(len(self.branch_ends)), np.transpose(self.branch_ends)), (size, size))
        return csgraph.shortest_path(links, directed=False, unweighted=True, indices=self.candidates).clip(max=size)


class Design(BaseModel):
    """What a localizer's card holds under `architecture`."""

    network: Architecture
    layout: Layout
    # The fewest and the most channels that a training sample showed.
    channels_seen: tuple[int, int]
