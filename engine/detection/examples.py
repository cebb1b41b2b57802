"""Labelled windows from datasets, refused before any training where they cannot serve."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from engine.datasets import Dataset
from engine.detection.conditioning import repair
from engine.detection.settings import MAX_WINDOW_SAMPLES, MIN_WINDOW_SAMPLES
from engine.errors import InputError
from engine.learning.splits import split_by_event
from engine.samples import FORCED, NATURAL, UNLABELLED, USUAL_WINDOW_SAMPLES

# In the order of their labels.
CLASSES = ("natural", "forced")
USUAL_RATE_HZ = 30.0
MAX_WINDOWS = 200_000
# One to test on, and two for the folds of the search.
MIN_EVENTS = 3
# The most that a class's synthetic windows weigh together, against its real ones.
SYNTHETIC_WEIGHT = 0.5


@dataclass(frozen=True)
class Examples:
    """Windows, or their features, with each row's class and event."""

    x: np.ndarray
    y: np.ndarray
    event: np.ndarray
    synthetic: frozenset[str] = frozenset()
    # Events that a generator, or the model being fine-tuned, learned from.
    already_learned: frozenset[str] = frozenset()

    @property
    def untestable(self) -> frozenset[str]:
        return self.synthetic | self.already_learned

    @property
    def is_synthetic(self) -> np.ndarray:
        return np.isin(self.event, list(self.synthetic))

    def real(self) -> Self:
        """The real windows, to choose and to calibrate on; or all, where a class has too few real events for folds."""
        real = self[~self.is_synthetic]
        return real if min(real.events_by_class()) >= MIN_EVENTS - 1 else self

    def weights(self) -> np.ndarray:
        """With a mean of one. The classes count alike, and a class's synthetic windows never outweigh its real ones.

        They otherwise teach that whatever looks real belongs to the class that has none.
        """
        weights, synthetic = np.ones(len(self)), self.is_synthetic
        for own in (self.y == NATURAL, self.y == FORCED):
            made, real = np.sum(own & synthetic), np.sum(own & ~synthetic)
            if made > SYNTHETIC_WEIGHT * real > 0:
                weights[own & synthetic] = SYNTHETIC_WEIGHT * real / made
            weights[own] *= len(self) / (2 * weights[own].sum())
        return weights

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: np.ndarray) -> Self:
        return replace(self, x=self.x[rows], y=self.y[rows], event=self.event[rows])

    def at_most(self, count: int, seed: int) -> Self:
        return self if len(self) <= count else self[spread_over_events(self.event, count, seed)]

    def joined(self, other: Self) -> Self:
        x, y, event = (np.concatenate([getattr(part, name) for part in (self, other)]) for name in ("x", "y", "event"))
        return replace(self, x=x, y=y, event=event)

    def without(self, events: Iterable[str]) -> Self:
        return self[~np.isin(self.event, list(events))]

    def events_by_class(self, testable_only: bool = False) -> list[int]:
        left_out = self.untestable if testable_only else frozenset()
        return [len(set(self.event[self.y == label].tolist()) - left_out) for label in (NATURAL, FORCED)]

    def split(self, test_share: float, seed: int) -> tuple[Self, Self]:
        for name, events in zip(CLASSES, self.events_by_class(testable_only=True), strict=True):
            if not events:
                raise InputError(
                    f"no {name} event is left to test on: each is synthetic, or was learned by a generator or by the "
                    f"model being fine-tuned; add a {name} event that is neither"
                )
        split = split_by_event(self.y, self.event, test_share, seed, self.is_synthetic, self.already_learned)
        return self[split.train], self[split.test]

    def identity(self) -> str:
        """The same for the same events and classes."""
        events = sorted(set(zip(self.event.tolist(), self.y.tolist(), strict=True)))
        return hashlib.sha256(repr(events).encode()).hexdigest()[:16]


def spread_over_events(event: np.ndarray, count: int, seed: int) -> np.ndarray:
    """The numbers of at most `count` rows, drawn from each event in turn so that none is left out."""
    shuffled = np.random.default_rng(seed).permutation(len(event))
    by_event = np.argsort(event[shuffled], kind="stable")
    names = event[shuffled][by_event]
    turn = np.empty(len(event), int)
    turn[by_event] = np.arange(len(event)) - np.searchsorted(names, names)
    return np.sort(shuffled[np.argsort(turn, kind="stable")[:count]])


