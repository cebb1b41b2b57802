"""Textbook signals, made without the product's simulators."""

import numpy as np
from scipy import signal

from engine.verdicts.training import recording_of


def times(duration_s, rate_hz=30):
    return np.arange(round(duration_s * rate_hz)) / rate_hz


def tone(time_s, frequency_hz, start_s=0, end_s=np.inf):
    return np.sin(2 * np.pi * frequency_hz * (time_s - start_s)) * ((time_s >= start_s) & (time_s < end_s))


def ringdown(time_s, frequency_hz, damping_percent, start_s=0):
    ratio = damping_percent / 100
    decay = 2 * np.pi * frequency_hz * ratio / np.sqrt(1 - ratio**2)
    return np.exp(-decay * np.maximum(time_s - start_s, 0)) * tone(time_s, frequency_hz, start_s)


def resonance(time_s, drive, frequency_hz, damping_percent):
    """A second-order system's response, with unit gain at its peak."""
    omega, ratio = 2 * np.pi * frequency_hz, damping_percent / 100
    return signal.lsim(([2 * ratio * omega**2], [1, 2 * ratio * omega, omega**2]), drive, time_s)[1]


def recorded(values, rate_hz=30, noise=0.02, seed=0):
    values = np.atleast_2d(values)
    return recording_of(500 + values + np.random.default_rng(seed).normal(0, noise, values.shape), rate_hz)
