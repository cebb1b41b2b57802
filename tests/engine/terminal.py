"""Ten seconds at one terminal that carries 196.2 MW and 34.6 Mvar, for look-alikes of makers' exports."""

from datetime import UTC, datetime, timedelta

import numpy as np

from engine.recording import Quantity
from tests.engine.format_files import lines, write

RATE_HZ, SAMPLES, START = 30, 300, datetime(2024, 3, 15, 10, 20, 55, tzinfo=UTC)
T = np.arange(SAMPLES) / RATE_HZ
WOBBLE = 1 + 1e-3 * np.sin(2 * np.pi * 0.7 * T) + np.random.default_rng(0).normal(0, 1e-5, SAMPLES)
VOLTS, AMPS = 132_800 * WOBBLE * np.exp(1j * np.radians(20 + T)), 500 * WOBBLE * np.exp(1j * np.radians(10 + T))
MW, MVAR, HZ = 196.17, 34.59, 60 * WOBBLE
STAMPS = [START.replace(tzinfo=None) + timedelta(seconds=second) for second in T]


def polar(phasor, turn=0, radians=False):
    return [np.abs(phasor), np.angle(phasor * np.exp(-2j * np.pi * turn / 3), deg=not radians)]


def three(phasor):
    return [part for turn in range(3) for part in polar(phasor, turn)]


def table(folder, names, columns, time=("Time", T)):
    names = names.split(",") if isinstance(names, str) else names
    return write(folder, a__csv=lines([[time[0], *names], *zip(time[1], *columns, strict=True)], ";"))


def powers(recording):
    wanted = (Quantity.ACTIVE_POWER, Quantity.REACTIVE_POWER)
    return [row.mean() for row, one in zip(recording.values, recording.channels, strict=True) if one.quantity in wanted]


ONE, PARTS = [*polar(VOLTS), *polar(AMPS)], [VOLTS.real, VOLTS.imag, AMPS.real, AMPS.imag]
IN_RADIANS = [*polar(VOLTS, 0, True), *polar(AMPS, 0, True)]
