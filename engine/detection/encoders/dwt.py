"""The DWT-CNN without its convolutions: the mean magnitude of each wavelet packet."""

import torch
from torch import nn

from engine.detection.layers import ChannelsLast, Dwt, Pooled
from engine.detection.settings import Architecture


class Magnitude(nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x.abs()


def build(inputs: int, architecture: Architecture) -> nn.Module:
    depth = len(architecture.widths)
    packets = inputs * 2**depth
    transforms = [Dwt(architecture.wavelet) for _ in range(depth)]
    return nn.Sequential(ChannelsLast(), *transforms, Magnitude(), nn.BatchNorm2d(packets), Pooled(packets))
