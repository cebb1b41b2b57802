import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.errors import InputError
from engine.modes.esprit import estimate_modes, estimate_modes_batch
from tests.engine.oscillations import ringdown


@pytest.mark.parametrize("seed", range(10))
def test_three_modes_are_recovered_at_30_db(seed):
    rng = np.random.default_rng(seed)
    time_s = np.arange(600) / 30
    truth = [(0.37, 3.0), (0.7, 5.0), (1.4, -0.5)]
    clean = sum(ringdown(time_s, *mode, -rng.uniform(0, 1)) for mode in truth)
    modes = estimate_modes(clean + rng.normal(0, clean.std() * 10**-1.5, 600), 30)
    for frequency_hz, damping_percent in truth:
        nearest = np.argmin(abs(modes.frequency_hz - frequency_hz))
        assert modes.frequency_hz[nearest] == pytest.approx(frequency_hz, rel=0.005)
        assert modes.damping_percent[nearest] == pytest.approx(damping_percent, abs=0.2)


@given(st.floats(0.3, 4), st.floats(-2, 12), st.floats(-1e3, 1e3), st.floats(-5, 5))
def test_offset_and_trend_change_nothing(frequency_hz, damping_percent, offset, slope):
    time_s = np.arange(200) / 20
    signal = 2 * ringdown(time_s, frequency_hz, damping_percent) + offset + slope * time_s
    modes = estimate_modes(np.stack([signal, -0.5 * signal]), 20)
    assert modes.frequency_hz[0] == pytest.approx(frequency_hz)
    assert modes.damping_percent[0] == pytest.approx(damping_percent, abs=1e-4)
    assert modes.phasor[:, 0] == pytest.approx(np.array([-2j, 1j]), abs=1e-4)


def test_a_batch_finds_each_windows_own_modes():
    time_s = np.arange(200) / 200
    frequencies = np.linspace(14, 30, 300)
    windows = np.stack([ringdown(time_s, f, 1.0) + 0.1 * ringdown(time_s, 45, 0.0) for f in frequencies])
    modes = estimate_modes_batch(windows, 200, modes=2)
    assert modes.frequency_hz[:, 0] == pytest.approx(frequencies)
    assert abs(modes.phasor[:, 1]) == pytest.approx(0.1)
    assert modes.residual_share.max() < 1e-9


def test_a_flat_window_has_no_energy_in_any_mode():
    assert estimate_modes_batch(np.zeros((2, 100)), 30).energy_share.max() == 0


def test_too_few_samples_are_refused():
    with pytest.raises(InputError, match="at least 12 samples"):
        estimate_modes(np.ones(5), 30)
