"""What PMUs at some of the grid's terminals record of a simulated event."""

from dataclasses import replace

import numpy as np

from engine.grids import Grid
from engine.grids.network import terminal_admittance, terminal_buses
from engine.recording import Channel, Quantity, Recording
from engine.simulation.electromechanical.sizing import log_uniform

ANGLES = (Quantity.VOLTAGE_ANGLE, Quantity.CURRENT_ANGLE)


def choose_terminals(grid: Grid, changes: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Half are among the branches that swing most, as an operator would pick them, and half are anywhere."""
    branches = len(grid.circuits)
    if count >= 2 * branches:
        return np.arange(2 * branches)
    angles = changes[: len(grid.buses), ::3]
    across = angles[grid.branch_ends[:, 0]] - angles[grid.branch_ends[:, 1]]
    swing = np.tile(abs(np.diff(across)).mean(axis=1) / abs(grid.impedance), 2)
    lively = rng.permutation(np.argsort(-swing)[: max(count, branches // 8)])[: (count + 1) // 2]
    others = rng.permutation(np.setdiff1d(np.arange(2 * branches), lively))
    return np.sort(np.concatenate([lively, others])[:count])


def record(grid: Grid, changes: np.ndarray, terminals: np.ndarray, rate_hz: float) -> Recording:
    """Voltage, angle and frequency at the terminals' buses, and current and angle in their branches."""
    angle, log_voltage = np.split(changes, 2)
    near = terminal_buses(grid)[terminals]
    far = np.roll(terminal_buses(grid), len(grid.circuits))[terminals]
    buses, needed = np.unique(near), np.union1d(near, far)
    voltage = grid.voltage[needed, None] * np.exp(log_voltage[needed] + 1j * angle[needed])
    current = terminal_admittance(grid)[terminals][:, needed] @ voltage
    voltage = voltage[np.searchsorted(needed, buses)]
    frequency_hz = grid.frequency_hz + np.gradient(angle[buses], axis=1) * rate_hz / (2 * np.pi)

    at_buses = [("VM", Quantity.VOLTAGE, "pu"), ("VA", Quantity.VOLTAGE_ANGLE, "deg"), ("F", Quantity.FREQUENCY, "Hz")]
    channels = [
        Channel(f"{grid.buses[bus]} {label}", quantity, unit, grid.buses[bus])
        for label, quantity, unit in at_buses
        for bus in buses
    ]
    for label, quantity, unit in [("IM", Quantity.CURRENT, "pu"), ("IA", Quantity.CURRENT_ANGLE, "deg")]:
        for terminal, here, there in zip(terminals, near, far, strict=True):
            bus, far_bus = grid.buses[here], grid.buses[there]
            branch = f"{bus}-{far_bus}-{grid.circuits[terminal % len(grid.circuits)]}"
            channels.append(Channel(f"{branch} {label}", quantity, unit, bus, branch, far_bus))
    values = np.vstack([abs(voltage), np.angle(voltage, deg=True), frequency_hz, abs(current), np.angle(current, True)])
    time_s = np.arange(values.shape[1]) / rate_hz
    return Recording(time_s, values, rate_hz, tuple(channels), base_mva=grid.base_mva)


def add_meter_errors(recording: Recording, rng: np.random.Generator) -> Recording:
    """Noise, a frequency off nominal, gaps and glitches, none of which depends on the event."""
    values, samples = recording.values.copy(), len(recording.time_s)
    is_angle = np.array([channel.quantity in ANGLES for channel in recording.channels])
    is_frequency = np.array([channel.quantity is Quantity.FREQUENCY for channel in recording.channels])
    # What an error of one part, or one radian, amounts to in each channel.
    scale = np.where(is_angle, np.degrees(1), np.where(is_frequency, 2.0, abs(values[:, 0])))[:, None]
    if rng.random() < 0.85:
        level = log_uniform(rng, 1e-5, 4e-4) * rng.lognormal(0, 0.4, scale.shape)
        values += scale * level * rng.standard_normal(values.shape, np.float32)
    if rng.random() < 0.5:
        offset_hz = rng.uniform(-0.03, 0.03)
        values[is_angle] += 360 * offset_hz * recording.time_s
        values[is_frequency] += offset_hz
    if rng.random() < 0.25:
        # Simulators often start with a few samples from before their initialization settled.
        values[:, : rng.integers(1, 7)] += scale * log_uniform(rng, 1e-3, 3e-2) * rng.standard_normal(scale.shape)

    buses = np.array([channel.bus for channel in recording.channels])

    def some_channels() -> np.ndarray:
        """One PMU's channels or, as when a concentrator fails, all."""
        return (buses == rng.choice(buses)) | (rng.random() < 0.25)

    for _ in range(rng.poisson(0.7)):
        hit, first = some_channels(), rng.integers(samples)
        jump = scale[hit] * log_uniform(rng, 3e-3, 0.1) * rng.standard_normal(scale[hit].shape)
        values[hit, first : first + rng.integers(1, 5)] += jump
    values[is_angle] = (values[is_angle] + 180) % 360 - 180
    for _ in range(rng.poisson(0.7)):
        first = rng.integers(1, samples)
        values[some_channels(), first : first + round(log_uniform(rng, 1, recording.rate_hz))] = np.nan
    return replace(recording, values=values)
