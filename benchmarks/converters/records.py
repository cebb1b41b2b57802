"""An event as each plant's own recorder saves it: `python -m benchmarks.converters.records FOLDER FIRST_SEED COUNT`."""

import json
import sys
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
from scipy.signal import resample_poly
from typing_extensions import TypedDict

from benchmarks.converters.circuit import STEP_RATE_HZ
from benchmarks.converters.events import DURATION_S, NAMES, ConverterEvent, simulate

TRUTH = "truth.json"
_RATES_HZ = (1920, 2400, 3840, 4800, 7680, 15_360)
_TOTAL_MVA, _LINE_KV = 400, 138
_CLOCK = datetime(2026, 3, 14, 9, 26, 53)


class Truth(TypedDict):
    kind: str
    verdict: str
    source: str
    start_s: float
    fundamental_hz: float
    phasor_hz: float
    # The stronger sideband, at the source.
    waveform_hz: float
    series_capacitor: bool
    # The plant whose current swings most, in amperes.
    largest_current: str


def truth_of(event: ConverterEvent) -> Truth:
    currents = event.metered[round(event.start_s * STEP_RATE_HZ) :, :, 1] * event.ratings
    spectrum = abs(np.fft.fft(currents[:, NAMES.index(event.source)])) ** 2
    hertz = np.fft.fftfreq(len(spectrum), 1 / STEP_RATE_HZ)
    side = max((-1, 1), key=lambda side: spectrum[abs(side * hertz / event.phasor_hz - 1) < 0.2].sum())
    return Truth(
        kind=event.kind,
        verdict=event.verdict,
        source=event.source,
        start_s=event.start_s,
        fundamental_hz=event.fundamental_hz,
        phasor_hz=event.phasor_hz,
        waveform_hz=abs(event.fundamental_hz + side * event.phasor_hz),
        series_capacitor=event.series_capacitor,
        largest_current=NAMES[currents.std(axis=0).argmax()],
    )


def write_event(seed: int, folder: Path) -> Truth:
    """One COMTRADE record for each plant, with its own rate, span, clock error, noise and direction of current."""
    event, rng = simulate(seed), np.random.default_rng(seed)
    folder.mkdir(parents=True, exist_ok=True)
    turning = np.exp(2j * np.pi * event.fundamental_hz * np.arange(len(event.metered)) / STEP_RATE_HZ)
    # Unbalance, and the fifth and seventh harmonics.
    distortion = sum(rng.uniform(0, most) * turning**order for order, most in ((-1, 0.01), (-5, 0.02), (7, 0.01)))
    for number, name in enumerate(NAMES):
        vectors = event.metered[:, number].T * turning + distortion * np.exp(2j * np.pi * rng.random((2, 1)))
        peak_kv = _LINE_KV * np.sqrt(2 / 3)
        scales = np.repeat([peak_kv, rng.choice([-1, 1]) * 2e3 / 3 * _TOTAL_MVA * event.ratings[number] / peak_kv], 3)
        phases = (vectors[:, None] * np.exp(-2j * np.pi * np.arange(3) / 3)[:, None]).real.reshape(6, -1)
        rate_hz = int(rng.choice([rate for rate in _RATES_HZ if rate > 3 * (event.fundamental_hz + event.phasor_hz)]))
        first, last = (
            round(rate_hz * time_s) for time_s in (rng.uniform(0.05, 0.6), DURATION_S - rng.uniform(0.05, 1))
        )
        values = resample_poly(phases, rate_hz, STEP_RATE_HZ, axis=1, window=("kaiser", 10))[:, first:last]
        values = values * rng.normal(1, 0.002, (6, 1)) + rng.normal(0, rng.uniform(3e-4, 2e-3), values.shape)
        late_s = rng.normal(0, rng.choice([1e-5, 0.005, 0.1]))
        start = _CLOCK + timedelta(seconds=first / rate_hz + late_s)
        _write_comtrade(folder / name, values * scales[:, None], rate_hz, round(event.fundamental_hz), start)
    truth = truth_of(event)
    (folder / TRUTH).write_text(json.dumps(truth, indent=1), encoding="utf-8")
    return truth


def _write_comtrade(stem: Path, values: np.ndarray, rate_hz: int, nominal_hz: int, start: datetime) -> None:
    steps, samples = abs(values).max(axis=1) / 20_000, values.shape[1]
    names = [f"{letter}{phase},{phase},,{unit}" for letter, unit in (("V", "kV"), ("I", "A")) for phase in "ABC"]
    channels = [f"{row + 1},{names[row]},{step:.9g},0,0,-32767,32767,1,1,P" for row, step in enumerate(steps)]
    clock = start.strftime("%d/%m/%Y,%H:%M:%S.%f")
    lines = [
        f"{stem.name},DFR,1999",
        "6,6A,0D",
        *channels,
        nominal_hz,
        1,
        f"{rate_hz},{samples}",
        clock,
        clock,
        "BINARY",
        1,
    ]
    stem.with_suffix(".cfg").write_text("".join(f"{line}\n" for line in lines), encoding="ascii")
    rows = np.zeros(samples, [("number", "<u4"), ("microseconds", "<u4"), ("counts", "<i2", 6)])
    rows["number"], rows["microseconds"] = np.arange(samples) + 1, np.arange(samples) * 1e6 / rate_hz
    rows["counts"] = np.rint(values.T / steps)
    rows.tofile(stem.with_suffix(".dat"))


if __name__ == "__main__":
    for seed in range(int(sys.argv[2]), int(sys.argv[2]) + int(sys.argv[3])):
        print(seed, write_event(seed, Path(sys.argv[1]) / f"{seed:04}"), flush=True)
