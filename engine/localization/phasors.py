"""An oscillation as one complex number for each metered angle, voltage, P and Q."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from scipy import fft

from engine.grids import Grid
from engine.grids.matching import Meters
from engine.recording import Channel, Quantity, Recording

FRAME_CYCLES = 14
MOST_FRAMES = 40
# With fewer angles, voltages and flows on a grid, many sources explain them equally well.
FEWEST_READINGS = 6
# Of a longer event only the middle is read, since the rest would add little.
MOST_CYCLES, MOST_SAMPLES = 400, 20_000
MW_PER_UNIT = {"w": 1e-6, "kw": 1e-3, "var": 1e-6, "kvar": 1e-3}
AT_BUSES = (Quantity.VOLTAGE_ANGLE, Quantity.VOLTAGE, Quantity.FREQUENCY)
AT_TERMINALS = (Quantity.ACTIVE_POWER, Quantity.REACTIVE_POWER)

# A quantity, a meter's bus, and its branch for P and Q.
Key = tuple[Quantity, str, str]


@dataclass(frozen=True)
class Reading:
    """In radians, in shares of the voltage, or in MW and Mvar."""

    phasor: complex
    # The standard deviation of the phasor's error.
    noise: float
    # The level around which it swings: NaN for an angle known only by its frequency, and in `unit` for a voltage.
    level: float
    unit: str = ""


@dataclass(frozen=True)
class Phasors:
    # The complex frequency: how fast the oscillation grows, and its angular frequency.
    s: complex
    readings: dict[Key, Reading] = field(default_factory=dict)
    # By bus: the angle that its frequency channel gives, which no choice of reference alters.
    frequency_angles: dict[str, complex] = field(default_factory=dict)
    # The buses whose angle is zero throughout.
    reference_buses: frozenset[str] = frozenset()

    def of(self, quantity: Quantity, bus: str, branch: str = "") -> complex:
        reading = self.readings.get((quantity, bus, branch))
        return reading.phasor if reading else 0j


def measure_phasors(recording: Recording, start_s: float, end_s: float, frequency_hz: float) -> Phasors:
    """Every channel is weighed by the same function of time, so the grid's linear equations still hold."""
    longest_s = np.clip(MOST_SAMPLES / recording.rate_hz, FRAME_CYCLES / frequency_hz, MOST_CYCLES / frequency_hz)
    spare_s = max(0.0, end_s - start_s - longest_s) / 2
    span, rate_hz = recording.span(start_s + spare_s, end_s - spare_s), recording.rate_hz
    samples = len(recording.time_s[span])
    if samples < max(8, rate_hz / frequency_hz) or not (rows := usable_rows(recording, span)):
        return Phasors(2j * np.pi * frequency_hz)
    channels = [recording.channels[row] for row in rows.values()]
    values = np.array(recording.values[list(rows.values()), span], float)
    levels = values.mean(axis=1)
    centred = np.arange(samples) - (samples - 1) / 2
    values -= levels[:, None]
    values -= np.outer(values @ centred / (centred @ centred), centred)
    scales = np.array([unit_scale(c, level, recording.base_mva) for c, level in zip(channels, levels, strict=True)])
    values *= scales[:, None]

    quantities = np.array([channel.quantity for channel in channels])
    weight, s = _weighing(values, quantities, rate_hz, frequency_hz)
    if not weight.any():
        return Phasors(2j * np.pi * frequency_hz)
    phasors = values @ weight
    # White noise is read off the spectrum's middle, under the same envelope.
    spectrum = abs(fft.rfft((values * abs(weight)).astype(np.float32), fft.next_fast_len(samples, True)))
    noise = 1.2 * np.median(spectrum[:, samples // 8 : samples // 4], axis=1).astype(float)
    if recording.filled is not None:
        missing = recording.filled[list(rows.values()), span] @ abs(weight) / abs(weight).sum()
        noise = np.hypot(noise, 2 * abs(phasors) * abs(missing - np.median(missing)))

    readings = {}
    for key, channel, phasor, error, level, scale in zip(rows, channels, phasors, noise, levels, scales, strict=True):
        if channel.quantity is Quantity.FREQUENCY:
            readings[key] = Reading(phasor / s, np.hypot(error, 0.2 * abs(phasor)) / abs(s), np.nan)
        else:
            level *= 1 if channel.quantity is Quantity.VOLTAGE else scale
            readings[key] = Reading(phasor, error, level, channel.unit)
    frequency_angles, reference_buses = {}, set()
    for channel, row in zip(recording.channels, recording.values[:, span], strict=True):
        if channel.bus and channel.quantity is Quantity.FREQUENCY and np.ptp(row):
            frequency_angles[channel.bus] = (row - row.mean()) @ weight * unit_scale(channel, 1, 1) / s
        elif channel.bus and channel.quantity is Quantity.VOLTAGE_ANGLE and not row.any():
            reference_buses.add(channel.bus)
    if recording.filled is not None:
        lost = zip(recording.channels, recording.filled[:, span], strict=True)
        reference_buses -= {c.bus for c, marks in lost if c.quantity is Quantity.VOLTAGE_ANGLE and marks.all()}
    return Phasors(s, readings, frequency_angles, frozenset(reference_buses))


def on_grid(phasors: Phasors, grid: Grid, meters: Meters) -> dict[int, Reading]:
    """The readings that match the grid, in per unit, by their rows in `candidate_responses`."""
    buses, terminals, base = len(grid.buses), 2 * len(grid.circuits), grid.base_mva
    first_row = dict(zip(AT_BUSES[:2] + AT_TERMINALS, [0, buses, 2 * buses, 2 * buses + terminals], strict=True))
    placed: dict[int, Reading] = {}
    for (quantity, bus, branch), reading in phasors.readings.items():
        position = meters.terminals.get((bus, branch)) if branch else meters.buses.get(bus)
        if position is None:
            continue
        if branch:
            reading = Reading(reading.phasor / base, reading.noise / base, reading.level / base)
        elif quantity is Quantity.VOLTAGE:
            reading = Reading(reading.phasor, reading.noise, _log_per_unit(reading, grid.base_kv[position]))
        placed.setdefault(first_row[quantity] + position, reading)
    return placed


def clearest_rows(readings: Mapping[int, Reading], count: int) -> np.ndarray:
    """Up to that many rows, in order: those whose phasors stand furthest above their noise."""
    return np.sort(sorted(readings, key=lambda row: -abs(readings[row].phasor) / (readings[row].noise + 1e-30))[:count])


def _log_per_unit(voltage: Reading, base_kv: float) -> float:
    """A voltage may be given between phases or to ground; NaN if neither is near the bus's rating."""
    base = {"kv": base_kv, "v": 1e3 * base_kv}.get(voltage.unit.lower(), 1.0) or np.nan
    logs = np.log(voltage.level / base * np.array([1, np.sqrt(3)]))
    nearest = logs[abs(logs).argmin()]
    return float(nearest) if abs(nearest) < 0.25 else np.nan


def usable_rows(recording: Recording, span: slice) -> dict[Key, int]:
    """The first live channel of each quantity at each meter. A bus's frequency stands in for a missing angle."""
    rows: dict[Key, int] = {}
    for row, channel in sorted(enumerate(recording.channels), key=lambda item: item[1].quantity is Quantity.FREQUENCY):
        quantity, at_terminal = channel.quantity, channel.quantity in AT_TERMINALS
        if not channel.bus or not ((at_terminal and channel.branch) or quantity in AT_BUSES):
            continue
        quantity = Quantity.VOLTAGE_ANGLE if quantity is Quantity.FREQUENCY else quantity
        key = quantity, channel.bus, (channel.branch or "") if at_terminal else ""
        dead = np.ptp(recording.values[row, span]) == 0 and not at_terminal
        dead |= recording.filled is not None and recording.filled[row, span].mean() > 0.5
        if not dead and (quantity is not Quantity.VOLTAGE or recording.values[row, span].mean() > 0):
            rows.setdefault(key, row)
    return rows


def unit_scale(channel: Channel, level: float, base_mva: float) -> float:
    """What turns a channel's swing into radians, radians a second, shares of the voltage, MW or Mvar."""
    unit = channel.unit.lower()
    match channel.quantity:
        case Quantity.VOLTAGE_ANGLE:
            return 1.0 if unit == "rad" else np.pi / 180
        case Quantity.VOLTAGE:
            return 1 / level
        case Quantity.FREQUENCY:
            return 2 * np.pi * {"pu": 60.0, "mhz": 1e-3}.get(unit, 1.0)
    return base_mva if unit == "pu" else MW_PER_UNIT.get(unit, 1.0)


def _weighing(
    values: np.ndarray, quantities: np.ndarray, rate_hz: float, frequency_hz: float
) -> tuple[np.ndarray, complex]:
    """A function of time that follows the oscillation as it grows or drifts, and the complex frequency that it sees."""
    samples = values.shape[1]
    length = min(samples, round(FRAME_CYCLES * rate_hz / frequency_hz))
    starts = np.linspace(0, samples - length, min(MOST_FRAMES, 1 + 5 * (samples - length) // length + 1)).astype(int)
    phase = 2 * np.pi * (np.arange(length) + 0.5) / length
    carrier = np.exp(-2j * np.pi * frequency_hz * np.arange(length) / rate_hz) * 2 / length
    window, slope = (1 - np.cos(phase)) * carrier, np.sin(phase) * carrier * 2 * np.pi * rate_hz / length
    kernels = np.column_stack([window, slope]).view(float)
    frames, changes = np.stack([(values[:, at : at + length] @ kernels).view(complex) for at in starts]).T
    for quantity in set(quantities):
        alike = quantities == quantity
        size = np.linalg.norm(frames[alike]) or 1.0
        frames[alike] /= size
        changes[alike] /= size

    # The shape that most frames share. Those with a fault or a switching in them have another, and count for less.
    trust = 1 / (np.linalg.norm(frames, axis=0) + 1e-30) ** 0.5
    for _ in range(3):
        shape = np.linalg.svd(frames * trust, full_matrices=False)[0][:, 0]
        strength = shape.conj() @ frames
        misfit = np.linalg.norm(frames - np.outer(shape, strength), axis=0) ** 2 + 1e-30
        trust = 1 / np.sqrt(misfit + np.median(misfit))
    mix = trust**2 * strength.conj()
    mix /= abs(mix).sum() or 1.0
    weight = np.zeros(samples, complex)
    for at, share in zip(starts, mix, strict=True):
        weight[at : at + length] += share * window
    return weight, complex(2j * np.pi * frequency_hz - shape.conj() @ changes @ mix / (strength @ mix or 1.0))
