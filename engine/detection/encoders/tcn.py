"""A temporal convolutional network: residual layers whose dilation doubles, over frames of the window."""

import torch
from torch import nn

from engine.detection.layers import Pooled, convolution, frames
from engine.detection.settings import Architecture


class Residual(nn.Sequential):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + super().forward(x)


def build(inputs: int, architecture: Architecture) -> nn.Module:
    width, dropout = architecture.widths[-1], architecture.first_dropout
    layers = [Residual(*convolution(width, width, dropout, dilation=2**level)) for level in range(4)]
    return nn.Sequential(*frames(inputs, architecture), *layers, Pooled(width))
