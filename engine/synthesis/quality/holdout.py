"""Trains a generator on some events and judges it on others."""

from dataclasses import dataclass, replace

import numpy as np

from engine.context import Context
from engine.errors import InputError
from engine.learning.splits import TEST_SHARE, split_by_event
from engine.results import Nature
from engine.samples import SampleSet
from engine.signals.spikes import without_glitches
from engine.synthesis.generator import FITTING_ROUNDS, EmitsNoise, Generator, fit_generator
from engine.synthesis.quality.report import MOST_WINDOWS, Judge
from engine.synthesis.real_windows import check_learnable, load_windows, one_class, take
from engine.synthesis.results import GeneratorTraining
from engine.synthesis.settings import Architecture, SynthesizeSettings, TrainGeneratorSettings

CURVES = "curves.npz"
# With fewer windows than this, those held out are worth a second training.
_PLENTY = 400
_FEWEST_HELD_OUT = 5
_NOISE_RATIO = 3


@dataclass(frozen=True)
class Assessed:
    generator: Generator
    report: GeneratorTraining
    # Why the generator must not be kept, if so.
    refusal: EmitsNoise | None

    def save(self, context: Context) -> None:
        design = self.generator.design
        ones = "simulated ones" if self.report["origin"] == "simulated" else "ones"
        limits = [
            f"Makes windows of {design.samples} samples at {design.rate_hz:g} Hz, like the "
            f"{self.report['training_windows']:,} {ones} that it learned from. "
            "It adds no kind of event that they lack.",
            self.report["verdict"],
        ]
        self.generator.save(context.folder, self.report["metrics"], limits)


def train_and_assess(
    windows: SampleSet,
    start: Generator | Architecture,
    settings: SynthesizeSettings | TrainGeneratorSettings,
    context: Context,
) -> Assessed:
    """Also writes the curves of the result page into the context's folder."""
    real, reserved = _reserve_test_events(windows, settings.label, context.seed)
    check_learnable(real.x)
    training, held_out = _split(real, reserved, settings, context.seed)
    refit = len(training) < len(real) < _PLENTY
    training_rounds = FITTING_ROUNDS + settings.rounds
    all_rounds = (1 + refit) * training_rounds + FITTING_ROUNDS
    trained_at, judged_at = training_rounds / all_rounds, (training_rounds + FITTING_ROUNDS) / all_rounds
    judging = context.stage(trained_at, judged_at)
    # Of two trainings, the live curve shows the one that is kept.
    first = replace(context, metrics=Context().metrics) if refit else context
    generator = fit_generator(training, start, settings, first.stage(0, trained_at), "judged")

    design, refusal = generator.design, None
    try:
        synthetic = generator.sample(MOST_WINDOWS, judging.stage(0, 0.3)).x
    except EmitsNoise as error:
        synthetic, refusal = generator.draw(MOST_WINDOWS, context.seed), error
    judging.progress(0.3, "Comparing with held-out windows")
    learned, unseen = (without_glitches(part.x) if settings.clean else part.x for part in (training, held_out))
    judge = Judge(learned, unseen, design.rate_hz, design.modes, context.seed)
    measured = judge.measure(synthetic)
    report = judge.report(measured)

    off_mode = next(figure for figure in report["figures"] if figure["name"] == "off_mode_ratio")
    if off_mode["outcome"] == "missed" and off_mode["value"] > _NOISE_RATIO * max(1, off_mode["real"]):
        refusal = EmitsNoise(
            f"the generator is not fit to use: its windows are {off_mode['value']:.0f} times as noisy as the real ones"
        )
    if refusal:
        report |= {"fit_to_use": False, "verdict": f"No model was kept, because {refusal}."}
    elif refit:
        generator = fit_generator(real, start, settings, context.stage(judged_at, 1), "final")
    wasserstein = np.array([[step["round"], step["wasserstein"]] for step in generator.history]).T
    np.savez(context.folder / CURVES, allow_pickle=False, wasserstein=wasserstein, **judge.curves(measured))
    trained: GeneratorTraining = {
        **report,
        **generator.facts(),
        "training_windows": len(real if refit else training),
        "origin": real.origin,
        "refitted": refit and not refusal,
        "reserved_events": len(set(reserved.event)),
    }
    return Assessed(generator, trained, refusal)


def _reserve_test_events(windows: SampleSet, label: Nature | None, seed: int) -> tuple[SampleSet, SampleSet]:
    """One class, parted into what may be learned from and what a detector trained on the same data would test on.

    Events that a generator has seen cannot test a detector, so learning from them all would leave the class untested.
    """
    own, labelled = one_class(windows, label), windows.y >= 0
    reserved = np.zeros(len(own), bool)
    if len(set(windows.y[labelled])) > 1:
        events = windows.event[labelled]
        reserved = np.isin(own.event, events[split_by_event(windows.y[labelled], events, TEST_SHARE, seed).test])
    return take(own, ~reserved), take(own, reserved)


def _split(
    real: SampleSet, reserved: SampleSet, settings: SynthesizeSettings | TrainGeneratorSettings, seed: int
) -> tuple[SampleSet, SampleSet]:
    if settings.held_out:
        training, held_out = real, one_class(load_windows(settings.held_out, settings), settings.label)
        if (held_out.rate_hz, held_out.x.shape[1]) != (real.rate_hz, real.x.shape[1]):
            raise InputError("the held-out windows differ in rate or length from the training windows")
        held_out = take(held_out, ~np.isin(held_out.event, real.event))
    elif len(reserved) >= _FEWEST_HELD_OUT:
        training, held_out = real, reserved
    elif len(set(real.event)) < 2:
        raise InputError("all the windows come from one event; a second is needed to judge the result on")
    else:
        split = split_by_event(real.y, real.event, min(0.25, MOST_WINDOWS / len(real)), seed)
        training, held_out = take(real, split.train), take(real, split.test)
    if len(held_out) < _FEWEST_HELD_OUT or len(training) < 2 * _FEWEST_HELD_OUT:
        raise InputError(
            f"too few windows: split by event, {len(training)} are left to learn from and {len(held_out)} to judge on"
        )
    return training, held_out
