"""Draws events in which nothing but the physics tells forced from natural: both share faults, timing and noise."""

import math
from dataclasses import dataclass, replace

import numpy as np

from engine.errors import InputError
from engine.grids import Grid
from engine.grids.modal import ModalModel, Tuning
from engine.simulation.electromechanical.faults import fault_loads, source_reactance
from engine.simulation.electromechanical.scenario import (
    NOISE_KNOT_S,
    Fault,
    Forcing,
    Instability,
    Scenario,
    Truth,
    input_of,
)
from engine.simulation.electromechanical.settings import FORCED_KINDS, ForcedKind, Kind, SimulateSettings
from engine.simulation.electromechanical.sizing import (
    WeakMode,
    draw_ambient,
    log_uniform,
    size_of,
    voltage_response,
    weaken,
)

SETTLING_S = 10.0
DAMPING_PERCENT = {
    "weak_damping": (0.0, 1.5),
    "noise_driven": (0.15, 1.2),
    "negative_damping": (-2.5, -0.2),
    "limit_cycle": (-5.0, -1.0),
}


@dataclass(frozen=True)
class Draw:
    """The drawing of one event."""

    grid: Grid
    tuning: Tuning
    model: ModalModel
    settings: SimulateSettings
    rng: np.random.Generator

    def scenario(self, kind: Kind) -> Scenario:
        if kind == "quiet":
            quiet = Scenario(Truth(kind, 0.0, self.settings.duration_s), self.tuning, lead_s=SETTLING_S)
            return replace(quiet, ambient=draw_ambient(self.grid, self.model, self.rng, None))
        if kind in FORCED_KINDS:
            scenario, shape = self._forced(kind)
        else:
            scenario, shape = (
                self._ringdown() if kind == "ringdown" else self._poorly_damped(kind, DAMPING_PERCENT[kind])
            )
        truth = scenario.truth
        lead_s = max(0.0, -truth.start_s)
        # Other simulators' records often have no ambient noise at all.
        if self.settings.ambient and self._chance(0.85):
            ambient = draw_ambient(self.grid, self.model, self.rng, (truth.frequency_hz, shape))
            scenario, lead_s = replace(scenario, ambient=ambient), max(lead_s, SETTLING_S)
        start_s, end_s = max(truth.start_s, 0.0), min(truth.end_s, self.settings.duration_s)
        truth = replace(truth, start_s=start_s, end_s=end_s, faulted=bool(scenario.fault))
        return replace(scenario, truth=truth, lead_s=lead_s + 0.1)

    def _forced(self, kind: ForcedKind) -> tuple[Scenario, np.ndarray]:
        grid, rng = self.grid, self.rng
        if kind == "load":
            if not (grid.load.real > 0).any():
                raise InputError(f"{grid.name} has no load to force")
            index = bus = int(rng.choice(np.flatnonzero(grid.load.real > 0)))
        else:
            index = self._machine()
            bus = grid.require_dynamics().machine_bus[index]
        source = input_of(grid, kind, index)
        start_s, end_s = self._span(earlier=0.25)
        seen_s = min(end_s, self.settings.duration_s) - max(start_s, 0)
        frequency_hz = self._forcing_frequency(source, max(0.06, 5 / seen_s))
        shape = voltage_response(grid, self.model, 2j * np.pi * frequency_hz, source)
        amplitude = self._size() / float(size_of(shape))
        waveform = self.settings.waveforms[rng.integers(len(self.settings.waveforms))]
        drifts = waveform == "drifting"
        forcing = Forcing(
            source,
            waveform,
            amplitude,
            start_s,
            end_s,
            frequency_hz,
            phase=rng.uniform(0, 2 * np.pi) * self._chance(0.5),
            ramp_s=rng.uniform(0.05, 0.3) * seen_s * self._chance(0.2),
            lag_s=log_uniform(rng, 0.02, 0.2) / frequency_hz * (kind != "load"),
            depth=log_uniform(rng, 0.005, 0.08) * rng.choice([-1, 1]) if drifts else rng.uniform(0.15, 0.6),
            variation_hz=log_uniform(rng, 0.3, 1.5 if drifts else 4) / seen_s,
            duty=rng.uniform(0.25, 0.5) if self._chance(0.4) else 0.5,
        )
        fault = None
        if self._chance(0.4):
            near_onset = start_s > 0 and self._chance(0.7)
            when_s = max(0.3, start_s + rng.uniform(-3, 1)) if near_onset else self._span(earlier=0)[0]
            fault = self._fault(when_s)
        truth = Truth(kind, start_s, end_s, frequency_hz, source_buses=(grid.buses[bus],), waveform=waveform)
        return Scenario(truth, self.tuning, (forcing,), fault), shape * amplitude

    def _forcing_frequency(self, source: int, lowest_hz: float) -> float:
        model, highest_hz = self.model, min(5.0, self.settings.rate_hz / 5)
        modes = np.flatnonzero(
            (model.frequency_hz > lowest_hz) & (model.frequency_hz < highest_hz) & (model.damping_percent < 20)
        )
        if len(modes) and self._chance(0.45):
            peaks = size_of(self._mode_shapes(modes)) * abs(model.drive[modes, source] / model.poles[modes].real)
            return float(self.rng.choice(model.frequency_hz[modes], p=peaks / peaks.sum()) * self.rng.normal(1, 0.02))
        return log_uniform(self.rng, lowest_hz, highest_hz if self._chance(0.4) else max(lowest_hz, 2.0))

    def _ringdown(self) -> tuple[Scenario, np.ndarray]:
        grid, model, rng = self.grid, self.model, self.rng
        start_s, _ = self._span(earlier=0)
        modes = np.flatnonzero(model.frequency_hz > 0.1)
        if not len(modes):
            raise InputError(f"{grid.name} has no oscillatory mode to ring down")
        poles, shapes = model.poles[modes], self._mode_shapes(modes)
        if self._chance(0.6):
            fault = self._fault(start_s, self._machine())
            scenario = Scenario(Truth("ringdown", 0, 0), self.tuning, fault=fault)
            excited = self._excitation(model.drive[modes], fault)
        else:
            # A load or a machine steps, or a brake is put in for a moment.
            steps_load = self._chance(0.5) and (grid.load.real > 0).any()
            kind: ForcedKind = "load" if steps_load else "governor"
            index = rng.choice(np.flatnonzero(grid.load.real > 0)) if steps_load else self._machine()
            source, length_s = input_of(grid, kind, index), log_uniform(rng, 0.1, 0.6) if self._chance(0.5) else 1e4
            excited = model.drive[modes, source] * np.expm1(poles * length_s) / poles
            amplitude = rng.choice([-1, 1]) * self._size() / size_of(shapes * excited).max()
            # What stays changed must be a small part of the whole grid.
            most = (0.1 if length_s < 1 else 0.015) * abs(grid.load.real).sum()
            amplitude = float(np.clip(amplitude, -most, most))
            step = Forcing(source, "step", amplitude, start_s, start_s + length_s)
            scenario, excited = Scenario(Truth("ringdown", 0, 0), self.tuning, (step,)), excited * amplitude
        main = np.argmax(size_of(shapes * excited) ** 2 * poles.imag / -poles.real)
        frequency_hz, damping = model.frequency_hz[modes[main]], model.damping_percent[modes[main]]
        if damping > 12:
            # That would hardly ring, so one mode is given less damping than all the others.
            return self._poorly_damped("ringdown", (1.6, min(10, 0.8 * model.damping_percent[modes].min())))
        truth = Truth("ringdown", start_s, start_s - 4 / poles[main].real, float(frequency_hz), float(damping))
        # A ringdown lasts a few seconds, so less of it falls in a spectrum's bin than its first swing suggests.
        return replace(scenario, truth=truth), shapes[:, main] * excited[main] / max(1, -30 * poles[main].real)

    def _poorly_damped(self, kind: Kind, percent_range: tuple[float, float]) -> tuple[Scenario, np.ndarray]:
        rng, damping_percent = self.rng, self.rng.uniform(*percent_range)
        mode = self._weak_mode(damping_percent)
        speed = self._size() / float(size_of(mode.shape))
        start_s, end_s = self._span(earlier={"noise_driven": 1.0, "limit_cycle": 0.45, "ringdown": 0.0}.get(kind, 0.2))
        instability = Instability(mode.machine, mode.gain, mode.frequency_hz)
        first_speed = speed
        if kind == "noise_driven":
            start_s, end_s = max(-120.0, 1.5 / mode.pole.real), math.inf
        elif damping_percent >= 0:
            # Enough of it must be left when the record starts.
            start_s = max(start_s, -1 / max(-mode.pole.real, 1e-3))
            end_s = start_s + 4 / max(-mode.pole.real, 1e-3)
        else:
            # A limit cycle meets its limit early; negative damping grows for most of its time.
            share = rng.uniform(0.1, 0.5) if kind == "limit_cycle" else rng.uniform(0.8, 1.2)
            growing_s = share * (min(end_s, self.settings.duration_s) - start_s)
            first_speed *= max(math.exp(-mode.pole.real * growing_s), 1e-3)
            instability = replace(instability, limit=mode.gain * speed, start_s=start_s, end_s=end_s)
        source = self.grid.buses[self.grid.require_dynamics().machine_bus[mode.machine]]
        truth = Truth(kind, start_s, end_s, mode.frequency_hz, damping_percent, (source,))
        scenario = Scenario(truth, self.tuning, instability=instability)
        if kind != "noise_driven":
            return self._kicked(scenario, mode, first_speed), mode.shape * speed / max(2, -30 * mode.pole.real)
        torque = speed / abs(mode.excitation[mode.machine]) * math.sqrt(-mode.pole.real / NOISE_KNOT_S)
        noise = Forcing(mode.machine, "noise", torque, start_s, seed=int(rng.integers(2**32)))
        return replace(scenario, forcings=(noise,)), mode.shape * speed / 2

    def _kicked(self, scenario: Scenario, mode: WeakMode, speed: float) -> Scenario:
        """Start the mode at about this speed, by a fault or by a push that leaves no mark on the voltages."""
        start_s = scenario.truth.start_s
        if self._chance(0.55):
            fault = self._fault(start_s, mode.machine)
            excess = abs(self._excitation(mode.excitation, fault)) / speed
            if excess > 1:
                own = source_reactance(self.grid, self.model)[fault.bus]
                fault = replace(fault, reactance=(fault.reactance + own) * excess - own)
            if excess > 0.3:
                return replace(scenario, fault=fault)
        length_s = 0.2 / mode.frequency_hz
        torque = speed / abs(mode.excitation[mode.machine]) / length_s
        return replace(scenario, forcings=(Forcing(mode.machine, "step", torque, start_s, start_s + length_s),))

    def _weak_mode(self, damping_percent: float) -> WeakMode:
        # Most machines weaken a local mode. The slowest of several is taken half of the time, so that inter-area modes
        # are common too and a low frequency does not give forcing away.
        machines = 6 if self._chance(0.5) else 1
        for _ in range(30):
            tried = (weaken(self.grid, self.model, self._machine(), damping_percent) for _ in range(machines))
            if modes := [mode for mode in tried if mode and mode.frequency_hz < self.settings.rate_hz / 4]:
                return min(modes, key=lambda mode: mode.frequency_hz)
        raise InputError(f"{self.grid.name}: no machine's damping can be lowered into an oscillation")

    def _fault(self, start_s: float, near_machine: int | None = None) -> Fault:
        reactance, ends = source_reactance(self.grid, self.model), self.grid.branch_ends
        buses = np.flatnonzero(reactance > 0)
        if near_machine is not None:
            near = ends[(ends == self.grid.require_dynamics().machine_bus[near_machine]).any(axis=1)]
            buses = np.intersect1d(buses, near) if np.isin(near, buses).any() else buses
        bus, sag = int(self.rng.choice(buses)), self.rng.uniform(0.08, 0.5)
        return Fault(bus, start_s, self.rng.uniform(0.03, 0.12), reactance[bus] * (1 - sag) / sag)

    def _excitation(self, by_input: np.ndarray, fault: Fault) -> np.ndarray:
        inputs, loads = fault_loads(self.grid, self.model, fault)
        return by_input[..., inputs] @ loads * fault.duration_s

    def _mode_shapes(self, modes: np.ndarray) -> np.ndarray:
        return self.model.shapes[: 2 * len(self.grid.buses), modes]

    def _machine(self) -> int:
        return int(self.rng.integers(self.grid.require_dynamics().machines))

    def _span(self, earlier: float) -> tuple[float, float]:
        """When something starts, before the record with the chance `earlier`, and when it ends, if it does."""
        duration_s = self.settings.duration_s
        start_s = -self.rng.uniform(5, 40) if self._chance(earlier) else self.rng.uniform(0.01, 0.5) * duration_s
        seen_from_s = max(start_s, 0)
        end_s = seen_from_s + self.rng.uniform(0.55, 0.95) * (duration_s - seen_from_s)
        return start_s, end_s if self._chance(0.35) else math.inf

    def _size(self) -> float:
        return log_uniform(self.rng, 0.04, 0.8)

    def _chance(self, probability: float) -> bool:
        return bool(self.rng.random() < probability)
