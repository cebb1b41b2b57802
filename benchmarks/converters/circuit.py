"""Grid-following plants on one collector bus, with a line to a stiff grid that may hold a series capacitor.

Converters are averaged and the network keeps its electromagnetic transients. Values are space vectors in a frame that
turns with the grid's voltage, in per unit: each plant's on its own rating, and the network's on the plants' total.
"""

import numpy as np
from numba import njit

STEP_RATE_HZ = 15_360

_PLANT_FIELDS = [
    *("rating", "power", "voltage", "filter_x", "shunt_b", "shunt_r", "feeder_r", "feeder_x"),
    # The gains of the four loops. That of the PLL scales its integral part alone.
    *("pll", "current_loop", "power_loop", "voltage_loop"),
    *("pll_rad_s", "delay_s", "feedforward_s", "power_lag_s", "voltage_lag_s", "order_limit"),
]
PLANT = np.dtype([(name, float) for name in _PLANT_FIELDS])
NETWORK = np.dtype([(name, float) for name in ("rad_s", "load_g", "bus_b", "line_r", "line_x", "series_x")])
# A plant's states. The last four each pack two real ones, as real and imaginary part.
CONVERTER, SHUNT, FEEDER, INTEGRAL, FEEDFORWARD, DELAY, PLL, FIRST_LAGS, SECOND_LAGS, ORDERS = range(10)
STATES = 10
BUS, LINE, SERIES = -3, -2, -1
_MOST_MODULATION, _MOST_PLL_RAD_S, _DROOP = 1.25, 25.0, 0.05


@njit
def _clipped(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)


