"""What a localizer is built for: a grid's graph, its candidate buses, and the channels that may be measured."""

from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, ConfigDict, ValidationError, field_validator

from engine.errors import InputError
from engine.learning.weights import read_card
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
        # Here, since the server reads layouts and needs no SciPy.
        from scipy import sparse
        from scipy.sparse import csgraph

        size = len(self.buses)
        links = sparse.csr_matrix((np.ones(len(self.branch_ends)), np.transpose(self.branch_ends)), (size, size))
        return csgraph.shortest_path(links, directed=False, unweighted=True, indices=self.candidates).clip(max=size)


class Design(BaseModel):
    """What a localizer's card holds under `architecture`."""

    network: Architecture
    layout: Layout
    # The fewest and the most channels that a training sample showed.
    channels_seen: tuple[int, int]
    # The channels themselves, as `LcgsNet` does, or each bus's fit to them, as `PmuNet` does.
    reads: Literal["channels", "fits"] = "channels"

    @field_validator("network", mode="before")
    @classmethod
    def _as_it_was_trained(cls, given: object) -> object:
        """A card that does not mention the shared waveform is of a model that has no weights for it."""
        return {"shared_waveform": False} | given if isinstance(given, dict) else given


def read_design(folder: Path) -> Design:
    """What the card in a localizer's folder says of it."""
    card = read_card(folder)
    try:
        return Design.model_validate(card.architecture)
    except ValidationError:
        raise InputError(f"{folder.name}: this {card.kind}'s card does not describe a localizer") from None


def normalized_links(branch_ends: ArrayLike, buses: int) -> tuple[np.ndarray, np.ndarray]:
    """The entries of Â = D^-1/2 (A + I) D^-1/2: their two buses (2 by links), and their values."""
    first, second = np.transpose(branch_ends)
    places = np.concatenate([first * buses + second, second * buses + first, np.arange(buses) * (buses + 1)])
    links = np.stack(np.divmod(np.unique(places), buses))
    return links, (np.bincount(links[0])[links].prod(axis=0) ** -0.5).astype(np.float32)
