import numpy as np
import pytest

from engine.context import Context
from engine.errors import InputError
from engine.modes.esprit import estimate_modes_batch
from engine.samples import FORCED, NATURAL
from engine.simulation.wind.dataset import simulate_wind
from engine.simulation.wind.grids import InfiniteBus, TwoArea
from engine.simulation.wind.model import Disturbance, Farm, FarmModel, sso_mode, wind_power
from engine.simulation.wind.settings import WindSettings

WIND_M_S = np.array([6.0, 9.0, 12.0, 16.0])


def farm(reactance, current_kp=0.24):
    values = (reactance * (0.1 + 1j), 0.7, 231.0, current_kp, 8.6, 53.0, 3150.0)
    return Farm(WIND_M_S, *(np.full(len(WIND_M_S), value) for value in values))


@pytest.mark.parametrize("grid", [InfiniteBus(), TwoArea(400)], ids=["infinite bus", "two areas"])
def test_an_undisturbed_farm_holds_the_power_of_its_wind(grid):
    power = FarmModel(farm(0.3), grid, Disturbance()).power(20, 200)
    np.testing.assert_allclose(power, np.tile(wind_power(WIND_M_S)[:, None], 20), atol=1e-9)


def test_measured_modes_agree_with_the_eigenvalues():
    power = FarmModel(farm(0.43), InfiniteBus(), Disturbance(angle_step_rad=1e-3)).power(200, 200)
    measured = estimate_modes_batch(power[:, 60:], 200)
    frequency_hz, damping_percent = sso_mode(farm(0.43), InfiniteBus())
    np.testing.assert_allclose(measured.frequency_hz[:, 0], frequency_hz, rtol=1e-3)
    np.testing.assert_allclose(measured.damping_percent[:, 0], damping_percent, atol=0.02)


def test_a_weaker_grid_undamps_the_mode():
    assert np.all(sso_mode(farm(0.47), InfiniteBus())[1] < sso_mode(farm(0.40), InfiniteBus())[1])


def test_the_limiters_hold_an_unstable_mode_in_a_limit_cycle():
    unstable = farm(0.43, current_kp=0.21)
    assert np.all(sso_mode(unstable, InfiniteBus())[1] < -2)
    power = FarmModel(unstable, InfiniteBus(), Disturbance(angle_step_rad=0.03)).power(400, 200)[-1]
    assert np.ptp(power[350:]) == pytest.approx(np.ptp(power[250:300]), rel=0.1)


def test_the_two_area_system_has_its_inter_area_and_local_modes():
    grid = TwoArea(400)
    columns = grid.respond(1e-6 * np.eye(8), np.zeros(8))[1] / 1e-6
    inter_area, *local = np.sort(np.linalg.eigvals(columns).imag)[-3:] / (2 * np.pi)
    # Kundur gives 0.55, 1.09 and 1.12 Hz with detailed machines.
    assert inter_area == pytest.approx(0.55, abs=0.06)
    assert local == pytest.approx([1.09, 1.12], abs=0.12)


@pytest.mark.parametrize(
    ("preset", "label", "damping"), [("forced", FORCED, (1, 3)), ("undamped", NATURAL, (-0.2, 0.2))]
)
def test_the_two_area_cases_ring_at_their_mode(preset, label, damping):
    windows = simulate_wind(WindSettings(preset=preset, count=6), Context())
    assert windows.x.shape == (6, 200)
    assert set(windows.y) == {label}
    assert len(set(windows.event)) == 6
    assert np.all((windows.columns["damping_percent"] > damping[0]) & (windows.columns["damping_percent"] < damping[1]))
    measured = estimate_modes_batch(windows.x, 200)
    np.testing.assert_allclose(measured.frequency_hz[:, 0], windows.columns["frequency_hz"], rtol=0.01)


def test_winds_out_of_order_are_refused():
    with pytest.raises(InputError, match="lowest wind"):
        WindSettings.parse({"lowest_wind_m_s": 12, "highest_wind_m_s": 8})
