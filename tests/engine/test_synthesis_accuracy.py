"""Seeded floors under the generator's quality."""

from dataclasses import replace

import numpy as np

from benchmarks.accuracy_synthesis import family, stand_ins, trial
from engine.context import Context
from engine.synthesis.features import measure
from engine.synthesis.fitting import Transfer, fit_generator
from engine.synthesis.generator import Generator
from engine.synthesis.quality.indices import two_sample_test
from engine.synthesis.real_windows import take
from engine.synthesis.settings import Training


def test_eighty_windows_give_more_that_a_classifier_can_hardly_tell_from_real():
    windows = family("saturating", 480)
    measured = trial(take(windows, np.arange(80)), windows.x[80:], 0, ablate=False)
    assert measured["classifier_accuracy"] < 0.63
    assert measured["frequency_distance"] < 0.2 and measured["damping_distance"] < 0.3
    assert 0.8 < measured["novelty_ratio"] < 1.25


def test_the_gan_makes_unlike_events_better_than_gaussian_noise_in_its_place():
    windows, context = family("unlike events", 340), Context()
    real, held_out = take(windows, np.arange(40)), measure(windows.x[40:], windows.rate_hz)
    adapted = fit_generator(real, Transfer(Generator.load(None), "sequences"), Training(rounds=10), context, "")
    gaussian = replace(adapted, network=stand_ins(adapted, real, context)["Gaussian noise"])
    ours, theirs = (
        two_sample_test(held_out, measure(each.draw(300, 0)[0], real.rate_hz), 0).mean() for each in (adapted, gaussian)
    )
    assert ours < min(0.8, theirs - 0.05)
