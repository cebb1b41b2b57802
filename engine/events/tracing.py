"""From a seed to a track: filtering as little as the noise and the neighbours allow, and finding the two ends."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy import fft

from engine.events.bands import Band
from engine.events.differences import Differences
from engine.events.settings import FINDER
from engine.events.spectral_lines import Seed, vertex
from engine.events.tracks import Track, smooth, soft_edges
from engine.signals.ranks import median, quantile

_TRACING = FINDER.tracing
_NEARBY_SAMPLES = 2048


def trace_all(differences: Differences, seeds: Sequence[Seed]) -> list[Track]:
    """A track for each distinct oscillation among the seeds, which are taken from the clearest down."""
    table = np.array([[s.time_s, s.frequency_hz, s.window_s, s.amplitude, s.band.low_hz] for s in seeds]).reshape(-1, 5)
    time_s, frequency_hz, window_s, amplitude, octave_hz = table.T
    waiting = np.ones(len(seeds), bool)
    tries: Counter[float] = Counter()
    tracks: list[Track] = []
    for number in np.argsort(-(amplitude**2) * window_s):
        seed = seeds[number]
        if not waiting[number] or tries[seed.band.low_hz] == _TRACING.most_vain_traces:
            continue
        others = np.flatnonzero(waiting & (octave_hz == seed.band.low_hz))
        in_window = others[(time_s[others] == seed.time_s) & (window_s[others] == seed.window_s)]
        waiting[in_window] = _remain_without(tracks, [seeds[other] for other in in_window])
        if not waiting[number]:
            continue
        waiting[number] = False
        tries[seed.band.low_hz] += 1
        if period_s := _period_of_bursts(seed):
            # Shorter windows find each burst. These see only the comb of lines that their repetition makes.
            comb = (window_s[others] > period_s) & (abs(time_s[others] - seed.time_s) < seed.window_s)
            waiting[others] &= ~(comb & (abs(frequency_hz[others] / seed.frequency_hz - 1) < _TRACING.straying_share))
            continue
        if not (traced := _trace_nearby(differences, seed)):
            continue
        track, parted_s = traced
        # A line that close to a rival must last. Else it is one tooth of the comb that repeated bursts make.
        if (
            parted_s * seed.frequency_hz > _TRACING.close_rival_cycles
            and track.duration_s < _TRACING.lasting_widths * parted_s
        ):
            waiting[others] &= (window_s[others] < _TRACING.lasting_widths * parted_s) | (
                amplitude[others] > 2 * seed.amplitude
            )
            continue
        # Other octaves see it too, but less well than its own. Beside a ringdown they may hold its other modes.
        if track.in_own_octave and track.cycles > _TRACING.brief_cycles and not track.dies_away:
            others = np.flatnonzero(waiting)
        waiting[others] &= ~track.covers(time_s[others], frequency_hz[others], window_s[others])
        true = (
            abs(track.frequency_hz / seed.frequency_hz - 1) < _TRACING.straying_share
            and track.span.stop - track.span.start >= 3
        )
        if true and not any(track.repeats(earlier) for earlier in tracks if earlier.band.low_hz == seed.band.low_hz):
            tracks.append(track)
            tries[seed.band.low_hz] -= 1
    return tracks


def _remain_without(tracks: Sequence[Track], seeds: Sequence[Seed]) -> np.ndarray:
    """Which seeds of one window are still there with the briefer tracks blanked out.

    A long window sees a burst anywhere in it, and sees the ripples of the burst's spectrum as lines far and wide.
    """
    band, window_s = seeds[0].band, seeds[0].window_s
    band = band.around(seeds[0].time_s, window_s / 2)
    taper = np.hanning(len(band.time_s)).astype(np.float32)
    kept = taper
    for track in sorted((track for track in tracks if track.duration_s < window_s), key=lambda t: t.duration_s):
        margin_s = track.duration_s / 4 + 2 * track.smoothing_s + 3 / band.low_hz
        fewer = kept.copy()
        fewer[slice(*np.searchsorted(band.time_s, [track.start_s - margin_s, track.end_s + margin_s]))] = 0
        # With less of the window left, a second oscillation at the same time would go with the first.
        if fewer.sum() > taper.sum() / 2:
            kept = fewer
    if np.array_equal(kept, taper):
        return np.ones(len(seeds), bool)
    size = fft.next_fast_len(2 * len(kept))
    points = [round(seed.frequency_hz / band.rate_hz * size) for seed in seeds]
    phasors = fft.fft(band.components * (kept / kept.sum()), size)[:, points].T
    return np.array(
        [
            abs(np.vdot(s.weights, own)) > _TRACING.remaining_share * s.amplitude
            for s, own in zip(seeds, phasors, strict=True)
        ]
    )


def _period_of_bursts(seed: Seed) -> float | None:
    """How often the seed's window holds a burst, if it holds several with silence between. Beats are never silent."""
    if seed.window_s * seed.frequency_hz < 3 * _TRACING.pause_cycles * _TRACING.fewest_bursts:
        return None
    band = seed.band.around(seed.time_s, seed.window_s / 2)
    cycle = band.rate_hz / seed.frequency_hz
    turned = seed.weights.conj() @ band.components * np.exp(-2j * np.pi / cycle * np.arange(len(band.time_s)))
    amplitude = abs(smooth(turned, _TRACING.least_smoothing_cycles * cycle, band.measured.astype(float)))
    loud = np.flatnonzero(amplitude > _TRACING.silent_share * quantile(amplitude, 0.97))
    lulls = np.diff(loud)
    lulls = lulls[lulls > _TRACING.pause_cycles * cycle]
    if len(lulls) + 1 < _TRACING.fewest_bursts or lulls.sum() < _TRACING.silent_share * (loud[-1] - loud[0]):
        return None
    return float(loud[-1] - loud[0]) / (len(lulls) + 1) / band.rate_hz


