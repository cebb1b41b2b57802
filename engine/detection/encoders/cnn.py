"""The DWT-CNN without its wavelets: a stride halves the length instead."""

from torch import nn

from engine.detection.layers import ChannelsLast, Pooled, convolution, levels
from engine.detection.settings import Architecture


def build(inputs: int, architecture: Architecture) -> nn.Module:
    layers = [layer for level in levels(inputs, architecture) for layer in convolution(*level, stride=2)]
    return nn.Sequential(ChannelsLast(), *layers, Pooled(architecture.widths[-1]))
