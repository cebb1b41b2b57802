"""Events on the random grids, solved together by Runge-Kutta and recorded by a PMU at every plant."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy import signal

from benchmarks.multimachine.system import (
    BASE_MVA,
    HUBS,
    MAINS_HZ,
    PLANTS,
    Drive,
    Solver,
    System,
    damping_percent,
    draw_system,
    swing_poles,
)
from engine.recording import Channel, Quantity, Recording

FORCED_KINDS = ("governor", "exciter", "governor at resonance", "exciter at resonance", "cyclic load")
NATURAL_KINDS = ("mistuned stabilizer", "mistuned stabilizer and fault", "weak damping", "ringdown")
# The classes are about equally common.
KINDS = (*FORCED_KINDS, *NATURAL_KINDS, "mistuned stabilizer", "ambient")
RATE_HZ, DURATION_S = 30, 90

_STEP_S, _SETTLING_S, _FAULT_S = 1 / 60, 10, 0.1
_TIME_S = np.arange(-_SETTLING_S / _STEP_S, DURATION_S / _STEP_S + 1) * _STEP_S
# Phase to ground.
_PLANT_KV = 230 / np.sqrt(3)


@dataclass(frozen=True)
class PlantEvent:
    kind: str
    # As the PMUs give it; pass it to `prepare`.
    recording: Recording
    start_s: float
    # Of the forcing, or of the least damped mode.
    frequency_hz: float
    # The plant's bus. There is none for a load, a healthy ringdown or ambient noise.
    source_bus: str | None
    # "governor" or "exciter", where a plant is the source.
    side: str | None

    @property
    def verdict(self) -> str:
        return "forced" if self.kind in FORCED_KINDS else "natural" if self.kind in NATURAL_KINDS else "none"


@dataclass(frozen=True)
class _Plan:
    kind: str
    system: System
    # With the fault on, and with the stabilizers' gains from `start_s`.
    faulted: System
    stabilizer_gain: np.ndarray
    start_s: float
    frequency_hz: float
    plant: int | None = None
    fault_s: float = np.inf
    # The forcing is `drive` times `wave`.
    drive: Drive = field(default_factory=lambda: Drive(np.zeros(PLANTS), np.zeros(PLANTS), np.zeros(HUBS)))
    wave: np.ndarray = field(default_factory=lambda: np.zeros(len(_TIME_S)))


def simulate(count: int, seed: int, kinds: tuple[str, ...] = KINDS) -> list[PlantEvent]:
    """Events of `DURATION_S`, each on a grid of its own, of each kind in turn. A hundred take some ten seconds."""
    rngs = [np.random.default_rng([seed, number]) for number in range(count)]
    plans = [_plan(kinds[number % len(kinds)], rng) for number, rng in enumerate(rngs)]
    voltages, currents = _solve(
        plans, np.stack([_ambient(plan.system, rng) for plan, rng in zip(plans, rngs, strict=True)], 1)
    )
    return [
        PlantEvent(
            plan.kind,
            _recorded(plan.system, voltage, current, rng),
            plan.start_s,
            plan.frequency_hz,
            None if plan.plant is None else _plant_bus(plan.plant),
            None if plan.plant is None else "governor" if plan.kind.startswith("governor") else "exciter",
        )
        for plan, voltage, current, rng in zip(plans, voltages, currents, rngs, strict=True)
    ]


def _plan(kind: str, rng: np.random.Generator) -> _Plan:
    while True:
        system = draw_system(rng)
        poles = swing_poles(Solver(system).jacobian(system.stabilizer_gain))
        plan = _Plan(kind, system, system, system.stabilizer_gain, rng.uniform(10, 35), poles[0].imag / (2 * np.pi))
        if kind == "ambient":
            return plan
        if kind == "ringdown":
            return _with_fault(plan, int(rng.integers(PLANTS)), rng)
        if drawn := _forced(plan, poles, rng) if kind in FORCED_KINDS else _mistuned(plan, rng):
            return drawn


def _with_fault(plan: _Plan, plant: int, rng: np.random.Generator, sags: tuple[float, float] = (0.2, 0.6)) -> _Plan:
    return replace(plan, faulted=plan.system.faulted(plan.system.hub[plant], rng.uniform(*sags)), fault_s=plan.start_s)


def _mistuned(plan: _Plan, rng: np.random.Generator) -> _Plan | None:
    """One stabilizer's sign is reversed, with the gain that gives the damping drawn."""
    plant, solver, gains = int(rng.integers(PLANTS)), Solver(plan.system), plan.stabilizer_gain.copy()
    wanted = rng.uniform(0.3, 2.5) if plan.kind == "weak damping" else rng.uniform(-4, -1)
    low, high = -25.0, gains[plant]
    for _ in range(10):
        gains[plant] = (low + high) / 2
        pole = swing_poles(solver.jacobian(gains))[0]
        low, high = (gains[plant], high) if damping_percent(pole) < wanted else (low, gains[plant])
    if abs(damping_percent(pole) - wanted) > 0.2:
        return None
    plan = replace(plan, stabilizer_gain=gains, plant=plant, frequency_hz=pole.imag / (2 * np.pi))
    if plan.kind == "mistuned stabilizer":
        return plan
    return _with_fault(plan, plant, rng, (0.1, 0.4) if plan.kind == "weak damping" else (0.02, 0.15))


