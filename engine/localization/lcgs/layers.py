"""The interchangeable parts of the network. Bus features are buses by rows by width."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch_geometric.nn import DenseGCNConv, GATConv
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import to_dense_adj, to_undirected

from engine.localization.lcgs.layout import Layout


class Lstm(nn.Module):
    def __init__(self, features: int, width: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(features, width, batch_first=True)

    def forward(self, frames: Tensor) -> Tensor:
        if frames.shape[1] > 1:
            return self.lstm(frames)[1][0][0]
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


class DualBranch(nn.Module):
    """The global-smooth branch takes ÂH, the local-contrast branch (I - Â)H, and a gate mixes them at each bus."""

    adjacency: Tensor

    def __init__(self, layout: Layout, width: int, fixed_gate: float | None = None) -> None:
        super().__init__()
        links, weights = _links(layout)
        adjacency = to_dense_adj(links, edge_attr=weights)[0]
        self.register_buffer("adjacency", adjacency, persistent=False)
        self.smooth, self.contrast = nn.Linear(width, width), nn.Linear(width, width)
        self.gate = nn.Linear(2 * width, 1)
        self._fixed_gate = fixed_gate

    def forward(self, buses: Tensor) -> tuple[Tensor, Branches]:
        buses = buses + self._propagate(buses)
        near = self._propagate(buses)
        smooth, contrast = functional.silu(self.smooth(near)), functional.silu(self.contrast(buses - near))
        if self._fixed_gate is None:
            gate = self.gate(torch.cat([smooth, contrast], dim=2)).sigmoid()
        else:
            gate = torch.full_like(smooth[..., :1], self._fixed_gate)
        return smooth.lerp(contrast, gate), Branches(smooth, contrast, gate[..., 0])

    def _propagate(self, buses: Tensor) -> Tensor:
        return (self.adjacency @ buses.flatten(1)).view_as(buses)


class Gcn(nn.Module):
    adjacency: Tensor

    def __init__(self, layout: Layout, width: int) -> None:
        super().__init__()
        self.register_buffer("adjacency", to_dense_adj(_links(layout)[0]), persistent=False)
        self.layers = nn.ModuleList(DenseGCNConv(width, width) for _ in range(2))

    def forward(self, buses: Tensor) -> tuple[Tensor, None]:
        x = buses.transpose(0, 1)
        for layer in self.layers:
            x = functional.silu(layer(x, self.adjacency, add_loop=False))
        return x.transpose(0, 1), None


class Gat(nn.Module):
    links: Tensor

    def __init__(self, layout: Layout, width: int) -> None:
        super().__init__()
        self.register_buffer("links", _links(layout)[0], persistent=False)
        self.layers = nn.ModuleList(GATConv(width, width, add_self_loops=False) for _ in range(2))

    def forward(self, buses: Tensor) -> tuple[Tensor, None]:
        rows = buses.shape[1]
        # One graph that holds a copy of the grid for each row.
        links = (self.links[..., None] * rows + torch.arange(rows, device=buses.device)).flatten(1)
        x = buses.flatten(0, 1)
        for layer in self.layers:
            x = functional.silu(layer(x, links))
        return x.view_as(buses), None


class NoGraph(nn.Module):
    def __init__(self, _layout: Layout, _width: int) -> None:
        super().__init__()

    def forward(self, buses: Tensor) -> tuple[Tensor, None]:
        return buses, None


class GatedBlock(nn.Module):
    """Locating compares buses with one another, which takes products of their features."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.widen, self.narrow = nn.Linear(width, 2 * (width // 2)), nn.Linear(width // 2, width)

    def forward(self, x: Tensor) -> Tensor:
        gate, value = self.widen(self.norm(x)).chunk(2, dim=1)
        return x + self.narrow(functional.silu(gate) * value)


def _links(layout: Layout) -> tuple[Tensor, Tensor]:
    """Every branch both ways and every bus to itself, and their weights in Â."""
    return gcn_norm(to_undirected(torch.tensor(layout.branch_ends).T), num_nodes=len(layout.buses))