def _trace_nearby(differences: Differences, seed: Seed) -> tuple[Track, float] | None:
    """Looks no further than it takes to see quiet on both sides, so that the cost does not grow with the record."""
    whole, reach_s = seed.band, max(_NEARBY_SAMPLES / seed.band.rate_hz, 2 * seed.window_s)
    while True:
        band = whole.around(seed.time_s, reach_s)
        track, parted_s = _trace(differences, band, seed)
        if _is_a_swell(seed, track):
            return None
        sees_start = band.time_s[0] == whole.time_s[0] or track.start_s > seed.time_s - reach_s / 2
        sees_end = band.time_s[-1] == whole.time_s[-1] or track.end_s < seed.time_s + reach_s / 2
        if sees_start and sees_end:
            return track, parted_s
        reach_s *= 4


def _is_a_swell(seed: Seed, track: Track) -> bool:
    """Whether a burst of a few cycles turns out to be a healthy mode's noise. A weak mode shows in longer windows."""
    if seed.window_s * seed.frequency_hz > _TRACING.brief_cycles or track.duration_s < 20 * seed.window_s:
        return False
    amplitude = track.amplitude[track.span]
    throughout = len(amplitude) > 0.95 * len(track.amplitude)
    at_seed = track.amplitude[abs(track.band.time_s - seed.time_s) < seed.window_s].max()
    return bool(
        throughout
        and amplitude.std() > _TRACING.random_variation * amplitude.mean()
        and at_seed < _TRACING.swell_median_ratio * median(amplitude)
    )


