import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from benchmarks.families import SECOND, draw_family
from engine.context import Context
from engine.signals.spikes import without_glitches
from engine.synthesis.features import measure, spectra
from engine.synthesis.marginals import fit_marginal, from_scores
from engine.synthesis.representations import represent
from engine.synthesis.screen import Screen
from engine.synthesis.standardization import Standardization
from engine.synthesis.tracks.waveform import Kind, Term, Waveform


def remade(windows, count=400):
    """New windows from the representation alone, and its waveform model."""
    random = np.random.default_rng(0)
    tracks, rows = represent(windows, np.zeros(len(windows)), "tracks", Context())
    return tracks.make(np.arange(count), lambda _: random.normal(size=(count, rows.shape[1])), random), tracks.waveform


def steady(count, random, phase=None):
    phase = random.uniform(0, 7, (count, 1)) if phase is None else phase
    wave = np.cos(2 * np.pi * random.uniform(15, 20, (count, 1)) * SECOND + phase)
    return wave + 0.05 * random.normal(size=wave.shape)


def test_every_slope_is_the_waveforms_derivative():
    values = {
        Term(Kind.BASELINE, 0, 1): 0.3,
        Term(Kind.PATTERN): 0.2,
        Term(Kind.AMPLITUDE, 0, 0): -1.0,
        Term(Kind.AMPLITUDE, 0, 1): 2.0,
        Term(Kind.AMPLITUDE, 0, 2): 0.2,
        Term(Kind.PHASE, 0, 0): 0.4,
        Term(Kind.PHASE, 0, 1): 30.0,
        Term(Kind.PHASE, 0, 3): 0.3,
        Term(Kind.CEILING, 0, 2): 0.1,
        Term(Kind.PULL): 0.5,
        Term(Kind.DISTORTION, 0, 2): -1.5,
        Term(Kind.HARMONIC_PHASE, 0, 2): 1.0,
        Term(Kind.CLIP, 0, 1): 0.3,
        Term(Kind.ONSET, 0, 0): 0.105,
        Term(Kind.ONSET, 0, 1): -1.5,
    }
    waveform, at = Waveform(tuple(values), np.hanning(100)[None].astype(np.float32)), np.array([[*values.values()]])
    nudges = 2e-3 * np.eye(len(values))
    differences = (waveform.render(at + nudges).windows - waveform.render(at - nudges).windows) / 4e-3
    np.testing.assert_allclose(waveform.render(at).jacobian[0], differences, atol=3e-3)


@pytest.mark.parametrize(
    ("name", "modes", "kinds"),
    [("two modes", 2, set()), ("saturating", 1, {Kind.CLIP}), ("limit cycle", 1, {Kind.CEILING, Kind.HARMONIC})],
)
def test_the_search_finds_how_a_family_was_made(name, modes, kinds):
    waveform = remade(draw_family(name, 30, seed=1)[0], count=1)[1]
    assert waveform.modes == modes
    plain = {Kind.BASELINE, Kind.AMPLITUDE, Kind.PHASE, Kind.HARMONIC_PHASE}
    assert {term.kind for term in waveform.terms} - plain == kinds


def test_equally_strong_modes_keep_their_numbers_across_batches(monkeypatch):
    monkeypatch.setattr("engine.synthesis.tracks.search._SEARCH_SAMPLES", 1)
    monkeypatch.setattr("engine.synthesis.tracks.search._BATCH_SAMPLES", 1000)
    random = np.random.default_rng(0)
    windows = steady(40, random) + np.cos(2 * np.pi * random.uniform(41, 49, (40, 1)) * SECOND)
    modes_hz = measure(remade(windows, count=50)[0], 200, modes=2).modes_hz
    assert np.all(abs(modes_hz - [17.5, 45]) < 6)


def test_slow_noise_is_kept_as_noise_of_the_same_colour():
    real = draw_family("PMU ringdown", 32, seed=1)[0]
    made, waveform = remade(real, count=100)
    assert waveform.modes == 1
    for band in (slice(40, 80), slice(200, None)):
        assert np.median(spectra(made)[:, band]) == pytest.approx(np.median(spectra(real)[:, band]), rel=0.25)


