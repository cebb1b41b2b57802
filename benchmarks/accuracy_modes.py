"""The mode meter on 20 minutes of ambient data, beside a Yule-Walker meter and pyOMA-2's subspace one.

Both baselines are told the true frequency, and take the model order that serves them best on these very records.
pyOMA-2 is left out unless it is installed.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from importlib.util import find_spec

import numpy as np
from scipy import linalg, signal

from benchmarks.ambient import Forcing, Mode, grid_ambient, resonators
from benchmarks.report import Figure
from engine.modes.meter import ambient_modes
from engine.modes.results import AmbientMode
from engine.recording import Recording

MODES = ((0.3, 5.0), (0.55, 8.0), (1.1, 4.0))
DURATION_S, BASELINE_RATE_HZ = 1200, 5
FORCINGS = {
    "weak, 0.008 Hz away": Forcing(0.008, 0.3),
    "as large as the mode, 0.005 Hz away": Forcing(0.005, 1.4),
    "30 times the mode, 0.01 Hz away": Forcing(0.01, 30),
    "on the mode, from 400 s on": Forcing(0, 5, 400),
    "twice the mode, for five minutes": Forcing(0.005, 2, 400, 700),
}
# Poles in 1/s, for each model order.
Baseline = Callable[[np.ndarray], list[np.ndarray]]


def run(quick: bool) -> Iterator[Figure]:
    seeds = range(1000, 1010 if quick else 1060)
    ordinary = [resonators(MODES, seed) for seed in seeds]
    yield from _errors("Three modes on six channels", ordinary, MODES)
    yield from _errors("One mode on one channel", [resonators(MODES[:1], seed, 1) for seed in seeds], MODES[:1])
    yield from _errors("Three modes in ten times the noise", [resonators(MODES, s, noise=3) for s in seeds], MODES)
    records, modes = zip(*(grid_ambient("kundur", seed) for seed in seeds[: len(seeds) // 2]), strict=True)
    yield from _errors("The two-area grid's inter-area mode", records, [min(modes[0], key=lambda mode: mode[1])])

    unforced = _damping(ordinary[: len(seeds) // 2], MODES[0][0])
    for name, forcing in FORCINGS.items():
        forced = [resonators(MODES, seed, forcing=forcing) for seed in seeds[: len(seeds) // 2]]
        moved = _damping(forced, MODES[0][0]) - unforced
        note = f"mean shift {np.nanmean(moved):+.2f}; {np.isnan(moved).sum()} without an estimate"
        theirs = _best_error(_yule_walker, forced, MODES[:1]) * _bound(MODES[0])
        yield Figure(f"RMS shift by a line {name}", _rms(moved), "points", theirs, "Yule-Walker's error", note)

    wide, started = resonators(MODES, 0, 200), time.process_time()
    ambient_modes(wide)
    yield Figure("A window of 200 channels at 30 Hz", time.process_time() - started, "CPU s")


def _errors(name: str, records: Sequence[Recording], modes: Sequence[Mode]) -> Iterator[Figure]:
    found = [ambient_modes(record) for record in records]
    pairs = [(near, mode) for each in found for mode in modes if (near := nearest(each, mode[0]))]
    error = _rms([(near["damping_percent"] - mode[1]) / _bound(mode) for near, mode in pairs])
    covered = np.mean([near["damping_low_percent"] < mode[1] < near["damping_high_percent"] for near, mode in pairs])
    note = f"bounds cover {covered:.0%}; {len(pairs)} of {len(records) * len(modes)} found"
    baselines = {"Yule-Walker": _yule_walker} | ({"pyOMA-2": _pyoma} if find_spec("pyoma2") else {})
    for title, baseline in baselines.items():
        yield Figure(f"{name}: RMS error", error, "times the bound", _best_error(baseline, records, modes), title, note)


def nearest(modes: Sequence[AmbientMode], frequency_hz: float) -> AmbientMode | None:
    near = [mode for mode in modes if abs(mode["frequency_hz"] / frequency_hz - 1) < 0.06]
    return min(near, key=lambda mode: abs(mode["frequency_hz"] - frequency_hz), default=None)


def _damping(records: Sequence[Recording], frequency_hz: float) -> np.ndarray:
    found = (nearest(ambient_modes(record), frequency_hz) for record in records)
    return np.array([mode["damping_percent"] if mode else np.nan for mode in found])


def _bound(mode: Mode) -> float:
    """The Cramér-Rao bound on the damping's standard deviation, in points."""
    return float(100 * np.sqrt(mode[1] / 100 / (2 * np.pi * mode[0] * DURATION_S)))


def _rms(values: Sequence[float] | np.ndarray) -> float:
    return float(np.sqrt(np.nanmean(np.square(values))))


def _best_error(baseline: Baseline, records: Sequence[Recording], modes: Sequence[Mode]) -> float:
    def error(poles: np.ndarray, mode: Mode) -> float:
        pole = poles[abs(poles - 2 * np.pi * mode[0] * (1j - mode[1] / 100)).argmin()]
        return float((-100 * pole.real / abs(pole) - mode[1]) / _bound(mode))

    errors = [[[error(poles, mode) for mode in modes] for poles in baseline(_prepared(each))] for each in records]
    return min(map(_rms, np.swapaxes(errors, 0, 1)))


def _prepared(record: Recording) -> np.ndarray:
    slow = signal.resample_poly(signal.detrend(record.values), BASELINE_RATE_HZ, round(record.rate_hz), axis=1)
    return signal.sosfiltfilt(signal.butter(2, 0.03, "highpass", fs=BASELINE_RATE_HZ, output="sos"), slow)


def _yule_walker(values: np.ndarray) -> list[np.ndarray]:
    """The over-determined modified Yule-Walker equations, stacked over the channels."""
    middle, equations = values.shape[1] - 1, 75
    lags = [signal.correlate(row, row)[middle:] / (row @ row) for row in values]
    poles = []
    for order, zeros in ((4, 4), (8, 8), (12, 6), (18, 6), (25, 10)):
        first = max(order, zeros) + 1
        past = np.vstack([linalg.toeplitz(r[first - 1 :][:equations], r[first - 1 :: -1][:order]) for r in lags])
        weights = linalg.lstsq(past, np.concatenate([r[first:][:equations] for r in lags]))[0]
        poles.append(np.log(np.roots([1, *-weights]).astype(complex)) * BASELINE_RATE_HZ)
    return poles


def _pyoma(values: np.ndarray) -> list[np.ndarray]:
    """Covariance-driven stochastic subspace identification."""
    from pyoma2.functions import ssi

    rows = 25
    transitions = ssi.SSI_fast(ssi.build_hank(values, values, rows, "cov")[0], rows, 20)[1]
    return [np.log(linalg.eigvals(transitions[order])) * BASELINE_RATE_HZ for order in (4, 6, 8, 10, 14, 20)]
