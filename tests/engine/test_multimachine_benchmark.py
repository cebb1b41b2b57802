"""The test simulator is only as good a judge as its own physics."""

import numpy as np

from benchmarks.multimachine.system import Drive, Solver, draw_system


def test_a_drawn_grid_starts_at_rest_and_its_plants_supply_the_loads_and_small_losses():
    system = draw_system(np.random.default_rng(0))
    solver = Solver(system)
    assert abs(solver.rates(system.at_rest, Drive(), system.stabilizer_gain)).max() < 1e-7
    voltage, current, _ = solver.terminals(system.at_rest)
    assert 0.85 < (voltage * current.conj()).real @ system.rating / system.load.sum() < 1.1