def _trace(differences: Differences, band: Band, seed: Seed) -> tuple[Track, float]:
    """The track, and the smoothing in seconds that it took to part it from its nearest rival."""
    signal = seed.weights.conj() @ band.components
    cycle, window = band.rate_hz / seed.frequency_hz, seed.window_s * band.rate_hz
    centre = min((seed.time_s - band.time_s[0]) * band.rate_hz, len(signal) - 1)
    seen = slice(max(int(centre - window / 3), 0), max(int(centre + window / 3), 0) + 1)
    turn = np.full(len(signal), 2 * np.pi / cycle)
    turned = signal * np.exp(-1j * np.cumsum(turn))

    for_rival = _TRACING.rival_widths / (
        2 * np.pi * _gap_to_rival(turned[max(int(centre - window / 2), 0) : int(centre + window / 2)])
    )
    width = max(_TRACING.least_smoothing_cycles * cycle, min(for_rival, window / 6))
    parted_s = width / band.rate_hz
    sharp = abs(smooth(turned, width, soft_edges(band.measured, width)))
    noise = _noise(sharp[band.measured], cycle, width)
    snr = max(quantile(sharp[seen], 0.9) ** 2 - 2 * noise**2, seed.amplitude**2) / noise**2
    widening = max(_TRACING.least_snr / snr, min(_TRACING.wanted_snr / snr, 2.5))
    width = max(width, min(width * widening, window / 6))

    weights = soft_edges(band.measured, width)
    # Each pass bends the carrier toward the frequency found by the one before, so that a drift is followed.
    for passes_left in (3, 2, 1, 0):
        carrier = np.cumsum(turn)
        envelope = smooth(signal * np.exp(-1j * carrier), width, weights)
        noise = _noise(abs(envelope[band.measured]), cycle, width)
        span = _extent(abs(envelope), seen, noise, cycle, width)
        if not passes_left or span.stop - span.start < _TRACING.drifting_cycles * cycle:
            break
        lagged = envelope[span][1:] * envelope[span][:-1].conj()
        drift = np.angle(smooth(lagged, 3 * width, np.ones(len(lagged))))
        if abs(drift).max() * width < _TRACING.drift_rad:
            break
        turn = np.pad(turn[span][1:] + drift, (span.start + 1, len(turn) - span.stop), mode="edge")

    if _fades_and_returns(abs(envelope), span, turned, width):
        span = slice(0, len(envelope))
    # Smoothing carries it across a gap, and so also into one that it never comes out of.
    if (
        len(measured := span.start + np.flatnonzero(band.measured[span]))
        and len(measured) < span.stop - span.start - 2 * cycle
    ):
        span = slice(measured[0], measured[-1] + 1)
    wave = (envelope * np.exp(1j * carrier))[span]
    frequency_hz = _peak_frequency(wave) * band.rate_hz
    phasors = project(differences, band.time_s[span], envelope[span], carrier[span]) / differences.gain(frequency_hz)
    return Track(band, envelope, carrier, width / band.rate_hz, span, frequency_hz, phasors), parted_s


def _gap_to_rival(turned: np.ndarray) -> float:
    """How far from zero the nearest other line is, in cycles per sample. Sidebands, which come in pairs, are none."""
    if len(turned) < 24:
        return np.inf
    heights = abs(fft.fft(turned * np.hanning(len(turned)), 2 * len(turned)))
    offsets = fft.fftfreq(len(heights))
    peaks = np.flatnonzero(
        (heights > max(_TRACING.rival_share * heights[0], 5 * median(heights))) & (abs(offsets) * len(turned) > 3.5)
    )
    around = heights[(peaks[:, None] + np.arange(-7, 8)) % len(heights)]
    lines = (heights[peaks] >= around.max(axis=1)) & (
        heights[peaks] > 6 * around[:, [0, 1, 2, -3, -2, -1]].mean(axis=1)
    )
    lone = heights[-peaks] < 0.4 * heights[peaks]
    return float(abs(offsets[peaks[lines & lone]]).min(initial=np.inf))


def project(differences: Differences, time_s: np.ndarray, envelope: np.ndarray, carrier: np.ndarray) -> np.ndarray:
    """How much of this wave is in each channel's differences, at the wave's peak."""
    first, last = differences.index(time_s[0]), differences.index(time_s[-1])
    moments_s = differences.start_s + (np.arange(first, last) + 0.5) / differences.rate_hz
    wave = np.interp(moments_s, time_s, envelope) * np.exp(1j * np.interp(moments_s, time_s, carrier))
    # The taper keeps larger oscillations at other frequencies from leaking in.
    probe = (wave * np.sin(np.pi * (np.arange(len(wave)) + 0.5) / max(len(wave), 1))).conj()
    probe *= 2 * abs(envelope).max() / ((probe @ wave).real + 1e-300)
    parts = differences.values[:, first:last] @ np.stack([probe.real, probe.imag], axis=1).astype(np.float32)
    return parts @ [1, 1j] * differences.scale


