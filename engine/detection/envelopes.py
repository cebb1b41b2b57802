"""A window as tracks: its main oscillation, demodulated.

What tells forcing from a natural mode is how amplitude and phase evolve, whatever the frequency. A network on the
samples must learn that anew at each frequency, and sees a few cycles at a time; on tracks it sees the whole window.

Time is in windows here, so the rate plays no part. A bin is one of the padded spectrum's: half a cycle in a window.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import fft, ndimage

from engine.detection.spectra import TINY, Windows

TRACKS, STEPS = 16, 64
LOWEST_BIN = 4
# A line is picked mostly by its height over the bins around it, and a little by its size.
AMBIENT_BINS, PROMINENCE = 41, 0.85
# A band's half width: at most this many bins, and at most this share of its centre.
BAND_BINS, BAND_SHARE = 45, 0.6

_HARMONICS = np.arange(1, 4)[:, None]
_OFFSETS = fft.ifftshift(np.arange(-STEPS, STEPS))
_SQUARED_OFFSETS = (_OFFSETS**2).astype(np.float32)
_STEP = np.arange(STEPS, dtype=np.float32)


def _smoother(width_steps: float, at: np.ndarray = _STEP) -> np.ndarray:
    """A matrix that takes a track to its Gaussian means at the given steps."""
    weights = np.exp(-0.5 * ((at - _STEP[:, None]) / width_steps) ** 2).clip(1e-9)
    return (weights / weights.sum(axis=0)).astype(np.float32)


_SMOOTH = _smoother(1.5)
_NARROW, _NARROWER = _SMOOTH.astype(np.complex64), _smoother(4).astype(np.complex64)


@dataclass(frozen=True)
class _Tables:
    # A straight line with a norm of one, and its spectrum.
    ramp: np.ndarray
    ramp_spectrum: np.ndarray
    # Steps by samples: averages samples into steps, and spreads steps over samples with tapered ends.
    to_steps: np.ndarray
    to_samples: np.ndarray


@lru_cache(maxsize=8)
def _tables(samples: int) -> _Tables:
    ramp = np.linspace(-1, 1, samples, dtype=np.float32)
    taper = np.sin(np.pi / 2 * np.minimum((1 - np.abs(ramp)) / 0.15, 1)) ** 2
    ramp /= np.linalg.norm(ramp)
    step = np.arange(samples) * STEPS / samples
    members = (step.astype(int) == _STEP[:, None]).astype(np.float32)
    to_steps = members / members.sum(axis=1, keepdims=True)
    return _Tables(ramp, fft.rfft(ramp, 2 * samples), to_steps, _smoother(0.6, step - 0.5) * taper)


def tracks(windows: Windows) -> np.ndarray:
    """Windows by `TRACKS` by `STEPS`, the same for any scale and sign."""
    count, samples = windows.x.shape
    tables = _tables(samples)
    trend = np.vecdot(windows.centred, tables.ramp)[:, None]
    x = windows.centred - trend * tables.ramp
    spectrum = windows.padded_spectrum - trend * tables.ramp_spectrum
    spectrum[:, 0] = 0
    peak = _main_line(x, tables)
    envelopes = _demodulate(spectrum, peak)

    # The frequency and the phase that are left over are taken out, so that a steady sinusoid is a constant.
    smooth = (envelopes.reshape(-1, STEPS) @ _NARROW).reshape(envelopes.shape)
    softened = smooth[:, 0] / np.sqrt(np.abs(smooth[:, 0]) + TINY)
    turn = np.angle(np.vecdot(softened[:, :-2], softened[:, 2:]))[:, None] / 2 * _STEP
    wide = envelopes[:, 0] * (np.cos(turn) - 1j * np.sin(turn))
    narrow = wide @ _NARROW
    amplitude = np.abs(narrow)
    size = np.sqrt(np.vecdot(amplitude, amplitude) / STEPS)[:, None] + 1e-15
    reference = np.exp(1j * np.angle(np.vecdot(narrow, amplitude)))[:, None] / size
    wide, narrow, amplitude = wide * reference, narrow * reference, amplitude / size
    swing = size * (2 * STEPS / samples)

    out = np.empty((count, TRACKS, STEPS), np.float32)
    # These ten are ratios that span decades, and become logarithms.
    out[:, 0] = amplitude + 0.01
    out[:, 1], out[:, 2] = np.abs(wide - narrow), np.abs(narrow - wide @ _NARROWER)
    out[:, 3:5] = np.abs(smooth[:, 1:]) / size[:, None]
    kinks = windows.steps[:, 1:] - windows.steps[:, :-1]
    for track, signal in enumerate((x, windows.steps, kinks), 5):
        out[:, track] = np.sqrt((signal * signal) @ tables.to_steps[:, : signal.shape[1]].T) / swing
    out[:, 8] = swing / (np.sqrt(np.vecdot(x, x) / samples)[:, None] + 1e-15)
    out[:, 9] = peak[:, None] / STEPS
    out[:, :10] = np.log(out[:, :10] + 0.001) / 2
    # Frequency deviation and growth rate.
    out[:, 10, 1:] = 20 * (narrow[:, 1:] * narrow[:, :-1].conj()).imag
    out[:, 11, 1:] = 40 * (out[:, 0, 1:] - out[:, 0, :-1])
    out[:, 10:12, 0] = out[:, 10:12, 1]
    out[:, 10:12] = np.arcsinh(out[:, 10:12])
    out[:, 12], out[:, 13], out[:, 14], out[:, 15] = wide.real, wide.imag, amplitude, 2 * _STEP / STEPS - 1
    return out


def _main_line(x: np.ndarray, tables: _Tables) -> np.ndarray:
    """The bin of each window's most prominent line. Loud moments are turned down first, or a fault would win."""
    samples = x.shape[1]
    lag = 1 + samples // 240
    changes = x[:, lag:] - x[:, :-lag]
    loudness = (changes * changes) @ tables.to_steps[:, lag // 2 :][:, : samples - lag].T @ _SMOOTH + TINY
    usual = np.sort(loudness)[:, int(0.7 * STEPS), None]
    gain = np.sqrt(np.minimum(usual / loudness, 1)) @ tables.to_samples
    level = np.log(np.abs(fft.rfft(x * gain, 2 * samples)) + TINY)
    score = level - PROMINENCE * ndimage.uniform_filter1d(level, AMBIENT_BINS)
    return LOWEST_BIN + score[:, LOWEST_BIN:].argmax(axis=1)


def _demodulate(spectrum: np.ndarray, peak: np.ndarray) -> np.ndarray:
    """The complex envelopes at each window's peak and at two and three times it: windows by 3 by `STEPS`."""
    count, bins = spectrum.shape
    wanted = peak[:, None, None] * _HARMONICS + _OFFSETS
    # Bins outside the spectrum read the zeroed one at its start.
    wanted *= (wanted > 0) & (wanted < bins)
    width = np.minimum(BAND_SHARE * peak, BAND_BINS).astype(np.float32)[:, None, None]
    band = np.exp(-np.minimum(_SQUARED_OFFSETS / (width * width), 20))
    return fft.ifft(spectrum.take(wanted + bins * np.arange(count)[:, None, None]) * band)[..., :STEPS]
