"""Recordings like those that a power plant's own recorder makes, written apart from the product's simulators."""

from dataclasses import dataclass

import numpy as np
from scipy.signal import lfilter

from engine.recording import Channel, Quantity, Recording

SWINGS = ("noise-driven", "modulated", "growing", "drifting", "kicked", "brief", "relay")
COURSES = ("steady", "loading", "stepped", "trip", "start", "taps")


@dataclass(frozen=True)
class PlantRecord:
    # Not prepared.
    recording: Recording
    kind: str
    frequency_hz: float
    start_s: float
    end_s: float


def _driven(rng: np.random.Generator, samples: int, pole: complex) -> np.ndarray:
    """White noise through one pole of the z-plane, with unit variance."""
    wave = lfilter(
        [1], np.poly([pole, np.conj(pole)]).real if pole.imag else [1, -pole.real], rng.normal(size=2 * samples)
    )
    return wave[samples:] / wave[samples:].std()


def _swing(
    rng: np.random.Generator, kind: str, since_s: np.ndarray, length_s: float, frequency_hz: float
) -> np.ndarray:
    step_s, turn = since_s[1] - since_s[0], 2 * np.pi * frequency_hz
    share = np.clip(since_s / length_s, 0, 1)
    fade = np.exp(-np.maximum(since_s - length_s, 0) * turn * 0.08) * (since_s > 0)
    wander = _driven(rng, len(since_s), complex(np.exp(-step_s * frequency_hz / 5)))
    match kind:
        case "noise-driven":
            wave = _driven(rng, len(since_s), np.exp(turn * (1j - rng.uniform(0.02, 0.12)) * step_s))
        case "modulated":
            wave = np.exp(0.5 * wander) * np.sin(turn * since_s + 0.7 * np.roll(wander, len(wander) // 2))
        case "growing":
            wave = np.minimum(np.exp(5 * (share - 0.7)), 1) * np.sin(turn * since_s)
        case "drifting":
            wave = np.sin(np.pi * share) ** 0.5 * np.sin(turn * np.cumsum(0.92 + 0.16 * share) * step_s)
        case "kicked":
            kicks = (rng.random(len(since_s)) < step_s * frequency_hz / 7) | (abs(since_s - step_s) < 0.6 * step_s)
            pole = np.exp(turn * (1j - rng.uniform(0.04, 0.1)) * step_s)
            wave = lfilter(
                [1], np.poly([pole, pole.conjugate()]).real, kicks * (since_s > 0) * rng.uniform(0.5, 1, len(kicks))
            )
        case "relay":
            wave = np.tanh(3 * np.sin(turn * since_s + 0.5 * wander))
        case _:
            wave = np.sin(np.pi * share) * np.sin(turn * since_s)
    return wave * fade / np.ptp(wave * fade)


def draw_plant_record(rng: np.random.Generator, swinging: bool = True) -> PlantRecord:
    """One unit's P, Q, V, I, speed and field values, with a swing of 25 to 80 MW peak to peak or with none."""
    rate_hz, duration_s = float(rng.choice([10, 25, 30, 50, 100])), float(rng.choice([30, 60, 120, 300, 600]))
    time_s = np.arange(duration_s * rate_hz) / rate_hz
    samples, kind, course = len(time_s), str(rng.choice(SWINGS)), str(rng.choice(COURSES))
    frequency_hz = float(np.exp(rng.uniform(np.log(max(0.15, 25 / duration_s)), np.log(2.2))))
    length_s = (rng.uniform(5, 10) / frequency_hz) if kind == "brief" else rng.uniform(0.4, 0.6) * duration_s
    start_s = rng.uniform(0.25, 0.3) * duration_s
    if kind != "brief" and course in ("steady", "loading") and rng.random() < 0.3:
        start_s, length_s = -1.0, duration_s + 1

    def slow(seconds: float) -> np.ndarray:
        return _driven(rng, samples, complex(np.exp(-1 / (seconds * rate_hz))))

    def meter(size: float) -> np.ndarray:
        return size * (rng.normal(size=samples) + rng.uniform(0, 2) * hum * swinging)

    hum = np.sin(2 * np.pi * rng.uniform(0.2, 0.45) * rate_hz * time_s)
    rating, share = rng.uniform(150, 900), time_s / duration_s
    swing = swinging * rng.uniform(25, 80) * _swing(rng, kind, time_s - start_s, length_s, frequency_hz)
    local = _driven(rng, samples, np.exp(2 * np.pi * rng.uniform(0.8, 1.6) * (1j - 0.1) / rate_hz))
    loading = {
        "loading": 0.3 * np.clip(1.6 * share - 0.3, 0, 1),
        "stepped": 0.004 * np.clip((time_s - 5) // rng.uniform(3, 9), 0, 60),
        "start": -0.5 * np.clip(1 - 4 * (share - 0.15), 0, 1),
    }.get(course, 0)
    on = {"trip": time_s < start_s + length_s, "start": share > 0.15}.get(course, np.ones(samples, bool))
    moving = swing + rng.uniform(0.1, 0.8) * local
    power = on * (rating * (0.6 + loading) + moving + rng.uniform(0.2, 2) * slow(20))
    taps = (course == "taps") * np.clip((time_s - 10) // rng.uniform(5, 12), 0, 9)
    reactive = on * (0.1 * rating + 4 * taps + rng.uniform(-0.5, 0.5) * moving + slow(10))
    voltage = 20 * (1 + 2e-4 * reactive + 5e-4 * slow(30)) * (on | (rng.random() < 0.5))
    rocking = np.gradient(moving) * rate_hz / (2 * np.pi * frequency_hz)
    columns = {
        Channel("P", Quantity.ACTIVE_POWER, "MW"): power + meter(rng.uniform(0.02, 0.8)),
        Channel("Q", Quantity.REACTIVE_POWER, "Mvar"): reactive + meter(rng.uniform(0.02, 0.5)),
        Channel("V", Quantity.VOLTAGE, "kV"): voltage + meter(0.003),
        Channel("I", Quantity.CURRENT, "A"): np.hypot(power, reactive) * 29 + meter(8),
        Channel("Speed", Quantity.SPEED, "rpm"): 3000 + 15 * rocking / rating + 0.5 * slow(30) + meter(0.1),
        Channel("Efd", Quantity.OTHER, "V"): on * (300 + 300 * rocking / rating + 3 * slow(2)) + meter(2),
        Channel("Ifd", Quantity.OTHER, "A"): on * (2500 + 2 * reactive + 0.3 * power) + meter(5),
        Channel("P of an idle unit", Quantity.ACTIVE_POWER, "MW"): meter(0.02),
        Channel("Milliseconds"): np.round(1000 * time_s) % 1000,
    }
    chosen = [channel for channel in columns if channel.name == "P" or rng.random() < 0.7]
    values = np.array([columns[channel] for channel in chosen]).round(int(rng.choice([1, 2, 4])))
    if rng.random() < 0.2 and rate_hz >= 25:
        values = values[:, np.arange(samples) // 2 * 2]
    # Recorders often write no units, and names that only the plant can read.
    naming = str(rng.choice(["named", "named", "no units", "unnamed"]))
    channels = tuple(
        Channel(c.name, Quantity.OTHER if naming == "unnamed" else c.quantity, c.unit * (naming == "named"))
        for c in chosen
    )
    recording = Recording(time_s, values, rate_hz, channels)
    return PlantRecord(recording, f"{kind}, {course}, {naming}", frequency_hz, start_s, start_s + length_s)
