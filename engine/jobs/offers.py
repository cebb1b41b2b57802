"""Which runs a dataset can serve. A job names one of these rules as its `offers`, and a dataset's page asks it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from engine.results import NATURES


@dataclass(frozen=True)
class Holdings:
    """What a dataset holds, as far as can be told without opening its files."""

    recordings: int
    # Windows and events of single channels, not wideband samples, by class: "forced", "natural" and "unlabelled".
    # A label counts as one. Those that a generator made are left out of `real`.
    real: Mapping[str, int]
    synthetic: Mapping[str, int]
    wideband_samples: int
    # The different buses that labels name as a source.
    source_buses: int


@dataclass(frozen=True)
class Offer:
    """One way to run a job on a dataset."""

    settings: Mapping[str, object] = field(default_factory=dict)
    # One of the usual next steps, and so a button and not an item in a menu.
    featured: bool = False


Offers = Callable[[Holdings], list[Offer]]

# Of each class: one event to test on, and two for the folds of a search.
FEWEST_EVENTS = 3


def _has_both_classes(held: Holdings, fewest: int) -> bool:
    return all(held.real[name] and held.real[name] + held.synthetic[name] >= fewest for name in NATURES)


def any_signals(held: Holdings) -> list[Offer]:
    """For a job that reads recordings and windows, labelled or not."""
    return [Offer()] if held.recordings or any(held.real.values()) or any(held.synthetic.values()) else []


def labelled_signals(held: Holdings) -> list[Offer]:
    """For a job that is scored on real events of either class."""
    return [Offer()] if any(held.real[name] for name in NATURES) else []


def both_classes(held: Holdings) -> list[Offer]:
    """For a job that splits forced and natural events between training and test."""
    return [Offer()] if _has_both_classes(held, FEWEST_EVENTS) else []


def detector_training(held: Holdings) -> list[Offer]:
    """Labelled recordings are seldom enough to train on from nothing, so with them the starter is fine-tuned."""
    return [Offer({"fine_tune": True} if held.recordings else {}, featured=True) for _ in both_classes(held)]


def each_real_class(held: Holdings, featured: bool = False) -> list[Offer]:
    """For a generator, which makes every class and learns nothing from synthetic windows."""
    return [Offer(featured=featured)] if any(held.real.values()) else []


def synthesis(held: Holdings) -> list[Offer]:
    """As `each_real_class`, among the usual next steps."""
    return each_real_class(held, featured=True)


def known_sources(held: Holdings, featured: bool = False) -> list[Offer]:
    """For a localizer, which learns from wideband samples or from labels with a source bus, but not from both."""
    usable = not held.source_buses if held.wideband_samples else held.source_buses > 1
    return [Offer({"preset": "wideband"} if held.wideband_samples else {}, featured=featured)] if usable else []


def localizer_training(held: Holdings) -> list[Offer]:
    """The usual next step for wideband samples."""
    return known_sources(held, featured=bool(held.wideband_samples))
