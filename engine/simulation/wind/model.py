"""An averaged model of a direct-drive PMSG wind farm, for many cases at once.

Everything is per unit on the farm's rating, in a frame that turns at the grid's frequency. States lie along the first
axis and cases along the last. The machine-side converter is ideal and tracks maximum power; the grid-side converter has
a DC-voltage loop, an AC-voltage loop, two current loops, a PLL, and limits on its current and its modulation.
"""

from dataclasses import dataclass

import numpy as np

from engine.simulation.wind.grids import BASE_RAD_S, FarmGrid

FILTER = 0.003 + 0.15j
RATED_WIND_M_S = 12.0
ROTOR_INERTIA_S = 4.0
DC_LINK_INERTIA_S = 0.01
VOLTAGE_FILTER_RAD_S = 600.0
AC_VOLTAGE_KI = 10.0
CURRENT_LIMIT = 1.15
MODULATION_LIMIT = 1.2
FARM_STATES = 12


def wind_power(wind_m_s: np.ndarray) -> np.ndarray:
    """The power curve: cubic, until the blades pitch to hold the rating."""
    cubic = (wind_m_s / RATED_WIND_M_S) ** 3
    return cubic / (1 + cubic**4) ** 0.25


@dataclass(frozen=True)
class Farm:
    """Each field has one entry for each case."""

    wind_m_s: np.ndarray
    # From the point of coupling to the grid's source.
    line: np.ndarray
    dc_kp: np.ndarray
    dc_ki: np.ndarray
    current_kp: np.ndarray
    current_ki: np.ndarray
    pll_kp: np.ndarray
    pll_ki: np.ndarray


@dataclass(frozen=True)
class Disturbance:
    """What happens from time zero on."""

    gust_m_s: np.ndarray | float = 0.0
    # A step of the grid voltage's angle, as switching nearby gives.
    angle_step_rad: np.ndarray | float = 0.0
    # A sinusoid added to the active-current order.
    forcing: np.ndarray | float = 0.0
    forcing_hz: np.ndarray | float = 0.0


class FarmModel:
    def __init__(self, farm: Farm, grid: FarmGrid, disturbance: Disturbance) -> None:
        self.farm, self.grid, self.disturbance = farm, grid, disturbance
        self.impedance = farm.line + grid.impedance
        power = wind_power(farm.wind_m_s)

        # The voltage loop holds the point of coupling at 1, which leaves only its angle to find.
        admittance, source = 1 / self.impedance, grid.resting_voltage
        lead = np.arccos((admittance.real - power) / (abs(source) * abs(admittance))) + np.angle(admittance)
        angle = np.angle(source) + lead
        current = (np.exp(1j * angle) - source) * admittance
        local = current * np.exp(-1j * angle)
        generated = power + FILTER.real * abs(current) ** 2
        self.turbine_power = generated + wind_power(farm.wind_m_s + disturbance.gust_m_s) - power
        self.resting_current = current
        self.turn = np.exp(1j * np.asarray(disturbance.angle_step_rad))
        one, drop = np.ones_like(power), FILTER.real * local
        converter = [current.real, current.imag, drop.real, drop.imag, one, 0 * one, local.real, local.imag]
        self.rest = np.array([*converter, one, angle, 0 * one, np.cbrt(generated), *np.zeros((grid.states, len(one)))])

    def rates(self, time_s: float, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The states' derivatives, and the active power at the point of coupling."""
        farm, disturbance = self.farm, self.disturbance
        current, current_integral, measured = state[0:6:2] + 1j * state[1:6:2]
        active_integral, reactive_order, dc_voltage, pll_angle, pll_integral, speed = state[6:FARM_STATES]
        frame = np.cos(pll_angle) + 1j * np.sin(pll_angle)
        local = current * frame.conj()

        forcing = disturbance.forcing * np.sin(2 * np.pi * disturbance.forcing_hz * time_s)
        wanted = farm.dc_kp * (dc_voltage - 1) + active_integral + forcing + 1j * reactive_order
        order = _limit(wanted, CURRENT_LIMIT)
        error = order - local
        bridge = farm.current_kp * error + current_integral + 1j * FILTER.imag * local + measured
        bridge = _limit(bridge, MODULATION_LIMIT * dc_voltage) * frame

        source, grid_rates = self.grid.respond(state[FARM_STATES:], current - self.resting_current)
        source = source * self.turn
        loop = FILTER + self.impedance
        across = (bridge - source - loop * current) / loop.imag
        voltage = source + self.impedance * current + self.impedance.imag * across
        seen = voltage * frame.conj()

        rates = np.empty_like(state)
        for row, rate in enumerate(
            [BASE_RAD_S * across, farm.current_ki * error, VOLTAGE_FILTER_RAD_S * (seen - measured)]
        ):
            rates[2 * row], rates[2 * row + 1] = rate.real, rate.imag
        # Back-calculation keeps the integrator from winding up while the current is limited.
        rates[6] = farm.dc_ki * (dc_voltage - 1 + (order - wanted).real / farm.dc_kp / 10)
        rates[7] = AC_VOLTAGE_KI * (abs(measured) - 1)
        generated = speed * speed * speed
        rates[8] = (generated - (bridge * current.conj()).real) / (2 * DC_LINK_INERTIA_S * dc_voltage)
        rates[9] = farm.pll_kp * seen.imag + pll_integral
        rates[10] = farm.pll_ki * seen.imag
        rates[11] = (self.turbine_power - generated) / (2 * ROTOR_INERTIA_S * speed)
        rates[FARM_STATES:] = grid_rates
        return rates, (voltage * current.conj()).real

    def power(self, samples: int, rate_hz: float) -> np.ndarray:
        """Cases by samples of active power from time zero on, by fourth-order Runge-Kutta."""
        substeps = int(np.ceil(600 / rate_hz))
        step_s = 1 / (rate_hz * substeps)
        state, power = self.rest, np.empty((self.rest.shape[1], samples))
        for step in range(samples * substeps):
            time_s = step * step_s
            first, now = self.rates(time_s, state)
            if step % substeps == 0:
                power[:, step // substeps] = now
            second = self.rates(time_s + step_s / 2, state + step_s / 2 * first)[0]
            third = self.rates(time_s + step_s / 2, state + step_s / 2 * second)[0]
            fourth = self.rates(time_s + step_s, state + step_s * third)[0]
            state = state + step_s / 6 * (first + 2 * (second + third) + fourth)
        return power


def _limit(vector: np.ndarray, size: np.ndarray | float) -> np.ndarray:
    return vector * np.minimum(1, size / abs(vector))


def sso_mode(farm: Farm, grid: FarmGrid) -> tuple[np.ndarray, np.ndarray]:
    """The frequency in Hz and damping in percent of each case's least damped eigenvalue from 2.5 Hz to 50 Hz."""
    model, nudge = FarmModel(farm, grid, Disturbance()), 1e-6
    columns = [
        (model.rates(0, model.rest + step[:, None])[0] - model.rates(0, model.rest - step[:, None])[0]) / (2 * nudge)
        for step in nudge * np.eye(len(model.rest))
    ]
    poles = np.linalg.eigvals(np.transpose(columns))
    frequency_hz = poles.imag / (2 * np.pi)
    damping = np.where((frequency_hz > 2.5) & (frequency_hz < 50), -100 * poles.real / (abs(poles) + 1e-12), np.inf)
    least = np.arange(len(poles)), damping.argmin(axis=1)
    return frequency_hz[least], damping[least]