def _noise(amplitude: np.ndarray, cycle: float, width: float) -> float:
    """The quietest times give the ambient level, unless the oscillation fills them too; then its jitter does."""
    lag = max(min(int(2.5 * max(width, cycle)), (len(amplitude) - 1) // 6), 1)
    bends = amplitude
    for _ in range(4):
        bends = bends[lag:] - bends[:-lag]
    # Both are scaled to give the root mean square of complex Gaussian noise.
    quietest = quantile(amplitude, 0.15) / 0.403
    jitter = quantile(abs(bends), 0.4) / 2.03 if len(bends) else np.inf
    return float(min(quietest, jitter)) + 1e-20


def _extent(amplitude: np.ndarray, seen: slice, noise: float, cycle: float, width: float) -> slice:
    def run_from(top: int) -> tuple[int, int]:
        level = float(np.clip(_TRACING.edge_noise_ratio * noise, *np.multiply(_TRACING.edge_shares, amplitude[top])))
        return _run(amplitude, top, level, max(_TRACING.pause_cycles * cycle, 2 * width))

    top = seen.start + int(amplitude[seen].argmax())
    low, usual = np.sort(amplitude[seen])[[len(amplitude[seen]) // 4, len(amplitude[seen]) // 2]]
    if len(amplitude[seen]) > 6 * cycle and low > max(0.6 * usual, 2 * noise):
        # A fault may swamp the start of a steady oscillation, which then counts from where it emerges.
        inside = seen.start + int(np.flatnonzero((amplitude[seen] >= low) & (amplitude[seen] <= usual))[-1])
        first, last = run_from(inside)
        swamped = first + np.flatnonzero(amplitude[first:inside] > 2 * usual)
        if (
            len(swamped)
            and amplitude[swamped].max() > _TRACING.swamping_ratio * usual
            and swamped[-1] - first < min(_TRACING.swamped_cycles * cycle, last - swamped[-1])
        ):
            return slice(swamped[-1] + 1, _sharpened(amplitude, swamped[-1] + 1, inside, last, width).stop)

    # The peak may lie outside the seed's window.
    for _ in range(2):
        first, last = run_from(top)
        top = first + int(amplitude[first : last + 1].argmax())
    return _sharpened(amplitude, first, top, last, width)


def _sharpened(amplitude: np.ndarray, first: int, top: int, last: int, width: float) -> slice:
    """Smoothing spreads a sharp edge, which lies at half its height."""
    reach = int(2 * width) + 1
    while first < top and amplitude[first] < _TRACING.sharp_edge_share * amplitude[first : first + reach].max():
        first += 1
    while last > top and amplitude[last] < _TRACING.sharp_edge_share * amplitude[max(last - reach, 0) : last].max():
        last -= 1
    return slice(first, last + 1)


def _fades_and_returns(amplitude: np.ndarray, span: slice, turned: np.ndarray, width: float) -> bool:
    """Whether the span is just the highest swell of a mode that noise keeps alive throughout the record."""
    peak, low = amplitude[span].max(), quantile(amplitude, 0.25)
    elsewhere = np.r_[amplitude[: span.start], amplitude[span.stop :]].max(initial=0)
    if elsewhere < _TRACING.rival_swell_share * peak or max(peak, elsewhere) > _TRACING.swell_quartile_ratio * low:
        return False
    shifts = np.exp(np.outer([4j, -4j], np.arange(len(turned)) / width))
    return bool(low > 1.5 * median(abs(smooth(turned * shifts, width, np.ones(len(turned)))).ravel()))


def _run(amplitude: np.ndarray, inside: int, level: float, pause: float) -> tuple[int, int]:
    """The first and last sample of the stretch above `level`. It takes in neighbours that rise well above it."""
    above = np.flatnonzero(amplitude >= min(level, amplitude[inside]))
    opens = np.r_[0, np.flatnonzero(np.diff(above) > 1) + 1]
    firsts, lasts = above[opens], above[np.r_[opens[1:], len(above)] - 1]
    clear = (np.maximum.reduceat(amplitude[above], opens) > _TRACING.resuming_ratio * level) | (
        (firsts <= inside) & (inside <= lasts)
    )
    firsts, lasts = firsts[clear], lasts[clear]
    group = np.r_[0, np.cumsum(firsts[1:] - lasts[:-1] > pause)]
    ours = group == group[np.searchsorted(lasts, inside)]
    return int(firsts[ours][0]), int(lasts[ours][-1])


def _peak_frequency(wave: np.ndarray) -> float:
    """In cycles per sample, from 0 to 1."""
    size = fft.next_fast_len(8 * len(wave) + 64)
    height = np.log(abs(fft.fft(wave, size)) + 1e-300)
    peak = 1 + int(height[1:-1].argmax())
    return float(peak + vertex(*height[peak - 1 : peak + 2])) / size
