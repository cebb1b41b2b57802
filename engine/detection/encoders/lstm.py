"""An LSTM over frames of the window."""

import torch
from torch import nn

from engine.detection.layers import OverTime, Pooled, frames
from engine.detection.settings import Architecture


class States(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(width, width, batch_first=True)

    def forward(self, steps: torch.Tensor) -> torch.Tensor:
        # cuDNN keeps what a backward pass needs only in training mode, and fine-tuning runs in the other.
        return self.lstm.train(torch.is_grad_enabled())(steps)[0]


def build(inputs: int, architecture: Architecture) -> nn.Module:
    width = architecture.widths[-1]
    return nn.Sequential(*frames(inputs, architecture), OverTime(States(width)), Pooled(width))
