"""A waveform as its phasor and a remainder, so that what rides on the fundamental is analysed and that is not."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from engine.formats.naming import ANGLE_OF
from engine.recording import Channel, Quantity
from engine.signals.three_phase import SPACE_VECTOR, TO_GROUND, Waveform

_MARGIN_CYCLES, _NOISE_CYCLES = 12, 24
# The least swing that counts: as a share of the fundamental in the phasor and in the remainder, and over the noise.
_LEAST_SWING, _LEAST_REMAINDER, _OVER_NOISE = 5e-4, 5e-3, 4.0
# The share of a change in a phase's size that may leak into the remainder.
_LEAKAGE = 0.15
# How far the phasor's filter reaches to each side, in multiples of the fundamental. It falls gently, since a sharp
# edge would ring after every fault. One phase must be rid of its own mirror image; three have none.
_ONE_PHASE_REACH, _THREE_PHASE_REACH = 0.8, 1.55
# The remainder starts at this multiple of the fundamental, and the power sets how sharp its notches at harmonics are.
_REMAINDER_FROM, _NOTCH_POWER = 1.9, 16
# With it the phases' sum shows a tone between any two of them.
_SLANT = np.exp(1j * np.pi / 12)


def phasor_channels(waveform: Waveform) -> list[Channel]:
    """The channels whose values `Demodulator.demodulate` gives."""
    own = replace(waveform.channel, derived=True)
    return [
        replace(own, name=f"{own.name} magnitude"),
        replace(own, name=f"{own.name} angle", quantity=ANGLE_OF.get(own.quantity, own.quantity), unit="deg"),
        replace(own, name=f"{own.name} remainder", quantity=Quantity.OTHER),
    ]


@dataclass(frozen=True)
class Demodulator:
    """For waveforms of one length, rate and fundamental, which share its filters."""

    samples: int
    rate_hz: float
    fundamental_hz: float

    @property
    def _period(self) -> float:
        return self.rate_hz / self.fundamental_hz

    @property
    def _margin(self) -> int:
        return round(_MARGIN_CYCLES * self._period)

    @cached_property
    def _order(self) -> np.ndarray:
        """The spectrum's frequencies, as multiples of the fundamental."""
        from scipy import fft

        return fft.fftfreq(fft.next_fast_len(self.samples + 2 * self._margin), 1 / self._period).astype(np.float32)

    @cached_property
    def _notches(self) -> np.ndarray:
        return 1 - (np.cos(np.pi * self._order) ** 2) ** (_NOTCH_POWER // 2)

    @cached_property
    def _one_phase_filters(self) -> tuple[np.ndarray, np.ndarray]:
        # Nil at the offset and the second harmonic.
        away = np.minimum(abs(self._order - 1), 3) ** 4
        phasor = 2 * (1 - away) * np.exp(-away / _ONE_PHASE_REACH**4)
        return phasor, self._notches * (1 - _low_pass(self._order / _REMAINDER_FROM))

    @cached_property
    def _three_phase_filters(self) -> tuple[np.ndarray, np.ndarray]:
        phasor = _low_pass((self._order - 1) / _THREE_PHASE_REACH)
        forward, backward = (1 - _low_pass(self._order / _REMAINDER_FROM)) ** 2, 1 - phasor
        return phasor, self._notches * np.where(self._order > 0, forward, backward)

    @cached_property
    def _turn_back(self) -> np.ndarray:
        turns = np.arange(self.samples) / self._period
        angle = (2 * np.pi * (turns - np.rint(turns))).astype(np.float32)
        return np.cos(angle) - 1j * np.sin(angle)

    def demodulate(self, values: np.ndarray, between_phases: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """From one phase or three by samples: the RMS magnitude, the unwrapped angle in degrees and the remainder.

        Three phases give their positive sequence, to ground. The angle is against the fundamental. Also gives
        the least swing of each that means anything.
        """
        from scipy import fft

        size, inside = len(self._order), slice(self._margin, self._margin + self.samples)
        # Single precision is ample once the values are near 1.
        scale = max(values.max(), -values.min()) or 1.0
        extended = _extended((values / scale).astype(np.float32), self._period, self._margin)
        if len(values) == 1:
            spectrum, (passed, rest) = fft.fft(extended[0], size), self._one_phase_filters
            remainder = spectrum * rest
        else:
            spectrum, (passed, rest) = fft.fft(self._space_vector(extended), size), self._three_phase_filters
            remainder = spectrum * rest * np.complex64(_SLANT) + fft.fft(extended.mean(axis=0), size) * self._notches
        phasor = fft.ifft(spectrum * passed)[inside] * self._turn_back
        if between_phases and len(values) == 3:
            phasor *= TO_GROUND
        parts = np.empty((3, self.samples))
        parts[0], parts[1], parts[2] = abs(phasor), np.angle(phasor, deg=True), fft.ifft(remainder)[inside].real
        parts[0] *= scale / 2**0.5
        parts[1, 1:] -= 360 * np.rint(np.diff(parts[1]) / 360).cumsum()
        parts[2] *= scale
        return parts, self._resolutions(values, parts[0])

    def _space_vector(self, phases: np.ndarray) -> np.ndarray:
        """It turns forward, also where the phases follow in the order A, C, B."""
        vector = (phases.T @ SPACE_VECTOR.view(float).reshape(3, 2).astype(np.float32)).view(np.complex64)[:, 0]
        inside = vector[self._margin :][: self.samples]
        backward = abs(np.vdot(self._turn_back, inside)) > 2 * abs(self._turn_back @ inside)
        return vector.conj() if backward else vector

    def _resolutions(self, values: np.ndarray, magnitude: np.ndarray) -> np.ndarray:
        largest = magnitude.max()
        least = max(_LEAST_SWING * largest, _OVER_NOISE * _passed_noise(values[0], self._period))
        least_deg = np.degrees(least / max(np.quantile(magnitude[:: 1 + self.samples // 5000], 0.02), least, 1e-300))
        # Changes of size put sidebands on the harmonics, and a fault spreads over all frequencies.
        change = np.ptp(magnitude)
        if len(values) == 3 and self.samples >= (cycle := round(self._period)):
            cycles = self.samples // cycle
            blocks, turn = values[:, : cycles * cycle].reshape(3, cycles, cycle), self._turn_back[:cycle]
            sizes = np.hypot(blocks @ turn.real.astype(float), blocks @ turn.imag.astype(float)) * 2**0.5 / cycle
            change = max(change, np.ptp(sizes, axis=1).max())
        # A lone channel may be a neutral, which holds little but harmonics and noise.
        over_noise = least * (2 if len(values) == 3 else 10)
        return np.array([least, least_deg, max(_LEAST_REMAINDER * largest, over_noise) + _LEAKAGE * change])


def _low_pass(relative: np.ndarray) -> np.ndarray:
    """Flat within 1% up to 0.55, and down to a third at 1."""
    return np.exp(-((np.minimum(relative**2, 3) ** 2) ** 2))


def _passed_noise(values: np.ndarray, period: float) -> float:
    """The RMS noise in a band about as wide as the demodulator's, from the quiet between lines and between faults."""
    length = min(len(values), round(_NOISE_CYCLES * period))
    window, stretches = np.blackman(length), values[: len(values) // length * length].reshape(-1, length)
    spectra = np.fft.rfft(stretches[:: 1 + len(stretches) // 32] * window)
    # In a short record a transient fills half of the bins. The median of noise alone is 1.55 times this quartile.
    level = 1.55 * np.quantile(np.abs(spectra[:, : round(3 * length / period)]), 0.25)
    return float(level * np.sqrt(3 / period / (window @ window)))


def _extended(values: np.ndarray, period: float, margin: int) -> np.ndarray:
    """With the first and last cycles repeated outward, so that the ends make no step."""
    from scipy.interpolate import make_interp_spline

    ends = []
    for inward in (values, values[:, ::-1]):
        cycle = inward[:, : int(period) + 6]
        curve = make_interp_spline(np.arange(cycle.shape[1]), cycle, min(5, cycle.shape[1] - 1), axis=1)
        ends.append(curve(np.arange(-margin, 0) % period))
    return np.concatenate([ends[0], values, ends[1][:, ::-1]], axis=1, dtype=values.dtype)
