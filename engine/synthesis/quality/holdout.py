"""Trains a generator on some events and judges it on others, class by class."""

from dataclasses import dataclass, replace

import numpy as np

from engine.context import Context
from engine.errors import InputError
from engine.learning.splits import TEST_SHARE, split_by_event
from engine.samples import SampleSet
from engine.synthesis.features import Measured
from engine.synthesis.fitting import FITTING_ROUNDS, Transfer, fit_generator
from engine.synthesis.generator import ClassGenerator, EmitsNoise, Generator
from engine.synthesis.quality.curves import CURVES, curves
from engine.synthesis.quality.report import MOST_WINDOWS, Judge, together
from engine.synthesis.real_windows import LABELS, check_learnable, class_name, cleaned, load_windows, of_class, take
from engine.synthesis.results import GeneratorTraining, Quality
from engine.synthesis.settings import Architecture, SynthesizeSettings, TrainGeneratorSettings

# With fewer windows than this, those held out are worth a second training.
_PLENTY = 400
_FEWEST_HELD_OUT = 5
_NOISE_RATIO = 3

Settings = SynthesizeSettings | TrainGeneratorSettings


@dataclass(frozen=True)
class Assessed:
    generator: Generator
    report: GeneratorTraining
    # Why the generator must not be kept, if so.
    refusal: EmitsNoise | None

    def save(self, context: Context) -> None:
        report = self.report
        ones = "simulated ones" if report["origin"] == "simulated" else "ones"
        limits = [
            f"Makes windows of {report['samples']} samples at {report['rate_hz']:g} Hz, like the "
            f"{report['training_windows']:,} {ones} that it learned from. It adds no kind of event that they lack.",
            report["verdict"],
        ]
        self.generator.save(context.folder, report["metrics"], limits)


@dataclass(frozen=True)
class Lesson:
    """The windows of one class."""

    # All that may be learned from, and those of them that the judged generator learns from.
    real: SampleSet
    training: SampleSet
    held_out: SampleSet
    reserved_events: int = 0


@dataclass(frozen=True)
class _Judged:
    generator: ClassGenerator
    judge: Judge
    synthetic: Measured
    report: Quality
    refusal: EmitsNoise | None


def lessons(windows: SampleSet, settings: Settings, seed: int) -> list[Lesson]:
    """One for the class that is named, or else for each. Unlabelled windows count only where none is labelled."""
    present = [name for name, label in LABELS.items() if label in windows.y]
    names = [settings.label] if settings.label or not present else [*present]
    judging = load_windows(settings.held_out, settings) if settings.held_out else None
    if judging and (judging.rate_hz, judging.x.shape[1]) != (windows.rate_hz, windows.x.shape[1]):
        raise InputError("the held-out windows differ in rate or length from the training windows")
    spared, found = _detectors_test_events(windows, seed), []
    for name in names:
        own = of_class(windows, name)
        real, reserved = (take(own, np.isin(own.event, spared, invert=learned)) for learned in (True, False))
        try:
            check_learnable(real.x)
            parts = _split(real, reserved, of_class(judging, name) if judging else None, seed)
        except InputError as error:
            advice = f"of the {name} class, {error}; set the label to make one class only"
            raise InputError(advice if len(names) > 1 else str(error)) from None
        found.append(Lesson(real, *parts, len(set(reserved.event))))
    return found


def all_at_once(windows: SampleSet, seed: int) -> list[Lesson]:
    """For pretraining, in which one network learns every class."""
    return [Lesson(windows, *_split(windows, take(windows, np.arange(0)), None, seed))]


