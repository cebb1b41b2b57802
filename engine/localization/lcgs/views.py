"""What the network is shown, and which channels it may see."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from engine.localization.lcgs.layout import Layout

# By how much of itself the share of buses, and that of meters, varies from sample to sample.
_SPREADS = {"wideband": (0.0, 0.0), "electromechanical": (1 / 3, 1 / 3), "converters": (0.5, 1.0)}


@dataclass(frozen=True)
class Views:
    """One row for each tone of each sample, or for each sample where the waveforms themselves are shown."""

    # Rows by channels of complex amplitudes, or rows by channels by time.
    values: Tensor
    # Rows by channels: the standard error of each value, and the channel's RMS, which added noise is sized by.
    error: Tensor
    level: Tensor
    frequency_hz: Tensor
    # The sample that each row shows.
    sample: Tensor

    def __len__(self) -> int:
        return len(self.sample)

    def __getitem__(self, rows: Tensor | slice) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(*(torch.cat([getattr(part, field.name) for part in parts]) for field in fields(cls)))


def view_phasors(values: np.ndarray, frequency_hz: np.ndarray, device: torch.device) -> Views:
    phasors = torch.as_tensor(values, device=device)
    # Their errors are in the values already, so none is stated and none is added. Expanded zeros take no memory.
    zeros = torch.zeros((), device=device).expand(phasors.shape)
    missing = phasors.isnan()
    error = zeros.masked_fill(missing, torch.inf) if missing.any() else zeros
    frequencies = torch.as_tensor(frequency_hz, dtype=torch.float32, device=device)
    return Views(phasors.masked_fill_(missing, 0), error, zeros, frequencies, torch.arange(len(values), device=device))


@dataclass(frozen=True)
class Seen:
    """The observed channels of a batch, packed so that no work is spent on masked ones. Rows by places."""

    channel: Tensor
    # False where a place only pads its row.
    present: Tensor
    values: Tensor
    error: Tensor
    frequency_hz: Tensor

    @classmethod
    def of(cls, views: Views, rows: Tensor, observed: Tensor, places: int) -> Self:
        """Where there are more channels than places, those with the largest `observed` are kept."""
        present, channel = observed.float().topk(places, sorted=False)
        picked = rows[:, None], channel
        error = views.error[picked]
        # A channel that a recording lacks has an infinite error.
        present = present.bool() & error.isfinite()
        return cls(channel, present, views.values[picked], error.where(present, 0), views.frequency_hz[rows])


class Masks(nn.Module):
    """Draws a share of the metered buses and a share of the meters. It never sees the source.

    Wideband samples show exactly those shares, as in the paper. PMU recordings lack more or fewer meters from day to
    day, so each electromechanical sample shows up to a third more or less than them. Fault recorders are
    fewer, and may have the currents of all their lines or of none.
    """

    bus: Tensor
    meter: Tensor
    always: Tensor

    def __init__(self, layout: Layout, bus_share: float, meter_share: float) -> None:
        super().__init__()
        metered, bus = torch.tensor(layout.channel_bus).unique(return_inverse=True)
        meters, meter = torch.tensor(layout.channel_meter).unique(return_inverse=True)
        self.register_buffer("bus", bus)
        self.register_buffer("meter", meter)
        self.register_buffer("always", torch.tensor(layout.channel_meter) < 0)
        spreads = _SPREADS[layout.domain]
        self._draws = list(zip((len(metered), len(meters)), (bus_share, meter_share), spreads, strict=True))
        # Enough places for nearly every mask. One that shows more channels loses the surplus.
        self.places = int(self(512, torch.Generator().manual_seed(0)).sum(dim=1).max())

    def forward(self, rows: int, generator: torch.Generator | None = None) -> Tensor:
        """Rows by channels; true where observed."""
        buses, meters = (self._choose(rows, *draw, generator) for draw in self._draws)
        return buses[:, self.bus] & (meters[:, self.meter] | self.always)

    def _choose(self, rows: int, count: int, share: float, spread: float, generator: torch.Generator | None) -> Tensor:
        lots = torch.rand(rows, 1 + count, generator=generator, device=self.bus.device)
        wanted = share * count * (1 + spread * (2 * lots[:, :1] - 1))
        return lots[:, 1:].argsort(dim=1) < wanted.round().clamp(min=1)
