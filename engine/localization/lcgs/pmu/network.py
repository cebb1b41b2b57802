"""The network that reads shortlists, for training. A diagnosis applies its weights with `array_network`."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from engine.localization.lcgs.layers import DualBranch, Graph
from engine.localization.lcgs.layout import Layout
from engine.localization.lcgs.pmu.fits import FEATURES
from engine.localization.lcgs.settings import FIXED_GATES, Architecture

# Added to the logit of a bus that is no candidate.
_RULED_OUT = -30.0
# Keeps a feature that hardly varies in training from being blown up.
_LEAST_SPREAD = 0.05


class _Block(nn.Module):
    """Compares each bus with its neighbours, and then with the buses that stand out."""

    def __init__(self, width: int, fixed_gate: float | None) -> None:
        super().__init__()
        self.branches = DualBranch(width, fixed_gate)
        self.attention, self.context = nn.Linear(width, 1), nn.Linear(width, width)
        self.widen, self.narrow = nn.Linear(width, width), nn.Linear(width, width)

    def forward(self, x: Tensor, graph: Graph) -> tuple[Tensor, Tensor]:
        own = functional.layer_norm(x, x.shape[2:])
        pooled = self.attention(own).mT.softmax(dim=2) @ own
        near = self.branches(own.flatten(0, 1), graph)[0].view_as(x)
        return x + self.narrow(functional.silu(self.widen(own) + self.context(pooled) + near)), pooled


class PmuNet(nn.Module):
    mean: Tensor
    spread: Tensor
    bias: Tensor

    def __init__(self, layout: Layout, architecture: Architecture) -> None:
        super().__init__()
        width, buses = architecture.bus_width, len(layout.buses)
        # The features' own, fixed by the training data.
        self.register_buffer("mean", torch.zeros(FEATURES))
        self.register_buffer("spread", torch.ones(FEATURES))
        self.register_buffer("bias", torch.full((buses, 1), _RULED_OUT))
        self.bias[layout.candidates] = 0
        self.encoder = nn.Linear(FEATURES, width)
        # What is peculiar to each bus, such as a neighbour that these meters cannot tell it from.
        self.identity = nn.Parameter(torch.zeros(buses, width))
        gate = FIXED_GATES[architecture.variant]
        self.blocks = nn.ModuleList(_Block(width, gate) for _ in range(1 + architecture.head_blocks))
        self.decide, self.nowhere = nn.Linear(width, 2), nn.Linear(width, 2)

    def calibrate(self, features: Tensor) -> None:
        """Take each feature's mean and spread from some training samples."""
        spread, mean = torch.std_mean(features.float(), dim=(0, 1))
        self.mean, self.spread = mean, spread + _LEAST_SPREAD

    def forward(self, buses: Tensor, features: Tensor, links: Tensor, weights: Tensor) -> Tensor:
        """From the fields of `Shortlists` to log probabilities: samples by places by the main source and a second.

        One more place stands for none of them.
        """
        first_place = buses.shape[1] * torch.arange(len(buses), device=buses.device)
        graph = Graph((links + first_place[:, None, None]).flatten(0, 1).T.contiguous(), weights.flatten())
        x = self.encoder((features - self.mean) / self.spread) + functional.embedding(buses, self.identity) / 10
        for block in self.blocks:
            x, pooled = block(x, graph)
        return torch.cat([self.decide(x) + self.bias[buses], self.nowhere(pooled)], dim=1).log_softmax(dim=1)
