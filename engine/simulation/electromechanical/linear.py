"""Solves a scenario by stepping the modal model, exactly for inputs that hold still over each step."""

import numpy as np

from engine.grids import Grid
from engine.grids.modal import ModalModel
from engine.simulation.electromechanical.faults import fault_loads, fault_sag
from engine.simulation.electromechanical.scenario import (
    Instability,
    Scenario,
    input_of,
    load_noise,
    step_means,
    time_axis,
)


def solve_linear(grid: Grid, model: ModalModel, scenario: Scenario, duration_s: float, rate_hz: float) -> np.ndarray:
    """Every bus's change of angle, then of log voltage, at each sample of the record."""
    time_s, buses = time_axis(scenario, duration_s, rate_hz), len(grid.buses)
    voltages, recorded = slice(2 * buses), time_s >= 0
    # Each signal pushes the modes through its mean over a step, and reaches the voltages directly as it is.
    pushes, directs = [np.zeros((len(model.poles), 1), complex)], [np.zeros((2 * buses, 1))]
    signals, means = [np.zeros((1, len(time_s)))], [np.zeros((1, len(time_s)))]

    def add(push: np.ndarray, direct: np.ndarray, signal: np.ndarray, mean: np.ndarray) -> None:
        pushes.append(push.reshape(len(push), -1))
        directs.append(direct.reshape(len(direct), -1))
        signals.append(np.atleast_2d(signal))
        means.append(np.atleast_2d(mean))

    for forcing in scenario.forcings:
        add(model.drive[:, forcing.input], model.direct[voltages, forcing.input], *step_means(forcing, time_s))
    if ambient := scenario.ambient:
        active = input_of(grid, "load", 0) + ambient.buses
        load, noise = grid.load[ambient.buses], load_noise(ambient, time_s)
        push, direct = (
            matrix[:, active] * load.real + matrix[:, active + buses] * load.imag
            for matrix in (model.drive, model.direct[voltages])
        )
        add(push, direct, noise, (noise + np.roll(noise, -1, axis=1)) / 2)

    hold = _hold(model.poles, 1 / rate_hz)
    # Complex numbers are viewed as pairs of reals, which halves the work of multiplying by real signals.
    push_pairs = np.ascontiguousarray(np.hstack(pushes).T * hold).view(float)
    modes = (np.vstack(means).T @ push_pairs).view(complex)
    if fault := scenario.fault:
        # A fault lasts only a few steps and strikes the fastest modes, so its edges are placed exactly.
        inputs, loads = fault_loads(grid, model, fault)
        edges_s = fault.start_s, fault.start_s + fault.duration_s
        since_on, since_off = (np.clip(time_s + 1 / rate_hz - edge_s, 0, 1 / rate_hz) for edge_s in edges_s)
        on = since_on > since_off
        held = _hold(model.poles, since_on[on, None]) - _hold(model.poles, since_off[on, None])
        modes[on] += held * (model.drive[:, inputs] @ loads)
        directs.append(fault_sag(model.direct[voltages, inputs] @ loads)[:, None])
        signals.append(((time_s > edges_s[0]) & (time_s <= edges_s[1]))[None].astype(float))
    if scenario.instability:
        _step_with_feedback(modes, model, scenario.instability, 2 * buses, time_s)
    else:
        turn = np.exp(model.poles / rate_hz)
        for before, after in zip(modes, modes[1:], strict=False):
            after += turn * before
    # Row k now holds the state at the end of step k.
    states = np.vstack([np.zeros_like(modes[:1]), modes[:-1]])[recorded]
    shape_pairs = np.ascontiguousarray(model.shapes[voltages].conj()).view(float)
    return np.hstack([shape_pairs, *directs]) @ np.vstack([states.view(float).T, np.vstack(signals)[:, recorded]])


def _hold(poles: np.ndarray, step_s: float | np.ndarray) -> np.ndarray:
    """What a unit of input, held for this long, adds to each mode."""
    return np.expm1(poles * step_s) / np.where(poles == 0, 1, poles) + step_s * (poles == 0)


def _step_with_feedback(
    modes: np.ndarray, model: ModalModel, instability: Instability, first_speed: int, time_s: np.ndarray
) -> None:
    step_s = time_s[1] - time_s[0]
    turn = np.exp(model.poles * step_s)
    push = model.drive[:, instability.machine] * _hold(model.poles, step_s)
    speed_of = model.shapes[first_speed + instability.machine]
    own_effect = float((speed_of @ push).real)
    # The torque follows the mean of the speeds at a step's two ends. That shifts no phase, but the averaging
    # and the hold weaken it by a known factor.
    half_angle = np.pi * instability.frequency_hz * step_s
    gain = float(instability.gain * half_angle / (np.sin(half_angle) * np.cos(half_angle))) / 2
    gain /= 1 - gain * own_effect
    acting = (time_s >= instability.start_s) & (time_s < instability.end_s)
    before, speed, limit = np.zeros_like(turn), 0.0, instability.limit
    for after, acts in zip(modes, acting.tolist(), strict=True):
        after += turn * before
        unpushed = float((speed_of @ after).real)
        torque = max(-limit, min(limit, gain * (speed + unpushed))) * acts
        after += push * torque
        before, speed = after, unpushed + own_effect * torque
