"""Families of windows drawn from formulas, to try the generator on more than its own simulator."""

from collections.abc import Callable

import numpy as np
from scipy.signal import lfilter

Draw = Callable[[float, float], np.ndarray]
Family = Callable[[Draw, Callable[[int], np.ndarray]], np.ndarray]

SECOND = np.arange(200) / 200
PMU_TIME_S = np.arange(600) / 30


def _mode(draw: Draw, hz: np.ndarray, percent: np.ndarray, time_s: np.ndarray = SECOND) -> np.ndarray:
    return np.exp(-2 * np.pi * hz * percent / 100 * time_s) * np.cos(2 * np.pi * hz * time_s + draw(0, 2 * np.pi))


def _two_modes(draw: Draw, noise: Callable[[int], np.ndarray]) -> np.ndarray:
    first = draw(0.7, 1.3) * _mode(draw, draw(11, 16), draw(-0.5, 2.5))
    return 5 + first + draw(0.4, 1.0) * _mode(draw, draw(31, 40), draw(0, 1.5)) + 0.02 * noise(200)


def _saturating(draw: Draw, noise: Callable[[int], np.ndarray]) -> np.ndarray:
    hz = draw(6, 10)
    wave = draw(0.1, 0.3) * _mode(draw, hz, -2 - (hz - 6) ** 2 / 5 + draw(-0.7, 0.7))
    return draw(20, 40) + 3 * np.tanh(wave) + 0.03 * noise(200)


def _limit_cycle(draw: Draw, noise: Callable[[int], np.ndarray]) -> np.ndarray:
    envelope = draw(8, 12) / np.sqrt(1 + draw(20, 200) * np.exp(-2 * draw(3, 8) * SECOND))
    phase = 2 * np.pi * draw(18, 24) * SECOND
    return 100 + envelope * (np.sin(phase) + draw(0.05, 0.15) * np.sin(3 * phase)) + 0.1 * noise(200)


def _pmu_ringdown(draw: Draw, noise: Callable[[int], np.ndarray]) -> np.ndarray:
    wave = np.exp(draw(2, 4)) * _mode(draw, draw(0.3, 0.8), draw(2, 8), PMU_TIME_S)
    slow = lfilter([0.15], [1, -0.95], noise(700))[:, 100:]
    return draw(400, 900) + draw(-0.3, 0.3) * PMU_TIME_S + wave + slow + 0.1 * noise(600)


def _pmu_forced(draw: Draw, noise: Callable[[int], np.ndarray]) -> np.ndarray:
    build_up = 1 - np.exp(-np.maximum(PMU_TIME_S - draw(1, 6), 0) / draw(1, 4))
    return 60 + 0.01 * (
        draw(0.5, 2) * build_up * _mode(draw, draw(0.8, 1.5), draw(0, 0), PMU_TIME_S) + 0.04 * noise(600)
    )


def _drifting(draw: Draw, noise: Callable[[int], np.ndarray]) -> np.ndarray:
    time_s = np.arange(256) / 500
    hz = np.where(draw(0, 1) < 0.4, draw(24, 28), draw(40, 46)) + draw(-2, 2) * time_s
    wave = draw(0.5, 1.5) * _mode(draw, hz, draw(-1, 2), time_s)
    return wave + 0.05 * wave.std(axis=1, keepdims=True) * noise(256)


def _noise_driven(draw: Draw, noise: Callable[[int], np.ndarray]) -> np.ndarray:
    poles = np.exp(2 * np.pi * draw(0.5, 1.2) / 30 * (1j - draw(0.005, 0.04)))[:, 0]
    swings = np.array([lfilter([1], [1, -pole], row) for pole, row in zip(poles, noise(3000), strict=True)])
    swings = swings[:, -600:].real * np.sqrt(1 - abs(poles[:, None]) ** 2)
    return draw(200, 500) + np.exp(draw(1, 2.5)) * swings + 0.15 * noise(600)


def _square_wave(draw: Draw, noise: Callable[[int], np.ndarray]) -> np.ndarray:
    high = (draw(0.3, 1) * PMU_TIME_S + draw(0, 1)) % 1 < draw(0.4, 0.6)
    return draw(80, 120) + draw(2, 8) * high + 0.1 * noise(600)


def _cyclic_load(draw: Draw, noise: Callable[[int], np.ndarray]) -> np.ndarray:
    """A square wave that is switched on, perhaps off again, and seen through a lag."""
    since_s = PMU_TIME_S - draw(1, 8)
    high = (draw(0.6, 1.5) * since_s % 1 < 0.5) & (since_s > 0) & (since_s < draw(7, 25))
    return draw(300, 600) + draw(5, 20) * lfilter([0.5], [1, -0.5], high) + 0.2 * noise(600)


def _unlike_events(draw: Draw, noise: Callable[[int], np.ndarray]) -> np.ndarray:
    """Ringdowns, growing swings, bursts of forcing and beats, over a decade of frequency and of size."""
    since_s, hz = PMU_TIME_S - draw(0, 8), np.exp(draw(np.log(0.3), np.log(3)))
    envelopes = (
        np.exp(-draw(0.1, 0.6) * abs(since_s)) * (since_s > 0),
        1 / np.sqrt(1 + np.exp(-draw(0.3, 1) * (since_s - 8))),
        (since_s > 0) & (since_s < draw(6, 20)),
        np.cos(np.pi * draw(0.04, 0.12) * since_s),
    )
    swing = np.choose(draw(0, 4).astype(int), envelopes) * np.sin(2 * np.pi * hz * since_s)
    slow = lfilter([0.1], [1, -0.97], noise(700))[:, 100:]
    return draw(100, 900) + np.exp(draw(1, 3.3)) * swing + slow + draw(0.05, 0.3) * noise(600)


# Each with its sample rate in Hz.
FAMILIES: dict[str, tuple[Family, float]] = {
    "two modes": (_two_modes, 200),
    "saturating": (_saturating, 200),
    "limit cycle": (_limit_cycle, 200),
    "PMU ringdown": (_pmu_ringdown, 30),
    "PMU forced": (_pmu_forced, 30),
    "drifting": (_drifting, 500),
    "noise-driven": (_noise_driven, 30),
    "square wave": (_square_wave, 30),
    "cyclic load": (_cyclic_load, 30),
    "unlike events": (_unlike_events, 30),
}


def draw_family(name: str, count: int, seed: int) -> tuple[np.ndarray, float]:
    random = np.random.default_rng(seed)
    family, rate_hz = FAMILIES[name]
    windows = family(
        lambda low, high: random.uniform(low, high, (count, 1)), lambda samples: random.normal(size=(count, samples))
    )
    return windows, rate_hz
