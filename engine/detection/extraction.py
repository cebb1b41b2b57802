"""From windows to the fused features: the knowledge features, then the encoder's."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from engine.detection.array_encoder import ArrayEncoder
from engine.detection.conditioning import standardize
from engine.detection.encoders import DEEP_FEATURES
from engine.detection.envelopes import tracks
from engine.detection.features import knowledge_features
from engine.detection.settings import Architecture
from engine.detection.spectra import Windows
from engine.threads import map_on_threads
from engine.verdicts.glitches import without_glitches

# Work is done in blocks of about this many values, which stay in a core's cache.
BLOCK_VALUES = 150_000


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
    # The network's. There are none without an encoder, or before training.
    weights: Mapping[str, np.ndarray]

    @property
    def feature_names(self) -> list[str]:
        return [*self.knowledge, *(f"Deep {number + 1}" for number in range(DEEP_FEATURES if self.weights else 0))]

    def __call__(self, windows: np.ndarray) -> np.ndarray:
        return self.fuse(self.describe(windows))

    def describe(self, windows: np.ndarray) -> Described:
        """All that needs no training."""
        blocks = map_on_threads(self._describe, self._blocks(windows))
        return Described(*(np.concatenate(parts) for parts in zip(*blocks, strict=True)))

    def fuse(self, described: Described) -> np.ndarray:
        if not self.weights:
            return described.knowledge
        return np.hstack([described.knowledge, np.vstack(map_on_threads(self._encode, self._blocks(described.views)))])

    @cached_property
    def _encode(self) -> Callable[[np.ndarray], np.ndarray]:
        if ArrayEncoder.serves(self.architecture):
            return ArrayEncoder(self.weights, self.architecture.wavelet)
        from engine.detection.network import Network

        return Network.trained(self.architecture, self.weights).encode

    def _blocks(self, rows: np.ndarray) -> list[np.ndarray]:
        size = BLOCK_VALUES // rows[0].size
        return [rows[start : start + size] for start in range(0, len(rows), size)]

    def _describe(self, block: np.ndarray) -> Described:
        raw = self.architecture.scaling == "raw"
        # On raw samples a network sees little but the channel's level, so only the knowledge features get them.
        standard = standardize(block if raw else without_glitches(block))
        windows = Windows(block.astype(np.float32) if raw else standard, self.rate_hz)
        views = tracks(windows) if self.architecture.view == "tracks" else standard[:, None]
        return Described(knowledge_features(windows, self.knowledge), views)