def _forced(plan: _Plan, poles: np.ndarray, rng: np.random.Generator) -> _Plan | None:
    """At resonance, only a draw in which another plant swings more than the source is kept."""
    resonant, solver = plan.kind.endswith("resonance"), Solver(plan.system)
    light = poles[damping_percent(poles) < 15].imag / (2 * np.pi)
    if resonant and not len(light):
        return None
    frequency_hz = rng.choice(light) * rng.normal(1, 0.01) if resonant else np.exp(rng.uniform(np.log(0.2), np.log(2)))
    plant, (torque, order, load) = int(rng.integers(PLANTS)), (np.array(part) for part in plan.drive)
    if plan.kind == "cyclic load":
        load[rng.integers(HUBS)] = 1.0
    elif plan.kind.startswith("governor"):
        torque[plant] = 0.25
    else:
        order[plant] = 0.04
    drive = Drive(torque, order, load)
    swing_mw = solver.swing_mw(drive, frequency_hz)
    share = min(np.exp(rng.uniform(np.log(5), np.log(60))) / swing_mw.max(), 1)
    if share * swing_mw.max() < 4 or (resonant and swing_mw.argmax() == plant):
        return None
    since_s = _TIME_S - plan.start_s
    phase = 2 * np.pi * frequency_hz * since_s
    wave = (
        signal.square(phase) * np.pi / 4
        if rng.random() < (0.7 if plan.kind == "cyclic load" else 0.2)
        else np.sin(phase)
    )
    course = rng.choice(["steady", "stops", "steps", "ramps"], p=[0.5, 0.2, 0.15, 0.15])
    size = {
        "steady": 1.0,
        "stops": since_s < rng.uniform(30, 50),
        "steps": np.select([since_s < rng.uniform(12, 20), since_s < rng.uniform(28, 40)], [0.4, 0.7], 1),
        "ramps": np.minimum(since_s / rng.uniform(3, 15), 1),
    }[course]
    plan = replace(plan, frequency_hz=float(frequency_hz), drive=drive, wave=share * wave * size * (since_s >= 0))
    plan = _with_fault(plan, int(rng.integers(PLANTS)), rng, (0.03, 0.2)) if rng.random() < 0.2 else plan
    return plan if plan.kind == "cyclic load" else replace(plan, plant=plant)


def _ambient(system: System, rng: np.random.Generator) -> np.ndarray:
    """Steps by hubs: each load wanders by some tenths of a percent."""
    keep = np.exp(-_STEP_S / rng.uniform(0.5, 5))
    noise = signal.lfilter([np.sqrt(1 - keep**2)], [1, -keep], rng.standard_normal((len(_TIME_S), HUBS)), axis=0)
    return noise * system.load * rng.uniform(0.0005, 0.003)


