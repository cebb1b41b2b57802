"""Ambient data whose modes are known: resonators that noise drives, and a grid's linear model under random loads."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np
from scipy import fft
from scipy.signal import lfilter

from engine.grids import load_grid
from engine.grids.modal import Tuning, modal_model
from engine.recording import Channel, Quantity, Recording

START = datetime(2026, 3, 1, tzinfo=UTC)
# Frequency in hertz and damping in percent.
Mode = tuple[float, float]


@dataclass(frozen=True)
class Forcing:
    """A sinusoid that drives the first mode. `size` is its amplitude over that mode's ambient RMS."""

    offset_hz: float
    size: float
    start_s: float = 0
    end_s: float = np.inf


def resonators(
    modes: Sequence[Mode],
    seed: int,
    channels: int = 6,
    noise: float = 0.3,
    duration_s: float = 1200,
    rate_hz: float = 30,
    forcing: Forcing | None = None,
) -> Recording:
    """Each mode has an RMS of one and a random shape. The channels also drift together, and have noise of their own."""
    random = np.random.default_rng(seed)
    time_s = np.arange(round(duration_s * rate_hz)) / rate_hz
    values = random.normal(500, noise, (channels, len(time_s)))
    values += random.normal(size=(channels, 1)) * np.cumsum(random.normal(0, 0.1 / rate_hz**0.5, len(time_s)))
    for number, (frequency_hz, damping_percent) in enumerate(modes):
        ratio = damping_percent / 100
        pole = np.exp(2 * np.pi * frequency_hz * (1j - ratio / np.sqrt(1 - ratio**2)) / rate_hz)
        denominator = np.poly([pole, pole.conjugate()]).real
        swing = lfilter([1], denominator, random.normal(size=2 * len(time_s)))[len(time_s) :]
        swing /= swing.std()
        if forcing and not number:
            drive = np.sin(2 * np.pi * (frequency_hz + forcing.offset_hz) * time_s)
            gain = abs(lfilter([1], denominator, drive)[-round(60 * rate_hz) :]).max()
            drive *= (time_s >= forcing.start_s) & (time_s < forcing.end_s)
            swing += forcing.size / gain * lfilter([1], denominator, drive)
        values += random.choice([-1, 1], (channels, 1)) * random.uniform(0.3, 1.5, (channels, 1)) * swing
    named = tuple(Channel(f"B{row} P", Quantity.ACTIVE_POWER, "MW", f"B{row}") for row in range(channels))
    return Recording(time_s, values, rate_hz, named, START)


def grid_ambient(name: str, seed: int, duration_s: float = 1200, rate_hz: float = 30) -> tuple[Recording, list[Mode]]:
    """The frequency at each machine's bus while the loads wander, and the model's swing modes."""
    grid, random = load_grid(name), np.random.default_rng(seed)
    dynamics = grid.require_dynamics()
    model = modal_model(grid, Tuning(np.ones(dynamics.machines), dynamics.damping))
    samples = round(duration_s * rate_hz)
    s = 2j * np.pi * fft.rfftfreq(samples, 1 / rate_hz)[1:]
    loaded, buses = np.flatnonzero(grid.load.real > 0), np.unique(grid.generator_buses)
    loads = fft.rfft(random.normal(size=(len(loaded), samples)))[:, 1:] * grid.load.real[loaded, None] / (s + 1)
    drive, shapes = model.drive[:, 2 * dynamics.machines + loaded], model.shapes[buses]
    angles = shapes @ (drive @ loads / (s - model.poles[:, None])) / 2
    angles += shapes.conj() @ (drive.conj() @ loads / (s - model.poles.conj()[:, None])) / 2
    angles += model.direct[buses][:, 2 * dynamics.machines + loaded] @ loads
    # A PMU's frequency is a filtered derivative of its angle.
    values = fft.irfft(np.pad(angles * s / (1 + s / 30) ** 2, ((0, 0), (1, 0))), samples)
    values = 60 + 0.002 * values / values.std() + random.normal(0, 1e-4, values.shape)
    channels = tuple(Channel(f"{grid.buses[bus]} F", Quantity.FREQUENCY, "Hz", grid.buses[bus]) for bus in buses)
    swings = (model.frequency_hz > 0.1) & (model.frequency_hz < 2.5) & (model.damping_percent < 30)
    modes = sorted(zip(model.frequency_hz[swings].tolist(), model.damping_percent[swings].tolist(), strict=True))
    return Recording(np.arange(samples) / rate_hz, values, rate_hz, channels, START), modes
