"""A recording's spectrum and spectrogram, pooled over its channels so that no unit outweighs another."""

import numpy as np
from scipy import fft
from scipy.ndimage import median_filter

from engine.events.bands import Band, map_octaves
from engine.events.finder import Search
from engine.modes.esprit import detrend

_CHANNELS = 16
_SPECTRUM_POINTS = 1200
_SEGMENT_SAMPLES = 1 << 13
_TIMES = 240
_ROWS_PER_OCTAVE = 12
# The spectrogram's Gaussian window has this many cycles in one standard deviation.
_WINDOW_CYCLES = 2.5
_RANGE_DB = 60
_STRIDE = 5


class Spectra:
    """Gathers both pictures from the blocks of a span, so that their size does not depend on its length."""

    def __init__(self, start_s: float, end_s: float, low_hz: float, high_hz: float) -> None:
        self._edges_s = np.linspace(start_s, end_s, _TIMES + 1)
        self._edges_hz = np.geomspace(min(max(low_hz, 1 / (end_s - start_s)), high_hz / 2), high_hz, _SPECTRUM_POINTS)
        # The sum of the blocks' spectra and how many there were, at each point.
        self._power, self._blocks = np.zeros((2, _SPECTRUM_POINTS - 1))
        # A channel keeps the scale that it first had, so that the blocks' spectra fit together.
        self._scales: dict[int, float] = {}
        self._rows: dict[float, np.ndarray] = {}

    def add(self, search: Search) -> None:
        block = search.block
        bands = [
            band for band in search.bands if band.high_hz > 1.1 * block.low_hz and band.low_hz < block.high_hz / 1.1
        ]
        self._add_spectrum(search)
        time_s = (self._edges_s[1:] + self._edges_s[:-1]) / 2
        for frequencies_hz, moments_s, power in map_octaves(
            search.differences, _power_over_time, bands or search.bands
        ):
            shown = np.array([np.interp(time_s, moments_s, row) for row in power])
            shown[:, (time_s < block.start_s) | (time_s > block.end_s)] = 0
            own = (moments_s >= block.start_s) & (moments_s <= block.end_s)
            # Where a column holds several moments it shows the loudest, so that no burst is lost.
            columns = np.searchsorted(self._edges_s[1:-1], moments_s[own])
            if len(columns) > 2 * len(distinct := np.unique(columns)):
                shown[:, distinct] = np.maximum.reduceat(power[:, own], np.searchsorted(columns, distinct), axis=1)
            for frequency_hz, row in zip(frequencies_hz.tolist(), shown, strict=True):
                self._rows[frequency_hz] = np.maximum(self._rows.get(frequency_hz, 0), row)

    def _add_spectrum(self, search: Search) -> None:
        differences, block = search.differences, search.block
        ranked = np.array([band.clearest[:_CHANNELS] for band in search.bands]).T.ravel()
        rows = list(dict.fromkeys(ranked.tolist()))[:_CHANNELS] or [0]
        samples = differences.values.shape[1]
        size = fft.next_fast_len(max(samples, min(4 * samples, _SEGMENT_SAMPLES)), real=True)
        values = detrend(np.cumsum(differences.values[rows], axis=1, dtype=float)) * differences.scale[rows, None]
        scales = [
            self._scales.setdefault(row, own) if own else 1 for row, own in zip(rows, values.std(axis=1), strict=True)
        ]
        values *= np.outer(1 / np.array(scales), np.hanning(samples))
        power = (abs(fft.rfft(values, size)) ** 2).mean(axis=0) / (samples * differences.rate_hz)
        frequency_hz = fft.rfftfreq(size, 1 / differences.rate_hz)
        edges = np.searchsorted(frequency_hz, self._edges_hz).clip(max=len(power) - 1)
        # Each point shows the highest of its bins, so that no line is lost.
        highest = np.maximum.reduceat(power, edges)[:-1]
        own = (self._edges_hz[1:] >= block.low_hz) & (self._edges_hz[:-1] <= block.high_hz)
        self._power += own * np.where(np.diff(edges) > 0, highest, np.interp(self._edges_hz[:-1], frequency_hz, power))
        self._blocks += own

    def spectrum(self) -> dict[str, np.ndarray]:
        """The mean power of the channels that are clearest in some octave, each scaled to the same variance."""
        seen = self._blocks > 0
        power_db = 10 * np.log10(self._power[seen] / self._blocks[seen] + 1e-30)
        return {
            "frequency_hz": np.sqrt(self._edges_hz[1:] * self._edges_hz[:-1])[seen],
            "power_db": power_db.round(1),
            "ambient_db": median_filter(power_db, 121, mode="nearest").round(1),
        }

    def spectrogram(self) -> dict[str, np.ndarray]:
        """Power over each octave's usual level in its block, at the same number of cycles for every frequency."""
        frequency_hz = sorted(self._rows)
        return {
            "time_s": (self._edges_s[1:] + self._edges_s[:-1]) / 2,
            "frequency_hz": np.array(frequency_hz),
            "power_db": np.round([10 * np.log10(np.maximum(self._rows[each], 0.1)) for each in frequency_hz], 1),
        }


def _power_over_time(band: Band) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Frequencies, times, and the power at them over the usual one. So narrow a band needs only a few samples."""
    frequency_hz = band.low_hz * 2 ** (np.arange(_ROWS_PER_OCTAVE) / _ROWS_PER_OCTAVE)
    frequency_hz = frequency_hz[frequency_hz < band.high_hz]
    stride = 1 if len(band.time_s) < 2 * _TIMES else _STRIDE
    size = fft.next_fast_len((len(band.time_s) + 32) // stride + 1)
    spectra = fft.fft(band.components, stride * size)
    moments_s = band.time_s[::stride]
    centres = frequency_hz[:, None] / band.rate_hz * stride * size
    bins = np.maximum(np.rint(centres).astype(int) - size // 2, 0) * (stride > 1) + np.arange(size)
    windows = np.exp(-2 * np.minimum(np.pi * _WINDOW_CYCLES * abs(bins / centres - 1).astype(np.float32), 5) ** 2)
    power = (abs(fft.ifft(spectra[:, bins] * windows, overwrite_x=True)[..., : len(moments_s)]) ** 2).sum(axis=0)
    glance = np.sort(power[:, :: 1 + len(moments_s) // 500], axis=None)
    usual = glance[3 * len(glance) // 10]
    return frequency_hz, moments_s, power / max(usual, 10 ** (-_RANGE_DB / 10) * power.max(), 1e-30)
