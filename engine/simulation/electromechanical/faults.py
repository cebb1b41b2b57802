"""A three-phase fault in the linear model: a load that draws the fault's current at the voltage from before it."""

import numpy as np

from engine.grids import Grid
from engine.grids.modal import ModalModel
from engine.simulation.electromechanical.scenario import Fault, input_of


def source_reactance(grid: Grid, model: ModalModel) -> np.ndarray:
    """The grid's reactance as a fault at each bus first meets it; negative beside a series capacitor."""
    buses = np.arange(len(grid.buses))
    return -model.direct[len(buses) + buses, input_of(grid, "reactive_load", 0) + buses] * abs(grid.voltage) ** 2


def fault_loads(grid: Grid, model: ModalModel, fault: Fault) -> tuple[list[int], np.ndarray]:
    """The inputs for P and Q at the faulted bus, and their values while the fault lasts."""
    inputs = [input_of(grid, "load", fault.bus), input_of(grid, "reactive_load", fault.bus)]
    own = model.direct[np.ix_([fault.bus, len(grid.buses) + fault.bus], inputs)]
    return inputs, np.linalg.solve(np.eye(2) * fault.reactance / abs(grid.voltage[fault.bus]) ** 2 - own, [0, 1])


def fault_sag(change: np.ndarray) -> np.ndarray:
    """Angles and log voltages from their linear changes, which for so large a step are shares of the phasors."""
    angle, voltage = np.split(change, 2)
    exact = np.log(np.maximum(1 + voltage, 0.02) + 1j * angle)
    return np.concatenate([exact.imag, exact.real])
