"""Windows whose class is known from their formula, for the detector's tests."""

import numpy as np

SMALL = {"epochs": 4, "altered_copies": 1, "penalties": (1, 10), "gammas": (0.02,), "folds": 2}


def oscillation(forced, seed, duration_s=20.0, rate_hz=15.0, channels=1):
    """Forcing builds up and holds; a natural mode jumps and decays. The same seed is the same event at any rate."""
    random = np.random.default_rng(seed)
    frequency_hz, decay_per_s, start_s = random.uniform([0.5, 0.15, 0.05], [1.5, 0.3, 0.2]) * [1, 1, duration_s]
    since_s = np.maximum(np.arange(round(duration_s * rate_hz)) / rate_hz - start_s, 0)
    envelope = -np.expm1(-3 * decay_per_s * since_s) if forced else np.exp(-decay_per_s * since_s)
    gains, levels = random.uniform(0.5, 2, (2, channels, 1))
    swing = envelope * np.sin(2 * np.pi * frequency_hz * since_s)
    return 10 * levels + gains * (swing + 0.02 * random.standard_normal((channels, len(swing))))


def labelled(events=16, channels=6, first_seed=0, **shape):
    x = np.vstack([oscillation(event % 2, first_seed + event, channels=channels, **shape) for event in range(events)])
    event = np.repeat(np.arange(events), channels)
    return {"x": x, "y": event % 2, "event": event}


def saved(path, arrays):
    np.savez(path, **arrays)
    return path