def train_and_assess(
    classes: list[Lesson], start: Transfer | Architecture, settings: Settings, context: Context
) -> Assessed:
    """Also writes the curves of the result page into the context's folder."""
    refits = [len(each.training) < len(each.real) < _PLENTY for each in classes]
    training_rounds = FITTING_ROUNDS + (settings.rounds or 0)
    trained_at = training_rounds / (training_rounds + FITTING_ROUNDS)
    rounds = [training_rounds + FITTING_ROUNDS] * len(classes) + [training_rounds * refit for refit in refits]
    ends = np.cumsum([0, *rounds]) / sum(rounds)
    stages = [context.stage(*pair) for pair in zip(ends, ends[1:], strict=False)]
    # The live curve shows one training: the first class's that is kept.
    shown = len(classes) * refits[0]
    stages = [stage if at == shown else replace(stage, metrics=Context().metrics) for at, stage in enumerate(stages)]

    judged = [_judged(each, start, settings, stage, trained_at) for each, stage in zip(classes, stages, strict=False)]
    generators = [each.generator for each in judged]
    report = together({class_name(each.generator.design.label): each.report for each in judged})
    if refusal := next((each.refusal for each in judged if each.refusal), None):
        report |= {"fit_to_use": False, "verdict": f"No model was kept, because {refusal}."}
        refits = [False] * len(classes)
    for place in np.flatnonzero(refits):
        design = generators[place].design
        same = (
            replace(start, representation=design.architecture.representation) if isinstance(start, Transfer) else start
        )
        stage = stages[len(classes) + place]
        generators[place] = fit_generator(classes[place].real, same, settings, stage, f"final-{design.label}")

    wasserstein = np.array([[step["round"], step["wasserstein"]] for step in generators[0].history]).T
    drawn = curves([(each.judge, each.synthetic) for each in judged])
    np.savez(context.folder / CURVES, allow_pickle=False, wasserstein=wasserstein, **drawn)
    generator = Generator(tuple(generators))
    trained: GeneratorTraining = {
        **report,
        **generator.facts(),
        "training_windows": sum(
            len(each.real if refit else each.training) for each, refit in zip(classes, refits, strict=True)
        ),
        "origin": classes[0].real.origin,
        "refitted": any(refits),
        "reserved_events": sum(each.reserved_events for each in classes),
    }
    return Assessed(generator, trained, refusal)


def _judged(
    lesson: Lesson, start: Transfer | Architecture, settings: Settings, context: Context, trained_at: float
) -> _Judged:
    name, judging = f"judged-{lesson.real.y[0]}", context.stage(trained_at, 1)
    generator = fit_generator(lesson.training, start, settings, context.stage(0, trained_at), name)
    design, refusal = generator.design, None
    try:
        synthetic = generator.sample(MOST_WINDOWS, judging.stage(0, 0.3))[0]
    except EmitsNoise as error:
        synthetic, refusal = generator.draw(MOST_WINDOWS, context.seed)[0], error
    judging.progress(0.3, "Comparing with held-out windows")
    learned, unseen = (cleaned(part.x) if settings.clean else part.x for part in (lesson.training, lesson.held_out))
    judge = Judge(learned, unseen, design.rate_hz, design.modes, context.seed)
    measured = judge.measure(synthetic)
    report = judge.report(measured)

    off_mode = next(figure for figure in report["figures"] if figure["name"] == "off_mode_ratio")
    if off_mode["outcome"] == "missed" and off_mode["value"] > _NOISE_RATIO * max(1, off_mode["real"]):
        refusal = EmitsNoise(
            f"the generator is not fit to use: its windows are {off_mode['value']:.0f} times as noisy as the real ones"
        )
    return _Judged(generator, judge, measured, report, refusal)


def _detectors_test_events(windows: SampleSet, seed: int) -> np.ndarray:
    """The events that a detector trained on the same data would test on.

    Events that a generator has seen cannot test a detector, so learning from them all would leave a class untested.
    """
    labelled = take(windows, windows.y >= 0)
    if len(set(labelled.y)) < 2:
        return labelled.event[:0]
    return labelled.event[split_by_event(labelled.y, labelled.event, TEST_SHARE, seed).test]


def _split(real: SampleSet, reserved: SampleSet, given: SampleSet | None, seed: int) -> tuple[SampleSet, SampleSet]:
    """The windows to learn from, and those to judge on."""
    if given is not None:
        training, held_out = real, take(given, ~np.isin(given.event, real.event))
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
