"""HKD-SVM's encoder: each layer is a wavelet level and a convolution over its two bands."""

from torch import nn

from engine.detection.layers import ChannelsLast, Dwt, Pooled, convolution, levels
from engine.detection.settings import Architecture


def build(inputs: int, architecture: Architecture) -> nn.Module:
    layers: list[nn.Module] = [ChannelsLast()]
    for before, after, dropout in levels(inputs, architecture):
        layers += [Dwt(architecture.wavelet), *convolution(2 * before, after, dropout)]
    return nn.Sequential(*layers, Pooled(architecture.widths[-1]))
