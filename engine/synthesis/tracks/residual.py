"""The noise that a waveform fit leaves: its colour, and how it swells with the oscillation."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import fft

from engine.synthesis.tracks.fitting import Fit, normal_matrix, prior_weights
from engine.synthesis.tracks.waveform import Rendered, Waveform

_TINY = 1e-30
_CALIBRATION_WINDOWS = 128


@dataclass(frozen=True)
class Noise:
    # The size of each cosine-transform coefficient.
    colour: np.ndarray
    # The share of the noise's power that follows the envelope.
    swelling: np.ndarray
    # Where the bands begin that have a level of their own in each window.
    band_starts: np.ndarray

    @classmethod
    def of(cls, fit: Fit, random: np.random.Generator) -> Self:
        samples = fit.waveform.samples
        rendered = fit.waveform.render(fit.values[:_CALIBRATION_WINDOWS])
        real = fit.residual[:_CALIBRATION_WINDOWS]
        swell, power = _relative(rendered.squared_envelope) - 1, _relative(real**2) - 1
        swelling = np.clip(np.sum(swell * power) / (np.sum(swell**2) + samples), 0, 1)
        noise = cls(np.sqrt(_spectrum(real)), np.array(swelling), np.array([0]))

        # A fit takes up the noise near its modes and trends, so the colour before fitting is found by trial.
        for _ in range(3):
            drawn = noise.draw(fit.waveform, rendered, noise.log_levels(real), random)
            correction = np.clip(_spectrum(real) / _spectrum(drawn), 0.5, 2)
            noise = replace(noise, colour=noise.colour * np.sqrt(correction))

        banded = replace(noise, band_starts=np.array([0, max(4, samples // 20), samples // 3]))
        real_tilt, drawn_tilt = (np.diff(banded.log_levels(each)).std(axis=0) for each in (real, drawn))
        return banded if np.any(real_tilt > 1.6 * drawn_tilt) else noise

    def log_levels(self, residual: np.ndarray) -> np.ndarray:
        """Windows by bands."""
        return (
            np.log(np.add.reduceat(fft.dct(residual.astype(float), norm="ortho") ** 2, self.band_starts, 1) + _TINY) / 2
        )

    def draw(
        self, waveform: Waveform, rendered: Rendered, log_levels: np.ndarray, random: np.random.Generator
    ) -> np.ndarray:
        """Noise that a fit would leave alone.

        Fitted values already carry the part of the noise that a fit takes up; adding it again would widen their spread.
        """
        noise = fft.idct(self.colour * random.normal(size=rendered.windows.shape), norm="ortho")
        noise *= np.sqrt(1 - self.swelling + self.swelling * _relative(rendered.squared_envelope))
        noise = self._at_levels(noise, log_levels).astype(np.float32)
        matrix = normal_matrix(rendered.jacobian, prior_weights(waveform), noise.var(axis=1))
        taken_up = np.linalg.solve(matrix, rendered.jacobian @ noise[:, :, None]).astype(np.float32)
        return self._at_levels(noise - (taken_up.transpose(0, 2, 1) @ rendered.jacobian)[:, 0], log_levels)

    def _at_levels(self, noise: np.ndarray, log_levels: np.ndarray) -> np.ndarray:
        widths = np.diff(self.band_starts, append=noise.shape[1])
        gains = np.repeat(np.exp(log_levels - self.log_levels(noise)), widths, axis=1)
        return fft.idct(gains * fft.dct(noise, norm="ortho"), norm="ortho")


def _relative(power: np.ndarray) -> np.ndarray:
    return power / (power.mean(axis=1, keepdims=True) + _TINY)


def _spectrum(residual: np.ndarray) -> np.ndarray:
    """The windows' mean spectrum, each counting alike, smoothed over a span that widens with frequency."""
    power = _relative(fft.dct(residual.astype(float), norm="ortho") ** 2).mean(axis=0)
    index = np.arange(len(power))
    reach = np.minimum(index // 4, max(3, len(power) // 40))
    low, high = index - reach, np.minimum(index + reach + 1, len(power))
    summed = np.concatenate([[0], np.cumsum(power)])
    return np.maximum((summed[high] - summed[low]) / (high - low), 1e-12)
