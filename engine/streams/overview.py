"""The last minutes of live data at a glance: the channels that swing most, band RMS, and how much is missing."""

from collections import deque
from dataclasses import replace

import numpy as np

from engine.recording import Channel, Quantity, Recording
from engine.signals.preparation import prepare
from engine.streams.results import BandRms, Glance

# Operators' bands, by their edges in hertz. The last ends at half the sample rate.
BANDS_HZ = [(0.01, 0.15), (0.15, 1.0), (1.0, 5.0), (5.0, None)]
BAND_NAMES = [f"{low:g} to {high:g} Hz" if high else f"Above {low:g} Hz" for low, high in BANDS_HZ]
# A band's mean square forgets with this time constant: a few of its usual cycles.
_MEMORY_S = [60.0, 10.0, 4.0, 2.0]
_ORDER = 4
SHOWN_S, SHOWN_CHANNELS, _SHOWN_STRETCHES = 180, 4, 1000
STEP_S, _HEALTH_S, _GAP_S = 4.0, 60.0, 2.0
_LISTED_PLACES = 20
_PREFERRED = [Quantity.ACTIVE_POWER, Quantity.REACTIVE_POWER, Quantity.VOLTAGE, Quantity.FREQUENCY, Quantity.CURRENT]


class Overview:
    """Its memory is bounded, and its filters keep their state from one piece to the next."""

    def __init__(self) -> None:
        self._waiting: list[Recording] = []
        self._channels: tuple[Channel, ...] = ()
        self._rate_hz = 0.0
        self._count = 0
        self._recent: deque[tuple[np.ndarray, np.ndarray]] = deque()
        self._band_rms: deque[BandRms] = deque(maxlen=round(SHOWN_S / STEP_S))
        # For each step: its end, its samples, and the share of each place's that were not measured.
        self._health: deque[tuple[float, int, dict[str, float]]] = deque()
        self._filters: list[tuple[np.ndarray, np.ndarray]] = []
        self._mean_squares = np.empty(0)

    @property
    def unit(self) -> str:
        return self._channels[0].unit if self._channels else ""

    def push(self, piece: Recording) -> list[BandRms]:
        """Takes raw rows with a start time, and gives the band RMS of each step that they complete."""
        points = []
        if self._waiting and not _continues(self._waiting[-1], piece):
            points += self._digest()
        self._waiting.append(piece)
        if sum(len(one.time_s) for one in self._waiting) >= STEP_S * piece.rate_hz:
            points += self._digest()
        return points

    def _digest(self) -> list[BandRms]:
        waiting, self._waiting = self._waiting, []
        zero_s = _zero_s(waiting[0])
        time_s = np.concatenate([one.time_s + (_zero_s(one) - zero_s) for one in waiting])
        if len(np.unique(time_s)) < 2:
            return []
        ready = prepare(replace(waiting[0], time_s=time_s, values=np.hstack([one.values for one in waiting])))
        assert ready.filled is not None
        rows, time_s = _shown_rows(ready.channels), zero_s + ready.time_s
        if not rows:
            return []
        channels, last_s = tuple(ready.channels[row] for row in rows), self._recent[-1][0][-1] if self._recent else 0
        if (channels, ready.rate_hz) != (self._channels, self._rate_hz) or time_s[-1] < last_s - SHOWN_S:
            self._channels, self._rate_hz, last_s = channels, ready.rate_hz, 0
            for kept in (self._recent, self._band_rms, self._health):
                kept.clear()
        self._count = len(waiting[0].channels)
        first, points = int(np.searchsorted(time_s, last_s + 0.5 / ready.rate_hz)), []
        if first < len(time_s) and time_s[first] - last_s > max(_GAP_S, 3 / ready.rate_hz):
            self._start_filters(ready.values[rows, first])
        steps = round((len(time_s) - first) / ready.rate_hz / STEP_S)
        for step in np.array_split(np.arange(first, len(time_s)), max(min(steps, len(time_s) - first), 1)):
            if len(step):
                span = slice(step[0], step[-1] + 1)
                values, filled = ready.values[rows, span], ready.filled[rows, span]
                points.append(self._measure(time_s[span], values, filled))
                self._remember(time_s[span], np.where(filled, np.nan, values), _missing_by_place(ready, span))
        self._band_rms += points
        return points

    def _start_filters(self, levels: np.ndarray) -> None:
        from scipy.signal import butter, sosfilt_zi

        self._filters, nyquist_hz = [], self._rate_hz / 2
        for low_hz, high_hz in BANDS_HZ:
            if low_hz < nyquist_hz:
                edges, kind = ([low_hz, high_hz], "bandpass") if (high_hz or np.inf) < nyquist_hz else (low_hz, "high")
                sections = butter(_ORDER, edges, kind, fs=self._rate_hz, output="sos")
                self._filters.append((sections, sosfilt_zi(sections)[:, None, :] * levels[None, :, None]))
        self._mean_squares = np.zeros((len(self._filters), len(levels)))

    def _measure(self, time_s: np.ndarray, values: np.ndarray, filled: np.ndarray) -> BandRms:
        from scipy.signal import sosfilt, sosfilt_zi

        # A channel that was not measured at all has no level, and would step to its true one when it comes back.
        dead = filled.all(axis=1)
        for band, (sections, state) in enumerate(self._filters):
            returned = np.isnan(state[0, :, 0])
            state[:, returned] = sosfilt_zi(sections)[:, None, :] * values[None, returned, :1]
            passed, state[:] = sosfilt(sections, values, zi=state)
            state[:, dead] = np.nan
            kept = np.exp(-len(time_s) / self._rate_hz / _MEMORY_S[band])
            self._mean_squares[band] = kept * self._mean_squares[band] + (1 - kept) * (passed**2).mean(axis=1) * ~dead
        rms = np.sqrt(self._mean_squares.max(axis=1)).tolist()
        return {"time_s": float(time_s[-1]), "rms": rms + [None] * (len(BANDS_HZ) - len(rms))}

    def _remember(self, time_s: np.ndarray, values: np.ndarray, missing: dict[str, float]) -> None:
        self._recent.append((time_s, values.astype(np.float32)))
        self._health.append((time_s[-1], len(time_s), missing))
        while self._recent[0][0][-1] < time_s[-1] - SHOWN_S:
            self._recent.popleft()
        while self._health[0][0] < time_s[-1] - _HEALTH_S:
            self._health.popleft()

    def glance(self) -> Glance | None:
        if not self._recent:
            return None
        time_s = np.concatenate([time_s for time_s, _ in self._recent])
        values = np.ma.masked_invalid(np.hstack([values for _, values in self._recent]))
        latest = values[:, -round(5 * STEP_S * self._rate_hz + 1) :]
        rows = np.sort(np.argsort(-latest.std(axis=1).filled(0))[:SHOWN_CHANNELS])
        slots = np.rint((time_s - time_s[0]) * self._rate_hz).astype(int)
        grid = np.full((len(rows), slots[-1] + 1), np.nan)
        grid[:, slots] = (values[rows] - values[rows].mean(axis=1, keepdims=True)).filled(np.nan)
        shown_s, thinned = extremes(time_s[0] + np.arange(slots[-1] + 1) / self._rate_hz, grid, _SHOWN_STRETCHES)
        samples = np.array([count for _, count, _ in self._health])
        due = samples[0] + (self._health[-1][0] - self._health[0][0]) * self._rate_hz
        missing = {
            place: 100 * float(np.average([own.get(place, 0) for *_, own in self._health], weights=samples))
            for place in self._health[-1][2]
        }
        worst = sorted((place for place in missing if missing[place]), key=lambda place: -missing[place])
        return {
            "rate_hz": self._rate_hz,
            "channels": self._count,
            "unit": self.unit,
            "time_s": shown_s.round(3).tolist(),
            "traces": [
                {"channel": self._channels[row].name, "values": np.ma.masked_invalid(own.round(5)).tolist()}
                for row, own in zip(rows, thinned, strict=True)
            ],
            "bands": BAND_NAMES,
            "band_rms": list(self._band_rms),
            "received_percent": float(min(samples.sum() / due, 1) * (100 - np.mean(list(missing.values())))),
            "missing_percent_by_place": {place: missing[place] for place in worst[:_LISTED_PLACES]},
        }


