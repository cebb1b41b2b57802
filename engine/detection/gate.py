"""Whether a window holds an oscillation at all: a small DWT-CNN that has learned what ambient noise looks like."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from engine.detection.array_encoder import ArrayEncoder
from engine.detection.conditioning import pieces, standardize
from engine.detection.envelopes import tracks as tracks_of
from engine.detection.settings import Wavelet
from engine.detection.spectra import Windows
from engine.verdicts.glitches import without_glitches

# It reads the tracks of windows of this many samples.
SAMPLES = 1200
WAVELET: Wavelet = "db4"
# The score that a piece needs rises by this for each factor of e in the number of pieces.
_STRICTER = 1.8


def gate_tracks(windows: np.ndarray) -> np.ndarray:
    """For windows of any one length."""
    stretched = pieces(windows, windows.shape[1], SAMPLES, SAMPLES, raw=False)[:, 0]
    return tracks_of(Windows(standardize(without_glitches(stretched)), SAMPLES))


@dataclass(frozen=True)
class Gate:
    # A network's, whose second output is the larger for an oscillation.
    weights: Mapping[str, np.ndarray]

    def __call__(self, tracks: np.ndarray) -> np.ndarray:
        """For each window, a score that is positive for an oscillation."""
        outputs = self._encode(tracks) @ self.weights["softmax.weight"].T + self.weights["softmax.bias"]
        return outputs[:, 1] - outputs[:, 0]

    def passes(self, tracks: np.ndarray, pieces_each: int) -> np.ndarray:
        """Windows by pieces. The more pieces there are, the clearer one must be, or long noise would always pass."""
        return self(tracks).reshape(-1, pieces_each) > _STRICTER * np.log(pieces_each)

    def passing(self, share: float, ambient_tracks: np.ndarray) -> "Gate":
        """With its threshold moved so that this share of these ambient windows passes."""
        bias = self.weights["softmax.bias"] - [0, np.quantile(self(ambient_tracks), 1 - share)]
        return Gate({**self.weights, "softmax.bias": bias.astype(np.float32)})

    @cached_property
    def _encode(self) -> ArrayEncoder:
        return ArrayEncoder(self.weights, WAVELET)
