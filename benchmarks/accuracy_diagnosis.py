"""Modes at 30 dB, and false events in minutes of ambient noise."""

from collections.abc import Iterator

import numpy as np

from benchmarks.report import Figure
from engine.events.finder import find_events
from engine.modes.esprit import estimate_modes
from engine.simulation.archetypes.recordings import draw_ambient
from engine.verdicts.training import recording_of

RATE_HZ = 30
# No other use of the simulator takes this seed.
SEED = 977


def modes_at_30_db(trials: int) -> Iterator[Figure]:
    """Ringdowns of 20 s with one or two modes, from 0.2 to 2 Hz and damped from 1% to 10%."""
    time_s = np.arange(20 * RATE_HZ) / RATE_HZ
    errors: dict[str, list[np.ndarray]] = {"TLS-ESPRIT": [], "The diagnosis's mode table": []}
    for trial in range(trials):
        rng = np.random.default_rng([SEED, trial])
        frequency_hz = np.array([rng.uniform(0.2, 0.8), rng.uniform(1, 2)])[rng.permutation(2)[: 1 + trial % 2]]
        ratio = rng.uniform(0.01, 0.1, len(frequency_hz))
        poles = 2 * np.pi * frequency_hz * (1j - ratio / np.sqrt(1 - ratio**2))
        # Each mode has the same energy.
        clean = (
            (np.sqrt(-poles.real) * np.exp(2j * np.pi * rng.random(len(poles)))) @ np.exp(np.outer(poles, time_s))
        ).real
        noisy = clean + rng.normal(0, clean.std() * 10 ** (-30 / 20), len(clean))
        fits = [event.fit.modes for event in find_events(recording_of(noisy[None], RATE_HZ)) if event.fit]
        for found, rows in zip([[estimate_modes(noisy, RATE_HZ)], fits], errors.values(), strict=True):
            table = np.hstack([[[np.inf], [np.inf]], *([each.frequency_hz, each.damping_percent] for each in found)])
            nearest = table[:, abs(table[0] - frequency_hz[:, None]).argmin(axis=1)]
            rows += list(abs(np.column_stack([100 * (nearest[0] / frequency_hz - 1), nearest[1] - 100 * ratio])))
    for name, rows in errors.items():
        medians = np.median(rows, axis=0)
        note = f"{len(rows)} modes; median errors {medians[0]:.3f}% and {medians[1]:.3f} points"
        within = (np.array(rows) <= [0.5, 0.2]).all(axis=1).mean()
        yield Figure(f"{name}: modes within 0.5% and 0.2 points of damping", 100 * within, "%", note=note)


def quiet_records(seeds: int, duration_s: float) -> Figure:
    recordings = (
        draw_ambient(np.random.default_rng([SEED, seed]), duration_s, RATE_HZ, (1, 4)[seed % 2])
        for seed in range(seeds)
    )
    quiet = sum(not find_events(recording) for recording in recordings)
    return Figure(f"Ambient records of {duration_s:g} s that raise no event", quiet, f"of {seeds}")


def run(quick: bool) -> Iterator[Figure]:
    yield from modes_at_30_db(20 if quick else 200)
    yield quiet_records(10 if quick else 100, 60)
