"""The first event of plant-like recordings, and false events in hours of ambient data."""

from collections.abc import Iterator

import numpy as np
from scipy.signal import lfilter, periodogram

from benchmarks.plant_records import PlantRecord, draw_plant_record
from benchmarks.report import Figure
from engine.events.finder import find_events
from engine.recording import Channel, Quantity, Recording
from engine.signals.preparation import prepare

RATE_HZ = 30
# No threshold was chosen on draws with this seed.
SEED = 4409


def _is_right(record: PlantRecord, frequency_hz: float) -> bool:
    return abs(frequency_hz / record.frequency_hz - 1) < 0.15


def plants(count: int) -> Iterator[Figure]:
    right = plainly_right = 0
    for seed in range(count):
        record = draw_plant_record(np.random.default_rng([SEED, seed]))
        recording = prepare(record.recording)
        for event in find_events(recording)[:1]:
            right += (
                _is_right(record, event.frequency_hz) and record.start_s < event.end_s > event.start_s < record.end_s
            )
        frequency_hz, power = periodogram(recording.values[0], recording.rate_hz, "hann", detrend="linear")
        plainly_right += _is_right(record, frequency_hz[np.argmax(power * (frequency_hz > 0.1))])
    title = "Plant records whose first event is their swing"
    yield Figure(title, right, f"of {count}", plainly_right, "the highest peak of P's periodogram above 0.1 Hz")
    records = (draw_plant_record(np.random.default_rng([SEED, seed]), swinging=False) for seed in range(count // 2))
    quiet = sum(not find_events(prepare(record.recording)) for record in records)
    yield Figure("The same without the swing, that raise no event", quiet, f"of {count // 2}")


def ambient_hour(rng: np.random.Generator, channels: int) -> Recording:
    """Flows of 500 MW with up to five modes damped 5% to 12%, wandering loads and meters' noise."""
    samples = 3600 * RATE_HZ
    poles = np.exp(2 * np.pi * rng.uniform(0.15, 2, 5) * (1j - rng.uniform(0.05, 0.12, 5)) / RATE_HZ)
    filters = [np.poly([pole, pole.conjugate()]).real for pole in poles[: rng.integers(1, 6)]]
    filters += [np.poly([np.exp(-1 / (RATE_HZ * seconds))]) for seconds in (5, 30, 200)]
    waves = np.array([lfilter([1], each, rng.normal(size=samples + 3000))[3000:] for each in filters], np.float32)
    shapes = rng.normal(0, 0.5, (channels, len(waves))) / waves.std(axis=1)
    values = rng.standard_normal((channels, samples), np.float32)
    values *= 10 ** rng.uniform(-2, 0)
    values += shapes.astype(np.float32) @ waves
    values += 500
    names = tuple(Channel(f"P{row}", Quantity.ACTIVE_POWER, "MW") for row in range(channels))
    return Recording(np.arange(samples) / RATE_HZ, values, RATE_HZ, names)


def false_events(hours: int, channels: int) -> Figure:
    rngs = (np.random.default_rng([SEED, channels, hour]) for hour in range(hours))
    raised = sum(bool(find_events(ambient_hour(rng, channels))) for rng in rngs)
    return Figure(f"Ambient hours of {channels:,} channels with a false event", raised, f"of {hours}")


def run(quick: bool) -> Iterator[Figure]:
    yield from plants(20 if quick else 300)
    yield false_events(2 if quick else 100, 10)
    yield false_events(1 if quick else 100, 1000)