def _solve(plans: list[_Plan], ambient: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The plants' voltages and currents: events by plants by samples."""
    healthy, faulted = (System.stacked([getattr(plan, name) for plan in plans]) for name in ("system", "faulted"))
    start_s, fault_s, gains, waves = (
        np.array([getattr(plan, name) for plan in plans]) for name in ("start_s", "fault_s", "stabilizer_gain", "wave")
    )
    torque, order, load = (np.array(parts) for parts in zip(*(plan.drive for plan in plans), strict=True))
    state, solver, was_on, recorded = healthy.at_rest, Solver(healthy), np.zeros(len(plans), bool), []
    for step, time_s in enumerate(_TIME_S[:-1]):
        on = (fault_s <= time_s) & (time_s < fault_s + _FAULT_S)
        if (on != was_on).any():
            impedance = np.where(on[:, None, None], faulted.impedance, healthy.impedance)
            solver, was_on = Solver(replace(healthy, impedance=impedance)), on
        wave = waves[:, step, None]
        drive = Drive(wave * torque, wave * order, wave * load + ambient[step])
        gain = np.where(time_s >= start_s[:, None], gains, healthy.stabilizer_gain)
        if time_s >= 0 and step % round(1 / (RATE_HZ * _STEP_S)) == 0:
            recorded.append(solver.terminals(state, drive.load)[:2])
        first = solver.rates(state, drive, gain)
        second = solver.rates(state + _STEP_S / 2 * first, drive, gain)
        third = solver.rates(state + _STEP_S / 2 * second, drive, gain)
        fourth = solver.rates(state + _STEP_S * third, drive, gain)
        state = state + _STEP_S / 6 * (first + 2 * (second + third) + fourth)
    voltages, currents = np.moveaxis(np.array(recorded), 0, -1)
    return voltages, currents


def _plant_bus(plant: int) -> str:
    return str(101 + plant)


def _recorded(system: System, voltage: np.ndarray, current: np.ndarray, rng: np.random.Generator) -> Recording:
    """Each plant's voltage, frequency and outgoing current, with noise and a frequency that is off nominal."""
    time_s = np.arange(voltage.shape[1]) / RATE_HZ
    turn, level = (
        np.exp(2j * np.pi * rng.uniform(-0.02, 0.02) * time_s),
        np.exp(rng.uniform(np.log(2e-5), np.log(2e-4))),
    )
    noisy = [
        phasors * turn * (1 + level * (rng.standard_normal((*phasors.shape, 2)) @ [1, 1j]))
        for phasors in (
            voltage * _PLANT_KV,
            current * system.rating[:, None] * BASE_MVA * 1e3 / (3 * _PLANT_KV),
        )
    ]
    frequency_hz = MAINS_HZ + np.gradient(np.unwrap(np.angle(noisy[0])), axis=1) * RATE_HZ / (2 * np.pi)
    channels, values = [], []
    for plant, (volts, amperes, hertz) in enumerate(zip(*noisy, frequency_hz, strict=True)):
        bus, hub = _plant_bus(plant), str(1 + system.hub[plant])
        branch = f"{bus}-{hub}-1"
        channels += [
            Channel(f"{bus} VM", Quantity.VOLTAGE, "kV", bus),
            Channel(f"{bus} VA", Quantity.VOLTAGE_ANGLE, "deg", bus),
            Channel(f"{bus} F", Quantity.FREQUENCY, "Hz", bus),
            Channel(f"{branch} IM", Quantity.CURRENT, "A", bus, branch, hub),
            Channel(f"{branch} IA", Quantity.CURRENT_ANGLE, "deg", bus, branch, hub),
        ]
        values += [abs(volts), np.angle(volts, deg=True), hertz, abs(amperes), np.angle(amperes, deg=True)]
    return Recording(time_s, np.array(values), RATE_HZ, tuple(channels))
