"""The default encoder, once trained, as two matrix products for each level.

Classifying and diagnosing then need no torch, which takes longer to import than they take to run.
"""

from collections.abc import Mapping

import numpy as np

from engine.detection.envelopes import STEPS
from engine.detection.settings import Architecture
from engine.detection.wavelets import dwt_matrix
from engine.learning.arrays import without_prefix

# Torch's default for batch normalization.
_EPSILON = 1e-5
# A level of `encoders/dwt_cnn.py` is this many layers, of which the convolution and its normalization have weights.
_LAYERS_IN_A_LEVEL, _CONVOLUTION, _NORMALIZATION = 5, 2, 3


class ArrayEncoder:
    @staticmethod
    def serves(architecture: Architecture) -> bool:
        return (architecture.encoder, architecture.view) == ("dwt_cnn", "tracks")

    def __init__(self, weights: Mapping[str, np.ndarray], wavelet: str, steps: int = STEPS) -> None:
        def layer(number: int) -> dict[str, np.ndarray]:
            return without_prefix(f"encoder.{number}.", weights)

        self._levels = []
        end = _LAYERS_IN_A_LEVEL * sum(name.endswith("running_var") for name in weights)
        for first in range(0, end, _LAYERS_IN_A_LEVEL):
            bands = np.pad(dwt_matrix(wavelet, steps), ((1, 1), (0, 0), (0, 0)))
            # For each new step, both bands of the three steps that its convolution reads.
            gather = np.stack([bands[:-2], bands[1:-1], bands[2:]], axis=1).reshape(-1, steps)
            norm = layer(first + _NORMALIZATION)
            gain = norm["weight"] / np.sqrt(norm["running_var"] + _EPSILON)
            kernel = layer(first + _CONVOLUTION)["weight"].T.reshape(-1, len(gain)) * gain
            self._levels.append((gather, kernel, norm["bias"] - gain * norm["running_mean"]))
            steps = len(bands) - 2
        self._last = layer(end + 1)

    def __call__(self, views: np.ndarray) -> np.ndarray:
        x = views.transpose(0, 2, 1)
        for gather, kernel, shift in self._levels:
            x = (gather @ x).reshape(-1, len(kernel)) @ kernel
            x = np.maximum(x + shift, 0).reshape(len(views), -1, len(shift))
        return x.mean(axis=1) @ self._last["weight"].T + self._last["bias"]
