"""Solves a scenario with ANDES's nonlinear solver: a check on the linear one, at seconds an event."""

import math
from typing import Any

import numpy as np
from scipy.interpolate import make_interp_spline

from engine.errors import InputError
from engine.grids import Grid
from engine.grids.andes_case import open_case, set_up
from engine.grids.case import Case
from engine.simulation.electromechanical.scenario import Scenario, load_noise, time_axis

DEFAULT_STEP_RATE_HZ = 60.0


def solve_nonlinear(
    case: Case,
    grid: Grid,
    scenario: Scenario,
    duration_s: float,
    rate_hz: float,
    step_rate_hz: float = DEFAULT_STEP_RATE_HZ,
) -> np.ndarray:
    """Every bus's change of angle, then of log voltage, at each sample of the record."""
    time_s = time_axis(scenario, duration_s, rate_hz)
    system = open_case(case).system
    if fault := scenario.fault:
        start_s = fault.start_s - time_s[0]
        bus = system.Bus.idx.v[fault.bus]
        system.add("Fault", bus=bus, tf=start_s, tc=start_s + fault.duration_s, xf=fault.reactance)
    # A share of each load is an impedance, which gives the exponent; some constant power is left to act through.
    p2z, q2z = (min(exponent / 2, 0.99) for exponent in scenario.tuning.load_exponents)
    system.PQ.config.update(p2p=1 - p2z, p2z=p2z, q2q=1 - q2z, q2z=q2z)
    set_up(system)
    for model, machines in _machine_models(system):
        model.M.v *= scenario.tuning.inertia[machines]
        model.D.v[:] = (scenario.tuning.damping * grid.require_dynamics().rating)[machines]
    system.PFlow.run()
    step_s = 1 / (rate_hz * math.ceil(step_rate_hz / rate_hz))
    system.TDS.config.update(tf=time_s[-1] - time_s[0], tstep=step_s, criteria=0)
    system.TDS.init()
    system.TDS.callpert = _Inputs(system, grid, scenario, time_s, step_s)
    with np.errstate(all="ignore"):
        if not system.TDS.run():
            raise InputError(f"{grid.name}: the nonlinear solver stopped at {system.dae.t + time_s[0]:.2f} s")

    steps = system.dae.ts
    angle, magnitude = steps.y[:, system.Bus.a.a], abs(steps.y[:, system.Bus.v.a])
    changes = np.hstack([angle - angle[0], np.log(magnitude / magnitude[0])])
    return make_interp_spline(steps.t + time_s[0], changes, k=1)(time_s[time_s >= 0]).T


def _machine_models(system: Any) -> list[tuple[Any, slice]]:
    """ANDES's machine models in use, each with its share of the grid's machines."""
    models = [model for model in system.SynGen.models.values() if model.n]
    edges = np.cumsum([0, *(model.n for model in models)])
    return list(zip(models, map(slice, edges[:-1], edges[1:]), strict=True))


class _Inputs:
    """Called before each step, to set torques, field voltages and loads for the step's end."""

    def __init__(self, system: Any, grid: Grid, scenario: Scenario, time_s: np.ndarray, step_s: float) -> None:
        self.grid, self.scenario, self.time_s = grid, scenario, time_s
        self.models = _machine_models(system)
        self.set_points = [(model.tm0.v.copy(), model.vf0.v.copy()) for model, _ in self.models]
        self.loads = system.PQ.Ppf.v + 1j * system.PQ.Qpf.v
        load_bus = np.array(system.Bus.idx2uid(system.PQ.bus.v))
        in_service = system.PQ.u.v
        self.load_bus = load_bus
        self.load_share = in_service / np.maximum(np.bincount(load_bus, in_service), 1)[load_bus]
        self.fine_s = np.arange(time_s[0], time_s[-1] + step_s, step_s / 2)
        self.forcings = [(forcing.input, forcing.values(self.fine_s)) for forcing in scenario.forcings]
        if scenario.ambient:
            self.noise = make_interp_spline(time_s, load_noise(scenario.ambient, time_s).T, k=1)
        self.last_speed = 0.0

    def __call__(self, elapsed_s: float, system: Any) -> None:
        now_s, dynamics, buses = float(elapsed_s) + self.time_s[0], self.grid.require_dynamics(), len(self.grid.buses)
        inputs = np.zeros(2 * dynamics.machines + 2 * buses)
        for index, values in self.forcings:
            inputs[index] += np.interp(now_s, self.fine_s, values)
        torque, field, active, reactive = np.split(inputs, np.cumsum([dynamics.machines, dynamics.machines, buses]))
        if push := self.scenario.instability:
            speed = system.dae.x[dynamics.speed_state[push.machine]] - 1
            if push.start_s <= now_s < push.end_s:
                torque[push.machine] += np.clip(push.gain * (2 * speed - self.last_speed), -push.limit, push.limit)
            self.last_speed = speed
        for (model, machines), (torque_set, field_set) in zip(self.models, self.set_points, strict=True):
            model.tm0.v[:] = torque_set + torque[machines]
            model.vf0.v[:] = field_set + field[machines]

        extra = active + 1j * reactive
        if ambient := self.scenario.ambient:
            extra[ambient.buses] += self.grid.load[ambient.buses] * self.noise(now_s)
        extra = extra[self.load_bus] * self.load_share
        system.PQ.Ppf.v[:] = self.loads.real + extra.real / system.PQ.config.p2p
        system.PQ.Qpf.v[:] = self.loads.imag + extra.imag / system.PQ.config.q2q
