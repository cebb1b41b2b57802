import numpy as np
import pytest
from scipy import signal, stats

from benchmarks.families import SECOND, draw_family
from engine.synthesis.features import measure
from engine.synthesis.quality import indices
from engine.synthesis.quality.report import Judge
from engine.synthesis.real_windows import cleaned
from engine.synthesis.screen import Screen

WINDOWS = draw_family("two modes", 380, seed=0)[0]
TRAINING, HELD_OUT, OTHERS = np.split(WINDOWS, [80, 230])


@pytest.fixture(scope="module")
def missed():
    judge = Judge(TRAINING, HELD_OUT, 200, modes=2, seed=0)

    def names(windows):
        report = judge.report(judge.measure(windows))
        assert report["verdict"].startswith("Fit" if report["fit_to_use"] else "Not fit")
        return {figure["name"] for figure in report["figures"] if figure["outcome"] == "missed"}

    return names


def test_more_real_windows_are_fit_to_use(missed):
    assert missed(OTHERS) == set()


def test_replaying_training_windows_with_new_phases_fails(missed):
    spectrum, random = np.fft.rfft(TRAINING), np.random.default_rng(0)
    for band in (slice(1, 24), slice(24, None)):
        spectrum[:, band] *= np.exp(2j * np.pi * random.random((80, 1)))
    assert {"novelty_ratio", "copies"} <= missed(np.fft.irfft(spectrum))


def test_noisy_windows_fail(missed):
    noisy = OTHERS + 0.05 * np.random.default_rng(0).normal(size=OTHERS.shape)
    assert {"off_mode_ratio", "classifier_accuracy"} <= missed(noisy)


def test_one_window_over_and_over_fails(missed):
    assert {"diversity_ratio", "frequency_distance"} <= missed(np.tile(OTHERS[0], (80, 1)))


def test_one_glitch_does_not_hide_that_the_windows_were_normalized():
    windows = draw_family("two modes", 30, seed=0)[0]
    windows[0, 50] += 30
    windows = stats.zscore(windows, axis=1).astype(np.float32).astype(float)
    screen = Screen.of(measure(cleaned(windows), 200))
    np.testing.assert_allclose(screen.normalized, [0, 1, np.nan], atol=1e-6)


def test_rounding_does_not_give_normalized_windows_away():
    real, other = stats.zscore(HELD_OUT.astype(np.float32), axis=1).astype(float), stats.zscore(OTHERS, axis=1)
    assert indices.two_sample_test(measure(real, 200), measure(other, 200), 0).mean() < 0.6


def ringdowns(damping_percent):
    hz = np.linspace(10, 20, 21)[:, None]
    decay = 2 * np.pi * hz * damping_percent(hz) / 100
    return measure(np.exp(-decay * SECOND) * np.cos(2 * np.pi * hz * SECOND), 200)


def test_the_papers_index_lets_errors_cancel_and_the_area_does_not():
    level = ringdowns(lambda hz: 1)
    assert indices.frequency_damping_indices(level, ringdowns(lambda hz: 1.5)) == pytest.approx((5, 5), abs=0.01)
    tilted = ringdowns(lambda hz: 1 + (hz - 15) / 10)
    assert indices.frequency_damping_indices(level, tilted) == pytest.approx((0, 2.5), abs=0.01)


def test_the_time_warping_index_follows_the_papers_recurrence():
    first, second = signal.detrend(WINDOWS[:2, :40], type="constant")
    total = np.full((41, 41), np.inf)
    total[0, 0] = 0
    for i, j in np.ndindex(40, 40):
        total[i + 1, j + 1] = (first[i] - second[j]) ** 2 + min(total[i, j + 1], total[i + 1, j], total[i, j])
    index = indices.dtw_index(measure(first[None], 200), measure(second[None], 200), np.random.default_rng(0))
    assert index == pytest.approx(np.sqrt(total[-1, -1]))


def test_there_are_twenty_features_and_the_statistics_agree_with_scipy():
    features = measure(TRAINING, 200).features
    assert features.shape == (80, 20)
    np.testing.assert_allclose(features[:, 3], stats.kurtosis(TRAINING, axis=1, fisher=False))
    np.testing.assert_allclose(features[:, 4], stats.skew(TRAINING, axis=1))
    np.testing.assert_allclose(features[:, 5], np.sqrt(np.mean(TRAINING**2, axis=1)))
