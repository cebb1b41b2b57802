"""Seeded floors under the generator's quality."""

from dataclasses import replace

import numpy as np

from benchmarks.accuracy_synthesis import StandIn, family, stand_ins, trial
from engine.context import Context
from engine.samples import SampleSet
from engine.synthesis.features import measure
from engine.synthesis.fitting import Transfer, fit_generator
from engine.synthesis.generator import Generator
from engine.synthesis.quality.indices import two_sample_test
from engine.synthesis.real_windows import take
from engine.synthesis.settings import Architecture, TrainGeneratorSettings, Training


def test_eighty_windows_give_more_that_a_classifier_can_hardly_tell_from_real():
    windows = family("saturating", 480)
    measured = trial(take(windows, np.arange(80)), windows.x[80:], 0, ablate=False)
    assert measured["classifier_accuracy"] < 0.63
    assert measured["frequency_distance"] < 0.2 and measured["damping_distance"] < 0.3
    assert 0.8 < measured["novelty_ratio"] < 1.25


def test_the_gan_learns_a_waveform_that_noise_in_its_place_does_not():
    random, angle = np.random.default_rng(0), np.pi * np.arange(32) / 4
    windows = np.sin(angle + random.uniform(0, 2 * np.pi, (200, 1))) + random.normal(0, 0.02, (200, 32))
    real = SampleSet(windows, np.zeros(200, int), np.arange(200).astype(str), 32, "simulated")
    architecture = Architecture(representation="raw", hidden=4, width=32)
    trained = fit_generator(real, architecture, TrainGeneratorSettings(rounds=150, generator_rate=3e-3), Context(), "")

    def share_in_the_tone(generator):
        power = abs(np.fft.rfft(generator.draw(200, 0)[0])) ** 2
        return power[:, 4].sum() / power.sum()

    assert share_in_the_tone(trained) > 0.9
    assert share_in_the_tone(replace(trained, network=StandIn(lambda _: random.normal(size=(200, 32))))) < 0.1


def test_the_gan_makes_unlike_events_better_than_gaussian_noise_in_its_place():
    windows, context = family("unlike events", 340), Context()
    real, held_out = take(windows, np.arange(40)), measure(windows.x[40:], windows.rate_hz)
    adapted = fit_generator(real, Transfer(Generator.load(None), "sequences"), Training(rounds=10), context, "")
    gaussian = replace(adapted, network=stand_ins(adapted, real, context)["Gaussian noise"])
    ours, theirs = (
        two_sample_test(held_out, measure(each.draw(300, 0)[0], real.rate_hz), 0).mean() for each in (adapted, gaussian)
    )
    assert ours < min(0.8, theirs - 0.05)