def test_damping_that_is_only_measuring_noise_is_not_widened():
    real = steady(100, np.random.default_rng(1))
    made = remade(real)[0]
    assert measure(made, 200).damping_percent.std() == pytest.approx(measure(real, 200).damping_percent.std(), rel=0.2)


def test_a_start_phase_is_kept_locked_or_random_as_it_was():
    random = np.random.default_rng(1)
    assert remade(steady(30, random, phase=0.0))[0][:, 0].min() > 0.7
    assert abs(remade(steady(30, random))[0][:, 0].mean()) < 0.15


def test_a_tiny_swing_on_a_large_offset_keeps_its_unit_and_its_precision():
    made = remade(1e6 + 1e-3 * steady(30, np.random.default_rng(1)))[0]
    np.testing.assert_allclose(made.mean(axis=1), 1e6, atol=1e-4, rtol=0)
    assert np.median(measure(made, 200).off_mode) == pytest.approx(0.07, rel=0.15)


@pytest.mark.parametrize(
    "source",
    [
        stats.uniform(),
        stats.norm(),
        stats.loguniform(1, 20),
        stats.Mixture([stats.Uniform(a=0, b=1), stats.Uniform(a=5, b=6)]),
    ],
    ids=["box", "bell", "skewed", "two clusters"],
)
def test_a_marginal_follows_its_source(source):
    shares = (np.arange(80) + np.random.default_rng(0).random(80)) / 80
    values = source.ppf(shares) if hasattr(source, "ppf") else source.icdf(shares)
    table = fit_marginal((values - values.mean()) / values.std())[0] * values.std() + values.mean()
    drawn = from_scores(table, stats.norm.ppf(np.linspace(0.001, 0.999, 2000)))
    assert stats.ks_1samp(drawn, source.cdf).statistic < 0.04


def test_standardization_removes_a_curved_dependence_and_restores_it():
    random = np.random.default_rng(0)
    first = random.uniform(-1, 1, 80)
    table = np.column_stack([first, first**2 + 0.02 * random.normal(size=80), random.normal(size=80), np.ones(80)])
    standardization, nothing = Standardization.of(table, [np.arange(4)]), np.empty((80, 0))
    np.testing.assert_allclose(standardization.inverse(standardization.forward(table), nothing), table, atol=0.02)
    new = standardization.inverse(random.normal(size=(80, 4)), nothing)
    assert np.std(new[:, 1] - new[:, 0] ** 2) < 0.03
    assert not standardization.weights[2, 1:].any()


@given(hz=st.floats(3, 45), damping_percent=st.floats(-6, 12), phase=st.floats(0, 6.3))
def test_cleaning_never_touches_a_growing_or_dying_oscillation(hz, damping_percent, phase):
    window = np.exp(-2 * np.pi * hz * damping_percent / 100 * SECOND) * np.cos(2 * np.pi * hz * SECOND + phase)
    np.testing.assert_array_equal(without_glitches(window[None])[0], window)


def test_cleaning_removes_a_spike_and_nothing_else():
    windows = steady(5, np.random.default_rng(0))
    spiked = windows.copy()
    spiked[2, 77] = 40
    cleaned = without_glitches(spiked)
    assert abs(cleaned[2, 77]) < 1
    assert np.count_nonzero(cleaned != windows) == 1


def test_the_screen_stops_noise_and_keeps_a_normalization():
    random = np.random.default_rng(0)
    screen = Screen.of(measure(stats.zscore(steady(40, random), axis=1), 200))
    new = screen.normalize(3 + 2 * steady(40, random))
    np.testing.assert_allclose(new, stats.zscore(new, axis=1), atol=1e-9)
    assert screen.passes(measure(new, 200)).mean() > 0.9
    assert not screen.passes(measure(screen.normalize(random.normal(size=(40, 200))), 200)).any()
