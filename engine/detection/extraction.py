"""From windows to the fused features: the knowledge features, then the encoder's."""

import importlib
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from engine.detection.conditioning import standardize, without_glitches
from engine.detection.encoders import DEEP_FEATURES
from engine.detection.features import knowledge_features
from engine.detection.settings import Architecture
from engine.detection.spectra import Windows
from engine.detection.threads import map_on_threads
from engine.detection.tracks import TRACKS, tracks
from engine.learning.training import in_batches

# Work is done in blocks of about this many values, which stay in a core's cache.
BLOCK_VALUES = 150_000


class Network(nn.Module):
    """An encoder, with the softmax layer that trains it."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        build = importlib.import_module(f"engine.detection.encoders.{architecture.encoder}").build
        self.encoder = build(TRACKS if architecture.view == "tracks" else 1, architecture)
        self.softmax = nn.Linear(DEEP_FEATURES, 2)

    def forward(self, views: torch.Tensor) -> torch.Tensor:
        return self.softmax(self.encoder(views))


class Described(NamedTuple):
    knowledge: np.ndarray
    # What the encoder reads: windows by channels by time.
    views: np.ndarray


@dataclass(frozen=True)
class Extractor:
    architecture: Architecture
    samples: int
    rate_hz: float
    # Stored by name, so that a new feature leaves older models working.
    knowledge: tuple[str, ...]
    network: Network | None

    @property
    def feature_names(self) -> list[str]:
        return [*self.knowledge, *(f"Deep {number + 1}" for number in range(DEEP_FEATURES if self.network else 0))]

    def __call__(self, windows: np.ndarray) -> np.ndarray:
        return self.fuse(self.describe(windows))

    def describe(self, windows: np.ndarray) -> Described:
        """All that needs no training."""
        rows = BLOCK_VALUES // self.samples
        blocks = map_on_threads(
            self._describe, [windows[start : start + rows] for start in range(0, len(windows), rows)]
        )
        return Described(*(np.concatenate(parts) for parts in zip(*blocks, strict=True)))

    def fuse(self, described: Described) -> np.ndarray:
        if self.network is None:
            return described.knowledge
        encoder, device = self.network.encoder, self.network.softmax.weight.device
        deep = in_batches(lambda views: encoder(views.to(device)), torch.from_numpy(described.views), batch_size=128)
        return np.hstack([described.knowledge, deep.cpu().numpy()])

    def _describe(self, block: np.ndarray) -> Described:
        raw = self.architecture.scaling == "raw"
        # On raw samples a network sees little but the channel's level, so only the knowledge features get them.
        standard = standardize(block if raw else without_glitches(block))
        windows = Windows(block.astype(np.float32) if raw else standard, self.rate_hz)
        views = tracks(windows) if self.architecture.view == "tracks" else standard[:, None]
        return Described(knowledge_features(windows, self.knowledge), views)