@njit
def rates(state: np.ndarray, plants: np.ndarray, network: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """The states' derivatives. `inputs` has a row for each plant: what is added to its current order, and injected."""
    net, change = network[0], np.empty_like(state)
    base, collected = net.rad_s, 0j
    for number in range(len(plants)):
        plant, x, dx = plants[number], state[STATES * number :], change[STATES * number :]
        into_shunt = x[CONVERTER] + inputs[number, 1] - x[FEEDER]
        terminal = x[SHUNT] + plant.shunt_r * into_shunt
        turn = np.exp(1j * x[PLL].real)
        voltage, current = terminal / turn, x[CONVERTER] / turn

        unclipped = 1.4 * plant.pll_rad_s * voltage.imag + x[PLL].imag
        slip = _clipped(unclipped, _MOST_PLL_RAD_S)
        dx[PLL] = slip + 1j * ((plant.pll * plant.pll_rad_s) ** 2 * voltage.imag + 100 * (slip - unclipped))

        power = voltage * np.conj(current)
        measured = power.real + 1j * (abs(voltage) + _DROOP * power.imag)
        for lag, given in ((FIRST_LAGS, measured), (SECOND_LAGS, x[FIRST_LAGS])):
            dx[lag] = (given - x[lag]).real / plant.power_lag_s + 1j * (given - x[lag]).imag / plant.voltage_lag_s
        active = plant.power_loop * (plant.power - x[SECOND_LAGS].real)
        reactive = plant.voltage_loop * (x[SECOND_LAGS].imag - plant.voltage)
        wanted = x[ORDERS] + 0.003 * (active + 1j * reactive)
        limit = plant.order_limit
        order = plant.power + _clipped(wanted.real - plant.power, limit) + 1j * _clipped(wanted.imag, limit)
        dx[ORDERS] = active + 1j * reactive + 100 * (order - wanted)

        error = order + inputs[number, 0] - current
        proportional = plant.current_loop * plant.filter_x / base
        command = x[INTEGRAL] + proportional * error + x[FEEDFORWARD] + 1j * plant.filter_x * current
        command *= min(1.0, _MOST_MODULATION / abs(command))
        dx[INTEGRAL] = 40 * proportional * error
        dx[FEEDFORWARD] = (voltage - x[FEEDFORWARD]) / plant.feedforward_s
        # The delay of sampling and modulation, as a first-order Pade approximation.
        dx[DELAY] = 2 * (command - x[DELAY]) / plant.delay_s
        made = (2 * x[DELAY] - command) * turn

        dx[CONVERTER] = base * ((made - terminal - 0.005 * x[CONVERTER]) / plant.filter_x - 1j * x[CONVERTER])
        dx[SHUNT] = base * (into_shunt / plant.shunt_b - 1j * x[SHUNT])
        dx[FEEDER] = base * ((terminal - state[BUS] - plant.feeder_r * x[FEEDER]) / plant.feeder_x - 1j * x[FEEDER])
        collected += plant.rating * x[FEEDER]
    change[BUS] = base * ((collected - net.load_g * state[BUS] - state[LINE]) / net.bus_b - 1j * state[BUS])
    drop = state[BUS] - 1 - state[SERIES] - net.line_r * state[LINE]
    change[LINE] = base * (drop / net.line_x - 1j * state[LINE])
    change[SERIES] = base * (net.series_x * state[LINE] - (1j if net.series_x else 1) * state[SERIES])
    return change


@njit
def jacobian(state: np.ndarray, plants: np.ndarray, network: np.ndarray) -> np.ndarray:
    """By central differences, over the states' real and imaginary parts in turn."""
    idle, matrix = np.zeros((len(plants), 2), np.complex128), np.empty((2 * len(state), 2 * len(state)))
    for column in range(len(matrix)):
        nudge = np.zeros_like(state)
        nudge[column // 2] = 1e-6j if column % 2 else 1e-6
        change = (rates(state + nudge, plants, network, idle) - rates(state - nudge, plants, network, idle)) / 2e-6
        matrix[::2, column], matrix[1::2, column] = change.real, change.imag
    return matrix


def equilibrium(plants: np.ndarray, network: np.ndarray) -> np.ndarray | None:
    """By Newton's method. None where the plants cannot deliver their power."""
    state = np.zeros(STATES * len(plants) + 3, complex)
    own = state[:-3].reshape(-1, STATES)
    own[:, [SHUNT, FEEDFORWARD, DELAY]], state[BUS] = 1, 1
    own[:, [CONVERTER, FEEDER, ORDERS]] = plants["power"][:, None]
    own[:, [FIRST_LAGS, SECOND_LAGS]] = plants["power"][:, None] + 1j
    unlimited = plants.copy()
    unlimited["order_limit"], unlimited["pll"] = 10, 0.1
    idle = np.zeros((len(plants), 2), complex)
    for _ in range(20):
        state -= np.linalg.solve(
            jacobian(state, unlimited, network), rates(state, unlimited, network, idle).view(float)
        ).view(complex)
    settled = abs(rates(state, plants, network, idle)).max() < 1e-6 and 0.9 < abs(state[BUS]) < 1.1
    return state if settled else None


@njit
def solve(
    state: np.ndarray, plants: np.ndarray, network: np.ndarray, inputs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Fourth-order Runge-Kutta, with one step for each row of `inputs`.

    Gives each plant's terminal voltage and output current, steps by plants by 2, and the last state.
    """
    step_s, metered = 1 / STEP_RATE_HZ, np.empty_like(inputs)
    for step in range(len(inputs)):
        now, later = inputs[step], inputs[min(step + 1, len(inputs) - 1)]
        for number in range(len(plants)):
            x = state[STATES * number :]
            metered[step, number, 0] = x[SHUNT] + plants[number].shunt_r * (x[CONVERTER] + now[number, 1] - x[FEEDER])
            metered[step, number, 1] = x[FEEDER]
        between = (now + later) / 2
        first = rates(state, plants, network, now)
        second = rates(state + step_s / 2 * first, plants, network, between)
        third = rates(state + step_s / 2 * second, plants, network, between)
        fourth = rates(state + step_s * third, plants, network, later)
        state = state + step_s / 6 * (first + 2 * second + 2 * third + fourth)
    return metered, state