def extremes(time_s: np.ndarray, values: np.ndarray, stretches: int) -> tuple[np.ndarray, np.ndarray]:
    """Thins channels by samples to the least and greatest value of each of so many stretches, passing over NaN."""
    if len(time_s) <= 2 * stretches:
        return time_s, values
    edges = np.linspace(0, len(time_s), 2 * stretches, endpoint=False, dtype=int)
    pairs = [extreme.reduceat(values, edges[::2], axis=1) for extreme in (np.fmin, np.fmax)]
    return time_s[edges], np.stack(pairs, axis=2).reshape(len(values), len(edges))


def _zero_s(recording: Recording) -> float:
    assert recording.start_time
    return recording.start_time.timestamp()


def _continues(earlier: Recording, later: Recording) -> bool:
    gap_s = _zero_s(later) + later.time_s[0] - _zero_s(earlier) - earlier.time_s[-1]
    is_alike = (earlier.channels, earlier.rate_hz) == (later.channels, later.rate_hz)
    return is_alike and abs(gap_s) < max(_GAP_S, 3 / later.rate_hz)


def _shown_rows(channels: tuple[Channel, ...]) -> list[int]:
    """Those of the most telling quantity that the data has, in one unit."""
    for quantity in [*_PREFERRED, Quantity.SPEED, Quantity.OTHER]:
        if rows := [row for row, channel in enumerate(channels) if channel.quantity == quantity]:
            return [row for row in rows if channels[row].unit == channels[rows[0]].unit]
    return []


def _missing_by_place(ready: Recording, span: slice) -> dict[str, float]:
    """By its best channel, since a PMU often lists values that it never fills."""
    assert ready.filled is not None
    missing: dict[str, float] = {}
    for channel, share in zip(ready.channels, ready.filled[:, span].mean(axis=1).tolist(), strict=True):
        if channel.quantity != Quantity.STATUS:
            place = channel.bus or channel.name
            missing[place] = min(share, missing.get(place, 1))
    return missing
