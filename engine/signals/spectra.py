"""A recording's spectrum and spectrogram, pooled over its channels so that no unit outweighs another."""

import numpy as np
from scipy import fft
from scipy.ndimage import median_filter

from engine.signals.bands import Band
from engine.signals.modes import detrend
from engine.signals.slopes import Slopes

_CHANNELS = 16
_SPECTRUM_POINTS = 1200
_SEGMENT_SAMPLES = 1 << 16
_TIMES = 240
_ROWS_PER_OCTAVE = 12
# The spectrogram's Gaussian window has this many cycles in one standard deviation.
_WINDOW_CYCLES = 2.5
_RANGE_DB = 60


def spectrum(slopes: Slopes, bands: list[Band], low_hz: float, high_hz: float) -> dict[str, np.ndarray]:
    """The mean power of the channels that are clearest in some octave, each scaled to the same variance."""
    ranked = np.array([band.clearest[:_CHANNELS] for band in bands]).T.ravel()
    rows = np.array(list(dict.fromkeys(ranked))[:_CHANNELS] or [0])
    values = detrend(np.cumsum(slopes.values[rows], axis=1, dtype=float))
    values /= values.std(axis=1, keepdims=True) + 1e-30
    samples = values.shape[1]
    size = fft.next_fast_len(max(samples, min(4 * samples, _SEGMENT_SAMPLES)), real=True)
    power = np.mean(abs(fft.rfft(values * np.hanning(samples), size)) ** 2, axis=0) / (samples * slopes.rate_hz)
    frequency_hz = fft.rfftfreq(size, 1 / slopes.rate_hz)
    first = np.searchsorted(frequency_hz, max(low_hz, slopes.rate_hz / samples))
    last = np.searchsorted(frequency_hz, high_hz, side="right")
    # Each point shows the highest of its bins, so that no line is lost.
    edges = np.unique(np.geomspace(first, max(last, first + 1), _SPECTRUM_POINTS).round().astype(int))
    edges = edges[edges <= len(power)]
    power_db = 10 * np.log10(np.maximum.reduceat(power[: edges[-1]], edges[:-1]) + 1e-30)
    return {
        "frequency_hz": (frequency_hz[edges[:-1]] + frequency_hz[edges[1:] - 1]) / 2,
        "power_db": power_db.round(1),
        "ambient_db": median_filter(power_db, 81, mode="nearest").round(1),
    }


def spectrogram(slopes: Slopes, bands: list[Band]) -> dict[str, np.ndarray]:
    """Power over each octave's usual level, at the same number of cycles for every frequency."""
    edges_s = np.linspace(slopes.start_s, slopes.end_s, _TIMES + 1)
    time_s = (edges_s[1:] + edges_s[:-1]) / 2
    frequencies, rows = [], []
    for band in bands:
        frequency_hz = band.low_hz * 2 ** (np.arange(_ROWS_PER_OCTAVE) / _ROWS_PER_OCTAVE)
        frequency_hz = frequency_hz[frequency_hz < band.high_hz]
        samples = len(band.time_s)
        size = fft.next_fast_len(samples + 32)
        offsets = np.arange(size) * band.rate_hz / size / frequency_hz[:, None] - 1
        windows = np.exp(-2 * (np.pi * _WINDOW_CYCLES * offsets) ** 2).astype(np.float32)
        spectra = fft.fft(band.components.astype(np.complex64), size)
        power = np.zeros((len(windows), samples), np.float32)
        for component in spectra:
            power += abs(fft.ifft(windows * component)[:, :samples]) ** 2
        power = power / max(
            np.quantile(power[:, :: 1 + samples // 500], 0.3), 10 ** (-_RANGE_DB / 10) * power.max(), 1e-30
        )
        if samples > 2 * _TIMES:
            shown = np.maximum.reduceat(power, np.searchsorted(band.time_s, edges_s[:-1]), axis=1)
        else:
            shown = np.array([np.interp(time_s, band.time_s, row) for row in power])
        frequencies += list(frequency_hz)
        rows += list(10 * np.log10(np.maximum(shown, 0.1), dtype=float))
    return {"time_s": time_s, "frequency_hz": np.array(frequencies), "power_db": np.round(rows, 1)}
