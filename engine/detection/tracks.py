"""A window as tracks: its main oscillation, demodulated.

What tells forcing from a natural mode is how amplitude and phase evolve, whatever the frequency. A network on the
samples must learn that anew at each frequency, and sees a few cycles at a time; on tracks it sees the whole window.
"""

from functools import cache

import numpy as np
from scipy import fft

from engine.detection.spectra import TINY, Windows, hann

STEPS = 64
TRACKS = 16
MIN_CYCLES = 2
# Below this many cycles in a window, power counts for less, as load drift rises there.
DRIFT_CYCLES = 10
HARMONICS = np.arange(1, 4)[:, None]

# Bins of the padded spectrum, two for each cycle in a window, in the order of an FFT.
_OFFSETS = fft.fftfreq(2 * STEPS, 1 / (2 * STEPS)).astype(int)
_STEP = np.arange(STEPS, dtype=np.float32)


def _smoother(width_steps: float) -> np.ndarray:
    weights = np.exp(-0.5 * ((_STEP - _STEP[:, None]) / width_steps) ** 2).clip(1e-9)
    return (weights / weights.sum(axis=0)).astype(np.complex64)


_SMOOTH, _SMOOTHER = _smoother(1.5), _smoother(4)


@cache
def _tables(samples: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    ramp = np.linspace(-1, 1, samples, dtype=np.float32)
    ramp /= np.linalg.norm(ramp)
    cycles = np.arange(samples + 1, dtype=np.float32) / 2
    emphasis = cycles / np.hypot(cycles, DRIFT_CYCLES) * (cycles >= MIN_CYCLES)
    return ramp, fft.rfft(ramp, 2 * samples), emphasis, np.arange(STEPS) * samples // STEPS


def _log(ratio: np.ndarray, floor: float) -> np.ndarray:
    return np.log(ratio + floor) / 2


def tracks(windows: Windows) -> np.ndarray:
    count, samples = windows.x.shape
    ramp, ramp_spectrum, emphasis, block_starts = _tables(samples)
    spectrum = windows.padded_spectrum - (windows.centred @ ramp)[:, None] * ramp_spectrum
    magnitude = np.abs(spectrum)
    peak = (magnitude * emphasis).argmax(axis=1).clip(2 * MIN_CYCLES)
    bins = peak[:, None, None] * HARMONICS + _OFFSETS
    band = np.exp(
        -((_OFFSETS.astype(np.float32) / np.minimum(0.6 * peak, 45).astype(np.float32)[:, None]) ** 2).clip(max=20)
    )
    first = np.arange(count)[:, None, None] * (samples + 1)
    near = spectrum.take(first + bins.clip(0, samples)) * (band[:, None] * ((bins > 0) & (bins <= samples)))
    envelopes = fft.ifft(near)[..., :STEPS]
    wide = envelopes[:, 0]
    narrow = wide @ _SMOOTH
    turn = np.angle(np.vecdot(narrow[:, :-2], narrow[:, 2:]))[:, None] / 2 * _STEP
    wide = wide * (np.cos(turn) - 1j * np.sin(turn))
    narrow = wide @ _SMOOTH
    size = np.sqrt(np.vecdot(narrow, narrow).real / STEPS)[:, None] + 1e-15
    reference = np.vecdot(narrow, np.abs(narrow))[:, None]
    reference = reference / (np.abs(reference) + TINY) / size
    wide, narrow = wide * reference, narrow * reference
    out = np.empty((count, TRACKS, STEPS), np.float32)
    out[:, 0], out[:, 1], out[:, 2] = wide.real, wide.imag, np.abs(narrow)
    out[:, 3] = _log(out[:, 2], 0.01)
    out[:, 4, 1:] = np.arcsinh(20 * (narrow[:, 1:] * narrow[:, :-1].conj()).imag)
    out[:, 4, 0] = out[:, 4, 1]
    out[:, 5] = _log(np.abs(narrow - wide @ _SMOOTHER), 0.001)
    out[:, 6:8] = _log(
        np.abs(envelopes[:, 1:].reshape(-1, STEPS) @ _SMOOTH).reshape(count, 2, STEPS) / size[:, None], 0.001
    )
    level = size * (2 * STEPS / samples) * np.float32(np.sqrt(samples / STEPS))
    out[:, 8] = _log(np.abs(wide - narrow), 0.001)
    out[:, 9] = _log(
        np.sqrt(np.add.reduceat(windows.steps**2, block_starts.clip(max=samples - 2), axis=1)) / level, 0.001
    )
    out[:, 10] = np.arcsinh(np.abs(np.add.reduceat(windows.centred, block_starts, axis=1)) / (level * 4))
    out[:, 11] = _log(np.abs(fft.fftshift(fft.fft(wide * hann(STEPS)), axes=1)) / STEPS, 1e-4)
    out[:, 12] = _log(
        magnitude.take(first[:, 0] + (peak[:, None] + np.arange(-32, 32)).clip(0, samples)) / (size * STEPS), 1e-4
    )
    out[:, 13] = _log(
        magnitude.take(first[:, 0] + (peak[:, None] * np.arange(2, 66) // 12).clip(0, samples)) / (size * STEPS), 1e-4
    )
    out[:, 14] = _STEP / 32 - 1
    out[:, 15] = np.log(peak / 60)[:, None]
    return out
