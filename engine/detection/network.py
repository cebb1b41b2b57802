"""An encoder in torch."""

import importlib
from collections.abc import Mapping
from typing import Self

import numpy as np
import torch
from torch import nn

from engine.detection.encoders import DEEP_FEATURES
from engine.detection.envelopes import TRACKS
from engine.detection.settings import Architecture
from engine.learning.device import one_thread
from engine.learning.state import load_module


class Network(nn.Module):
    """An encoder, with the softmax layer that trains it."""

    def __init__(self, architecture: Architecture, tracks: int = TRACKS) -> None:
        super().__init__()
        build = importlib.import_module(f"engine.detection.encoders.{architecture.encoder}").build
        self.encoder = build(tracks if architecture.view == "tracks" else 1, architecture)
        self.softmax = nn.Linear(DEEP_FEATURES, 2)

    @classmethod
    def trained(cls, architecture: Architecture, weights: Mapping[str, np.ndarray]) -> Self:
        network = cls(architecture)
        load_module(network, weights)
        return network.eval()

    def forward(self, views: torch.Tensor) -> torch.Tensor:
        return self.softmax(self.encoder(views))

    def encode(self, views: np.ndarray) -> np.ndarray:
        """On the calling thread alone, since the caller spreads its blocks over the cores."""
        with one_thread(), torch.no_grad():
            return self.encoder(torch.from_numpy(views)).numpy()
