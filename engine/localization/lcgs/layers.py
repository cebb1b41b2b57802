"""The interchangeable parts of the network. Bus features are buses by rows by width.

PyTorch Geometric takes seconds to import, so only the layers that use it do.
"""

from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

# Sequences times steps times width. With more, a CPU's LSTM waits for memory.
_STATES_AT_ONCE = 6_000_000


class Lstm(nn.Module):
    """The mean of its states. The last one alone holds only the last few points, by which a tone has died away."""

    def __init__(self, features: int, width: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(features, width, batch_first=True)

    def forward(self, frames: Tensor) -> Tensor:
        if frames.shape[1] > 1:
            at_once = (
                len(frames) if frames.is_cuda else 1 + _STATES_AT_ONCE // (frames.shape[1] * self.lstm.hidden_size)
            )
            return torch.cat([self.lstm(some)[0].mean(dim=1) for some in frames.split(at_once)])
        # One step from rest has no state to forget or feed back. Written out, it is several times quicker.
        input_weight, _, input_bias, state_bias = self.lstm.parameters()
        weights, biases = input_weight.chunk(4), (input_bias + state_bias).chunk(4)
        admit, content, emit = (functional.linear(frames[:, 0], weights[gate], biases[gate]) for gate in (0, 2, 3))
        return emit.sigmoid() * (admit.sigmoid() * content.tanh()).tanh()


class TcnLstm(nn.Module):
    """Dilated causal convolutions, then an LSTM."""

    def __init__(self, features: int, width: int) -> None:
        super().__init__()
        self.convolutions = nn.ModuleList([nn.Conv1d(features, width, 2), nn.Conv1d(width, width, 2, dilation=2)])
        self.lstm = Lstm(width, width)

    def forward(self, frames: Tensor) -> Tensor:
        x = frames.mT
        for reach, convolution in enumerate(self.convolutions, start=1):
            x = functional.silu(convolution(functional.pad(x, (reach, 0))))
        return self.lstm(x.mT)


class Transformer(nn.Module):
    def __init__(self, features: int, width: int) -> None:
        super().__init__()
        self.embed = nn.Linear(features + 1, width)
        self.layer = nn.TransformerEncoderLayer(width, 1, 2 * width, dropout=0, batch_first=True, norm_first=True)

    def forward(self, frames: Tensor) -> Tensor:
        position = torch.linspace(-1, 1, frames.shape[1], device=frames.device).expand(len(frames), -1)
        return self.layer(self.embed(torch.cat([frames, position[..., None]], dim=2))).mean(dim=1)


class Branches(NamedTuple):
    smooth: Tensor
    contrast: Tensor
    # The local-contrast branch's share of each bus.
    gate: Tensor


class Graph(NamedTuple):
    """The entries of Â: their two buses (2 by links), and their values."""

    links: Tensor
    weights: Tensor


@cache
def _message_passing() -> nn.Module:
    from torch_geometric.nn import SimpleConv

    return SimpleConv(aggr="sum")


class DualBranch(nn.Module):
    """The global-smooth branch takes ÂH, the local-contrast branch (I - Â)H, and a gate mixes them at each bus."""

    def __init__(self, width: int, fixed_gate: float | None = None) -> None:
        super().__init__()
        self.smooth, self.contrast = nn.Linear(width, width), nn.Linear(width, width)
        self.gate = nn.Linear(2 * width, 1)
        self._fixed_gate = fixed_gate

    def forward(self, buses: Tensor, graph: Graph) -> tuple[Tensor, Branches]:
        buses = buses + self._propagate(buses, graph)
        near = self._propagate(buses, graph)
        smooth, contrast = functional.silu(self.smooth(near)), functional.silu(self.contrast(buses - near))
        if self._fixed_gate is None:
            gate = self.gate(torch.cat([smooth, contrast], dim=-1)).sigmoid()
        else:
            gate = torch.full_like(smooth[..., :1], self._fixed_gate)
        return smooth.lerp(contrast, gate), Branches(smooth, contrast, gate[..., 0])

    def _propagate(self, buses: Tensor, graph: Graph) -> Tensor:
        flat = buses.flatten(1)
        if self.training:
            return _message_passing()(flat, graph.links, graph.weights).view_as(buses)
        # The same sum. Importing PyTorch Geometric for it would take longer than the rest of a diagnosis.
        messages = flat.index_select(0, graph.links[0]) * graph.weights[:, None]
        return sum_into(len(flat), graph.links[1], messages).view_as(buses)


class Gcn(nn.Module):
    def __init__(self, width: int) -> None:
        from torch_geometric.nn import GCNConv

        super().__init__()
        self.layers = nn.ModuleList(GCNConv(width, width, normalize=False) for _ in range(2))

    def forward(self, buses: Tensor, graph: Graph) -> tuple[Tensor, None]:
        x, (links, weights) = buses.flatten(0, 1), _for_each_row(graph, buses.shape[1])
        for layer in self.layers:
            x = functional.silu(layer(x, links, weights))
        return x.view_as(buses), None


class Gat(nn.Module):
    def __init__(self, width: int) -> None:
        from torch_geometric.nn import GATConv

        super().__init__()
        self.layers = nn.ModuleList(GATConv(width, width, add_self_loops=False) for _ in range(2))

    def forward(self, buses: Tensor, graph: Graph) -> tuple[Tensor, None]:
        x, links = buses.flatten(0, 1), _for_each_row(graph, buses.shape[1]).links
        for layer in self.layers:
            x = functional.silu(layer(x, links))
        return x.view_as(buses), None


def _for_each_row(graph: Graph, rows: int) -> Graph:
    """One graph that holds a copy of the grid for each row."""
    links = graph.links[..., None] * rows + torch.arange(rows, device=graph.links.device)
    return Graph(links.flatten(1), graph.weights[:, None].expand(-1, rows).flatten())


class NoGraph(nn.Module):
    def __init__(self, _width: int) -> None:
        super().__init__()

    def forward(self, buses: Tensor, _graph: Graph) -> tuple[Tensor, None]:
        return buses, None


class GatedBlock(nn.Module):
    """Locating compares buses with one another, which takes products of their features."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.widen, self.narrow = nn.Linear(width, 2 * (width // 2)), nn.Linear(width // 2, width)

    def forward(self, x: Tensor) -> Tensor:
        gate, value = self.widen(self.norm(x)).chunk(2, dim=-1)
        return x + self.narrow(functional.silu(gate) * value)


def sum_into(slots: int, slot: Tensor, values: Tensor) -> Tensor:
    """Add up the rows of `values` that have the same `slot`."""
    return values.new_zeros(slots, *values.shape[1:]).index_add_(0, slot, values)