def window_shape(dataset: Dataset, window_s: float | None) -> tuple[int, float]:
    """The samples and the rate of a new model's window: those of the data's own windows, where it has any.

    Synthetic windows can only shorten it, so that detectors trained with and without them read the same windows.
    """
    sets = [found for found in dataset.sample_sets if found.layout != "buses"]
    windowed = [found for found in sets if found.layout == "windows" and found.origin != "synthetic"]
    rates = [found.rate_hz for found in windowed or sets]
    if not windowed:
        rates += [found.recording.rate_hz for found in dataset.recordings]
    if not rates:
        raise InputError("the data has no windows, events or recordings")
    rate_hz = min(rates)
    if window_s is None and not windowed:
        window_s = min([dataset.usual_window_s, *(found.x.shape[-1] / found.rate_hz for found in sets)])
        rate_hz = min(rate_hz, USUAL_WINDOW_SAMPLES / window_s)
    elif window_s is None:
        lengths_s = sorted({found.x.shape[1] / found.rate_hz for found in windowed})
        window_s = lengths_s[0]
        if lengths_s[-1] - window_s > 1 / rate_hz:
            raise InputError(
                f"the data has windows of {window_s:g} s and of {lengths_s[-1]:g} s, and a model has one length; "
                f"set the window length to at most {window_s:g} s to have the longer ones cut"
            )
    samples = round(window_s * rate_hz)
    if not MIN_WINDOW_SAMPLES <= samples <= MAX_WINDOW_SAMPLES:
        raise InputError(
            f"a window of {window_s:.4g} s at {rate_hz:g} Hz has {samples:,} samples, and needs from "
            f"{MIN_WINDOW_SAMPLES} to {MAX_WINDOW_SAMPLES:,}; give other windows, or set the length"
        )
    return samples, rate_hz


def labelled_windows(dataset: Dataset, samples: int, rate_hz: float) -> tuple[Examples, list[str]]:
    """The usable windows that are labelled forced or natural, and notes on what was left out."""
    window_s = samples / rate_hz
    for found in dataset.sample_sets:
        if found.layout != "buses" and np.ceil(found.x.shape[-1] * rate_hz / found.rate_hz) < samples:
            raise InputError(
                f"windows of {found.x.shape[-1]:,} samples at {found.rate_hz:g} Hz are too short: "
                f"this model needs {window_s:g} s, which is {round(window_s * found.rate_hz):,} samples"
            )
    windows = dataset.windows(samples, rate_hz)
    if len(windows) > MAX_WINDOWS:
        raise InputError(f"the data makes {len(windows):,} windows, and the limit is {MAX_WINDOWS:,}")
    x, unusable = repair(windows.x)
    labelled = windows.y != UNLABELLED
    short = sum(bool(found.labels) and found.recording.duration_s < window_s for found in dataset.recordings)
    left_out = {
        "unlabelled windows": int(np.sum(~labelled)),
        "windows that are constant or mostly missing": len(unusable),
        f"recordings shorter than the window of {window_s:g} s": short,
    }
    labelled[list(unusable)] = False
    if not labelled.any():
        raise InputError("no usable window is labelled; labels (y) must be 1 for forced and 0 for natural")
    synthetic = frozenset(windows.event[windows.columns["origin"] == "synthetic"].tolist())
    sources = frozenset(windows.about["source_events"])
    examples = Examples(x, windows.y.astype(np.int64), windows.event, synthetic, sources)[labelled]
    return examples, [f"Left out {what}: {count:,}." for what, count in left_out.items() if count]


def require_both_classes(examples: Examples, least_events: int = MIN_EVENTS) -> None:
    natural, forced = examples.events_by_class()
    if not natural or not forced:
        raise InputError(
            f"the data has one class only ({CLASSES[bool(forced)]}); "
            f"training needs both forced and natural, with at least {least_events} events of each"
        )
    if min(natural, forced) < least_events:
        raise InputError(
            f"too few events to split by event: {forced} forced and {natural} natural, "
            f"and at least {least_events} of each are needed"
        )
