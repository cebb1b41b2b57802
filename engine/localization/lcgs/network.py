"""LCGS-Net, its ablations and its baselines, as one pipeline: encode, fuse channels, spread over the graph, decide."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from engine.localization.lcgs.frames import Frames, band_position
from engine.localization.lcgs.layers import (
    Branches,
    DualBranch,
    Gat,
    GatedBlock,
    Gcn,
    Graph,
    Lstm,
    NoGraph,
    TcnLstm,
    Transformer,
    sum_into,
)
from engine.localization.lcgs.layout import Layout, normalized_links
from engine.localization.lcgs.settings import FIXED_GATES, Architecture, Variant
from engine.localization.lcgs.views import Seen

_FREQUENCY_TERMS = 12
# Bounded scores need no shift before the exponential.
_LARGEST_ATTENTION_SCORE = 5.0


class _Parts(NamedTuple):
    encoder: Callable[[int, int], nn.Module] = Lstm
    attends: bool = True
    graph: Callable[[int], nn.Module] = DualBranch


_PARTS: dict[Variant, _Parts] = {
    **{variant: _Parts(graph=partial(DualBranch, fixed_gate=gate)) for variant, gate in FIXED_GATES.items()},
    "no-channel-attention": _Parts(attends=False),
    "tcn-lstm": _Parts(TcnLstm, attends=False, graph=NoGraph),
    "transformer": _Parts(Transformer, attends=False, graph=NoGraph),
    "gcn": _Parts(attends=False, graph=Gcn),
    "gat": _Parts(attends=False, graph=Gat),
}


class Output(NamedTuple):
    # Rows by candidates.
    logits: Tensor
    # Rows by places: each channel's share of its quantity at its bus.
    attention: Tensor
    branches: Branches | None


class LcgsNet(nn.Module):
    links: Tensor
    weights: Tensor

    def __init__(self, layout: Layout, architecture: Architecture) -> None:
        super().__init__()
        self.layout, self.architecture = layout, architecture
        parts, buses, quantities = _PARTS[architecture.variant], len(layout.buses), len(layout.quantities)
        channel_width, bus_width, head_width = (
            architecture.channel_width,
            architecture.bus_width,
            architecture.head_width,
        )

        self.frames = Frames(layout, architecture)
        self.encoder = parts.encoder(self.frames.features, channel_width)
        # Tells apart the channels of one quantity at a bus, such as the flows into its several lines.
        self.channel_gain = nn.Parameter(torch.ones(layout.channels, channel_width))
        self.attention = nn.Linear(channel_width, 1) if parts.attends else None
        # Buses are not interchangeable: each has its own impedances, so each has its own weights.
        self.bus_weight = nn.Parameter(0.5 * torch.randn(buses, quantities * channel_width, bus_width))
        self.bus_bias = nn.Parameter(torch.zeros(buses, 1, bus_width))
        self.graph = parts.graph(bus_width)
        for name, entries in zip(Graph._fields, normalized_links(layout.branch_ends, buses), strict=True):
            self.register_buffer(name, torch.from_numpy(entries), persistent=False)
        self.gather = nn.Linear(buses * bus_width, head_width)
        self.tuning = nn.Linear(_FREQUENCY_TERMS, head_width)
        self.head = nn.Sequential(
            *(GatedBlock(head_width) for _ in range(architecture.head_blocks)),
            nn.LayerNorm(head_width),
        )
        self.decide = nn.Linear(head_width, len(layout.candidates))

    def forward(self, seen: Seen) -> Output:
        encoded = self.encoder(self.frames(seen).flatten(0, 1))
        fused, attention = self._fuse_channels(encoded, seen)
        buses = functional.silu(torch.baddbmm(self.bus_bias, fused, self.bus_weight))
        buses, branches = self.graph(buses, Graph(self.links, self.weights))
        return Output(self.decide(self.summarize(buses, seen)), attention, branches)

    def summarize(self, buses: Tensor, seen: Seen) -> Tensor:
        """One vector for each row. How buses relate changes with the frequency, which therefore tunes it."""
        terms = math.pi * torch.arange(_FREQUENCY_TERMS, device=buses.device)
        tuning = self.tuning((band_position(seen.frequency_hz, self.layout)[:, None] * terms).cos())
        return self.head(self.gather(buses.transpose(0, 1).flatten(1)) * (1 + 0.3 * tuning))

    def _fuse_channels(self, encoded: Tensor, seen: Seen) -> tuple[Tensor, Tensor]:
        """A softmax over the observed channels of each quantity at each bus; the quantities stay side by side."""
        rows, buses, quantities = len(seen.channel), len(self.layout.buses), len(self.layout.quantities)
        row = torch.arange(rows, device=encoded.device)[:, None]
        slot = (
            (self.frames.bus[seen.channel] * rows + row) * quantities + self.frames.quantity[seen.channel]
        ).flatten()
        slots = buses * rows * quantities
        encoded = encoded * self.channel_gain.index_select(0, seen.channel.flatten())
        weight = seen.present.flatten().to(encoded.dtype)
        if self.attention is not None:
            weight = weight * (_LARGEST_ATTENTION_SCORE * self.attention(encoded)[:, 0].tanh()).exp()
        share = weight / (sum_into(slots, slot, weight).index_select(0, slot) + 1e-12)
        fused = sum_into(slots, slot, encoded * share[:, None])
        return fused.view(buses, rows, -1), share.view(rows, -1)
