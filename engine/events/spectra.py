"""A recording's spectrum and spectrogram, pooled over its channels so that no unit outweighs another."""

import numpy as np
from scipy import fft
from scipy.ndimage import median_filter

from engine.events.bands import Band, map_octaves
from engine.events.differences import Differences
from engine.modes.esprit import detrend
from engine.threads import map_on_threads

_CHANNELS = 16
_SPECTRUM_POINTS = 1200
_SEGMENT_SAMPLES = 1 << 16
_VALUES_AT_ONCE = 500_000
_TIMES = 240
_ROWS_PER_OCTAVE = 12
# The spectrogram's Gaussian window has this many cycles in one standard deviation.
_WINDOW_CYCLES = 2.5
_RANGE_DB = 60
_STRIDE = 5


def spectrum(differences: Differences, bands: list[Band], low_hz: float, high_hz: float) -> dict[str, np.ndarray]:
    """The mean power of the channels that are clearest in some octave, each scaled to the same variance."""
    ranked = np.array([band.clearest[:_CHANNELS] for band in bands]).T.ravel()
    rows = np.array(list(dict.fromkeys(ranked))[:_CHANNELS] or [0])
    samples = differences.values.shape[1]
    size = fft.next_fast_len(max(samples, min(4 * samples, _SEGMENT_SAMPLES)), real=True)
    taper = np.hanning(samples)

    def power_of(own: np.ndarray) -> np.ndarray:
        values = detrend(np.cumsum(differences.values[own], axis=1, dtype=float))
        values *= taper / (values.std(axis=1, keepdims=True) + 1e-30)
        return (abs(fft.rfft(values, size)) ** 2).sum(axis=0)

    parts = np.array_split(rows, min(len(rows), 1 + len(rows) * samples // _VALUES_AT_ONCE))
    power = np.sum(map_on_threads(power_of, parts), axis=0) / (len(rows) * samples * differences.rate_hz)
    frequency_hz = fft.rfftfreq(size, 1 / differences.rate_hz)
    first = np.searchsorted(frequency_hz, max(low_hz, differences.rate_hz / samples))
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


def spectrogram(differences: Differences, bands: list[Band]) -> dict[str, np.ndarray]:
    """Power over each octave's usual level, at the same number of cycles for every frequency."""
    edges_s = np.linspace(differences.start_s, differences.end_s, _TIMES + 1)
    time_s = (edges_s[1:] + edges_s[:-1]) / 2

    def rows_of(band: Band) -> list[tuple[float, np.ndarray]]:
        frequency_hz = band.low_hz * 2 ** (np.arange(_ROWS_PER_OCTAVE) / _ROWS_PER_OCTAVE)
        frequency_hz = frequency_hz[frequency_hz < band.high_hz]
        moments_s, power = _power_over_time(band, frequency_hz)
        usual = np.quantile(power[:, :: 1 + len(moments_s) // 500], 0.3)
        if len(moments_s) > 2 * _TIMES:
            shown = np.maximum.reduceat(power, np.searchsorted(moments_s, edges_s[:-1]), axis=1)
        else:
            shown = np.array([np.interp(time_s, moments_s, row) for row in power])
        shown /= max(usual, 10 ** (-_RANGE_DB / 10) * power.max(), 1e-30)
        return list(zip(frequency_hz, 10 * np.log10(np.maximum(shown, 0.1), dtype=float), strict=True))

    rows = [row for rows in map_octaves(differences, rows_of, bands) for row in rows]
    return {
        "time_s": time_s,
        "frequency_hz": np.array([frequency_hz for frequency_hz, _ in rows]),
        "power_db": np.round([power_db for _, power_db in rows], 1),
    }


def _power_over_time(band: Band, frequency_hz: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Times, and the power at them around each frequency. So narrow a band needs only a few of the samples."""
    stride = 1 if len(band.time_s) < 2 * _TIMES else _STRIDE
    size = fft.next_fast_len((len(band.time_s) + 32) // stride + 1)
    spectra = fft.fft(band.components, stride * size)
    moments_s = band.time_s[::stride]
    power = np.empty((len(frequency_hz), len(moments_s)), np.float32)
    for row, centre in enumerate(frequency_hz / band.rate_hz * stride * size):
        first = max(round(centre) - size // 2, 0) if stride > 1 else 0
        offsets = (np.arange(first, first + size) / centre - 1).astype(np.float32)
        window = np.exp(-2 * np.minimum(np.pi * _WINDOW_CYCLES * abs(offsets), 5) ** 2)
        power[row] = (abs(fft.ifft(spectra[:, first : first + size] * window)[:, : len(moments_s)]) ** 2).sum(axis=0)
    return moments_s, power
