"""Whole converter-driven events in time: a control that is unstable, or a tone that a plant forces."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from engine.errors import InputError
from engine.results import Nature
from engine.simulation.wideband.circuit import Circuit
from engine.simulation.wideband.plants import Plants
from engine.simulation.wideband.settings import BANDS, EventKind, SimulateWidebandSettings
from engine.simulation.wideband.transient import Drive, Transient
from engine.threads import one_blas_thread

SAMPLES_PER_CYCLE = 80
# Each setting of a mistuned loop is multiplied by one factor to this power.
MISTUNINGS = {
    "pll": {"pll_hz": 1.0, "pll_damping": -1.0},
    "voltage_loop": {"voltage_integral_gain": 2.0},
    "power_loop": {"power_integral_gain": 2.0},
    "current_loop": {"current_hz": -1.0, "current_integral_s": -1.0},
}
MOST_MISTUNING, _BISECTIONS = 30.0, 10
# How many times over an unstable swing would grow by the record's end, as a power of e, were there no limits.
GROWTH_RANGE = 4.0, 9.0
# The onset, as a share of the record.
ONSET_RANGE = 0.15, 0.35
# In per unit: a tone in series with the coil, a modulation of the current order, and the pulse that wakes a mode.
TONE_RANGE, MODULATION_RANGE, PULSE = (0.02, 0.1), (0.03, 0.08), 0.004
PULSE_S, RAMP_S = 0.005, 0.05
# A swing of the phasors that is slower than this is too slow for a record of seconds.
SLOWEST_SWING_HZ = 3.0
# An event in which a bus's voltage moves further than this, in per unit, would have tripped the plant.
MOST_VOLTAGE_SWING = 0.3
_ATTEMPTS = 12


@dataclass(frozen=True)
class Event:
    kind: EventKind
    source_bus: str
    start_s: float
    # Of the swing in the phasors, and of the tone in the waveforms that is forced or else the stronger.
    frequency_hz: float
    waveform_hz: float
    # Zero for a forced event.
    growth_per_s: float
    rate_hz: float
    # Steps by the circuit's channels: per-unit space vectors.
    vectors: np.ndarray

    @property
    def verdict(self) -> Nature:
        return "natural" if self.kind in MISTUNINGS else "forced"


def simulate_events(settings: SimulateWidebandSettings, plants: Plants, seed: int) -> Iterator[Event]:
    """`settings.recordings` events, whose kinds take turns. Each is of its own copy of the grid, lines varied too."""
    at = plants.network.converter_bus
    following = np.intersect1d(plants.candidates, at[plants.follows])
    kinds = settings.kinds or (
        ("tone", "pll", "modulation", "voltage_loop", "power_loop") if len(following) else ("tone",)
    )
    if not len(following) and set(kinds) != {"tone"}:
        raise InputError("kinds: all but a tone need a grid-following plant; name its bus under converters")
    for number in range(settings.recordings):
        random, kind = np.random.default_rng([seed, number]), kinds[number % len(kinds)]
        buses = plants.candidates if kind == "tone" else following
        attempts = (_attempt(settings, plants, kind, random.choice(buses), random) for _ in range(_ATTEMPTS))
        if not (event := next(filter(None, attempts), None)):
            raise InputError(
                f"{plants.grid.name}: no {kind} event could be made. The grid may be unstable with these converters "
                "and capacitors, or too strong for that loop to be; try other buses or kinds"
            )
        yield event


@one_blas_thread()
def _attempt(
    settings: SimulateWidebandSettings, plants: Plants, kind: EventKind, bus: int, random: np.random.Generator
) -> Event | None:
    network, circuit = plants.network, plants.draw(1, settings.variation, random, lines_vary=True)
    at_source, mains_hz = network.converter_bus == bus, network.fundamental_hz
    start_s, transient = random.uniform(*ONSET_RANGE) * settings.duration_s, Transient(circuit)
    if transient.least_damped_pole().real > 0:
        return None
    if kind in MISTUNINGS:
        transient = _mistuned(circuit, at_source, kind, random.uniform(*GROWTH_RANGE) / (settings.duration_s - start_s))
        pole = transient.least_damped_pole()
        if pole.real <= 0 or pole.imag < 2 * np.pi * SLOWEST_SWING_HZ:
            return None
    else:
        band, swing_hz = BANDS[settings.band], 0.0
        while abs(swing_hz) < SLOWEST_SWING_HZ:
            highest_hz = min(band.highest_hz, 2 * mains_hz) if kind == "modulation" else band.highest_hz
            swing_hz = random.uniform(band.lowest_hz, highest_hz) - mains_hz
        pole = 2j * np.pi * swing_hz
    rate_hz = SAMPLES_PER_CYCLE * mains_hz
    time_s = np.arange(round(settings.duration_s * rate_hz)) / rate_hz
    with np.errstate(all="ignore"):
        vectors = transient.solve(_drive(kind, at_source, start_s, pole.imag, random), len(time_s), 1 / rate_hz)
        voltage = abs(vectors[:, : len(network.shunt)])
        if not abs(voltage - voltage[0]).max() < MOST_VOLTAGE_SWING:
            return None
    swing_hz, sides = abs(pole.imag) / (2 * np.pi), np.array([-1, 1])
    current = vectors[:, network.first_plant_channel + bus]
    strengths = abs(np.exp(-2j * np.pi * swing_hz * np.outer(sides, time_s)) @ (current - current.mean()))
    tone_hz = mains_hz + swing_hz * (np.sign(pole.imag) if kind == "tone" else sides[strengths.argmax()])
    vectors *= np.exp(1j * network.base_rad_s * time_s)[:, None]
    return Event(
        kind, plants.grid.buses[bus], start_s, swing_hz, float(abs(tone_hz)), pole.real + 0.0, rate_hz, vectors
    )


def _mistuned(circuit: Circuit, at_source: np.ndarray, kind: EventKind, growth_per_s: float) -> Transient:
    """With one converter's loop mistuned until a mode grows that fast, or as far as `MOST_MISTUNING`."""
    assert circuit.loops
    low, high = 1.0, MOST_MISTUNING

    def by(factor: float) -> Transient:
        scale = np.where(at_source, factor, 1)
        changed = {name: getattr(circuit.loops, name) * scale**power for name, power in MISTUNINGS[kind].items()}
        return Transient(replace(circuit, loops=circuit.loops and replace(circuit.loops, **changed)))

    for _ in range(_BISECTIONS):
        middle = np.sqrt(low * high)
        low, high = (middle, high) if by(middle).least_damped_pole().real < growth_per_s else (low, middle)
    return by(high)


def _drive(kind: EventKind, at_source: np.ndarray, start_s: float, rad_s: float, random: np.random.Generator) -> Drive:
    def drive(time_s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        since_s, none = (time_s - start_s)[:, None], np.zeros((len(time_s), len(at_source)))
        wave = (since_s / RAMP_S).clip(0, 1) * np.exp(1j * (rad_s * since_s + 2 * np.pi * random.random())) * at_source
        if kind == "tone":
            return random.uniform(*TONE_RANGE) * wave, none
        if kind == "modulation":
            return none, random.uniform(*MODULATION_RANGE) * wave.real
        return PULSE * ((since_s >= 0) & (since_s < PULSE_S)) * at_source, none

    return drive
