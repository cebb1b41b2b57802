"""The results of training a generator, of sampling one, and of the augmentation study."""

from typing import NotRequired

from typing_extensions import TypedDict

from engine.results import Result, Versioned


class GeneratedClass(TypedDict):
    label: str | None
    representation: str


class GeneratorFacts(TypedDict):
    """The windows that a generator makes."""

    samples: int
    rate_hz: float
    unit: str
    modes: int
    # None where it makes unlabelled windows, or both classes.
    label: str | None
    # In the order of the windows, of which each has as many.
    classes: NotRequired[list[GeneratedClass]]


class Figure(TypedDict):
    """`real` is what the training windows score against the held-out ones."""

    name: str
    label: str
    value: float
    real: float
    target: str | None
    outcome: str | None


class Quality(Result):
    fit_to_use: bool
    verdict: str
    held_out_windows: int
    figures: list[Figure]


class GeneratorTraining(Quality, GeneratorFacts):
    training_windows: int
    origin: str
    refitted: bool
    reserved_events: int


class Synthesized(GeneratorTraining):
    windows: int


class Sampled(Versioned, GeneratorFacts):
    windows: int
    limits: list[str]


class Augmentation(TypedDict):
    method: str
    added_percent: int
    accuracy: float


class AugmentedFold(Augmentation):
    fold: int


class AugmentationGain(Augmentation):
    """Over the folds: `gain` is against no augmentation, and `gain_error` is its standard error."""

    spread: float
    gain: float
    gain_error: float


class AugmentationStudy(Result):
    windows: int
    origin: str
    folds: int
    summary: list[AugmentationGain]
    gain: float
    gain_error: float
    clear: bool
