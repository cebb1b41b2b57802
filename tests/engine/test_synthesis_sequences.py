import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.families import PMU_TIME_S, SECOND, draw_family
from engine.context import Context
from engine.synthesis.real_windows import cleaned
from engine.synthesis.representations import represent
from engine.synthesis.sequences.cycles import has_edges
from engine.synthesis.sequences.demodulation import take_apart
from engine.synthesis.sequences.description import Description
from engine.synthesis.sequences.representation import COLUMNS, Sequences
from engine.synthesis.sequences.splines import basis
from engine.synthesis.tracks.representation import Tracks

NOISE = np.random.default_rng(0).normal(size=(20, 600))


@settings(max_examples=10, derandomize=True, deadline=None)
@given(cycles=st.floats(6, 80), growth=st.floats(-6, 3), phase=st.floats(0, 6.3))
def test_a_damped_sinusoid_comes_out_as_one(cycles, growth, phase):
    window = 50 + np.exp(growth * SECOND) * np.cos(2 * np.pi * cycles * SECOND + phase) + 1e-3 * NOISE[:1, :200]
    parts = take_apart(window)
    assert (parts.modes[0].cycles.item(), parts.modes[0].growth.item()) == pytest.approx((cycles, growth), abs=0.05)
    np.testing.assert_allclose(parts.baseline, 50, atol=0.01)


def test_a_swelling_chirp_on_a_drift_is_followed():
    amplitude, phase = 2 + np.sin(0.5 * PMU_TIME_S), 2 * np.pi * (1.5 + 0.005 * PMU_TIME_S) * PMU_TIME_S
    parts = take_apart(amplitude * np.cos(phase) + 0.01 * PMU_TIME_S**2 + 0.05 * NOISE[:1])
    np.testing.assert_allclose(parts.modes[0].phasor(600)[0], amplitude * np.exp(1j * phase), atol=0.15)
    np.testing.assert_allclose(parts.baseline[0] @ basis(600), 0.01 * PMU_TIME_S**2, atol=0.1)
    assert parts.noise.std() == pytest.approx(0.05, rel=0.15)


@pytest.mark.parametrize(("name", "modes", "edges"), [("square wave", 1, True), ("two modes", 2, False)])
def test_a_description_renders_its_windows_again(name, modes, edges):
    windows, random = draw_family(name, 10, seed=1)[0], np.random.default_rng(0)
    described = Description.of(take_apart(windows), random)
    assert described.sequences.shape[1] == modes
    assert np.all(has_edges(described.cycles[:, 0]) == edges)
    missed = abs(described.render(windows.shape[1], random) - windows)
    assert np.median(missed / windows.std(axis=1, keepdims=True)) < 0.08


@settings(max_examples=10, derandomize=True, deadline=None)
@given(start=st.integers(60, 200), length=st.integers(200, 330), period=st.floats(14, 40))
def test_a_cyclic_load_is_found_switched_where_it_was(start, length, period):
    since = np.arange(600) - start
    high = (since % period < period / 2) & (since >= 0) & (since < length)
    (mode,) = take_apart(100 + 10 * high + 0.1 * NOISE[:1]).modes
    np.testing.assert_allclose(mode.span[0], np.flatnonzero(high)[[0, -1]] + [0, 1], atol=2)
    assert mode.step.item() == pytest.approx(5, abs=0.5)


def test_new_cyclic_loads_start_at_once_and_at_other_times():
    windows, random = draw_family("cyclic load", 20, seed=1)[0], np.random.default_rng(0)
    sequences, rows = Sequences.of(windows, np.ones(20), random)
    made = sequences.make(np.arange(60), lambda conditions: rows[: len(conditions), :COLUMNS], random)
    swings = (made - made[:, :1]) / np.ptp(made, axis=1, keepdims=True)
    first, full = (swings > 0.25).argmax(axis=1), (swings > 0.75).argmax(axis=1)
    assert np.mean(full - first <= 3) > 0.85
    assert len(set(first)) > 35


def test_magnitudes_of_very_unlike_levels_stay_positive():
    random = np.random.default_rng(0)
    levels = random.lognormal(2, 1.5, (20, 1))
    windows = levels * (1 + 0.05 * np.sin(random.uniform(0.2, 0.6, (20, 1)) * np.arange(600)) + 0.002 * NOISE)
    sequences, rows = Sequences.of(windows, np.ones(20), random)
    assert sequences.make(np.arange(200), lambda conditions: rows[: len(conditions), :COLUMNS], random).min() > 0


def test_cleaning_leaves_a_square_wave_its_edges():
    windows = draw_family("square wave", 40, seed=0)[0]
    np.testing.assert_array_equal(cleaned(windows), windows)


@pytest.mark.parametrize(("name", "kind"), [("saturating", Tracks), ("noise-driven", Sequences)])
def test_tracks_are_taken_only_where_a_formula_explains_the_windows(name, kind):
    assert isinstance(represent(draw_family(name, 12, seed=1)[0], np.zeros(12), "auto", Context())[0], kind)


@pytest.mark.parametrize(
    "windows",
    [
        np.sin(np.linspace(0.8, 2.8, 20)[:, None] * np.arange(32)),
        1e6 + 1e-3 * np.sign(np.sin(np.linspace(0.2, 0.3, 20)[:, None] * np.arange(200))),
        np.vstack([NOISE[:10, :64].cumsum(axis=1), np.cos(np.pi * np.arange(64)) + 0.1 * NOISE[10:, :64]]),
    ],
    ids=["short and clean", "tiny squares on an offset", "drifts and the highest frequency"],
)
def test_odd_windows_give_new_ones_of_their_level_and_size(windows):
    random = np.random.default_rng(0)
    sequences, rows = Sequences.of(windows, np.zeros(20), random)
    made = sequences.make(np.arange(40), lambda conditions: rows[: len(conditions), :COLUMNS], random)
    assert np.isfinite(rows).all() and np.isfinite(made).all()
    assert abs(np.median(made) - np.median(windows)) < windows.std()
    assert 0.5 < np.median(made.std(axis=1)) / np.median(windows.std(axis=1)) < 2
