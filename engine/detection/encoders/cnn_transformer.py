"""Convolutions over frames of the window, then one layer of self-attention."""

from torch import nn

from engine.detection.layers import OverTime, Pooled, convolution, frames
from engine.detection.settings import Architecture

WIDTH = 32


def build(inputs: int, architecture: Architecture) -> nn.Module:
    attention = nn.TransformerEncoderLayer(WIDTH, nhead=2, dim_feedforward=2 * WIDTH, dropout=0, batch_first=True)
    narrowing = convolution(architecture.widths[-1], WIDTH, architecture.first_dropout, stride=2)
    return nn.Sequential(*frames(inputs, architecture), *narrowing, OverTime(attention), Pooled(WIDTH))
