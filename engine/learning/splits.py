"""Splits by event. Windows of one event are near copies, so an event is never on both sides."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from engine.errors import InputError

TEST_SHARE = 0.25
# In a synthetic event's name, this comes before the real event that it is modelled on.
MODELLED_ON = "-like-"


@dataclass(frozen=True)
class Split:
    # Row numbers.
    train: np.ndarray
    test: np.ndarray


def split_by_event(
    y: np.ndarray,
    event: np.ndarray,
    test_share: float,
    seed: int,
    synthetic: np.ndarray | None = None,
    seen_by_generator: Collection[str] = (),
) -> Split:
    """Hold out about `test_share` of each class's events: at least one, and never all.

    Synthetic rows, and the events that their generator learned from, are never held out. Where a generator kept away
    from the events held out of the real data alone, the same ones are held out with its data added.
    """
    names, event_of_row, label = _events(y, event)
    seen, real = np.isin(names, list(seen_by_generator)), np.ones(len(names), bool)
    if synthetic is not None:
        real[event_of_row[synthetic]] = False
    random = np.random.default_rng(seed)
    held_out = np.zeros(len(names), bool)
    for value in np.unique(label):
        shuffled = random.permutation(np.flatnonzero((label == value) & real))
        count = min(max(1, round(test_share * len(shuffled))), np.sum(label == value) - 1)
        held_out[shuffled[~seen[shuffled]][:count]] = True
    if not held_out.any():
        raise InputError(
            "too few events to split: a class needs at least two, one of them neither synthetic nor seen by a generator"
        )
    return Split(np.flatnonzero(~held_out[event_of_row]), np.flatnonzero(held_out[event_of_row]))


def folds_by_event(y: np.ndarray, event: np.ndarray, folds: int, seed: int) -> np.ndarray:
    """Each row's fold. A class's events are dealt round the folds, of which there are no more than events."""
    _, event_of_row, label = _events(y, event)
    shuffled = np.random.default_rng(seed).permutation(len(label))
    fold = np.empty(len(label), int)
    fold[shuffled[np.argsort(label[shuffled], kind="stable")]] = np.arange(len(label)) % folds
    return fold[event_of_row]


def modelled_on(synthetic_event: np.ndarray, real_event: np.ndarray) -> np.ndarray:
    """Which synthetic rows are modelled on one of these real events. A test on that event must not train on them."""
    return np.isin([name.partition(MODELLED_ON)[2] for name in synthetic_event.tolist()], real_event)


def _events(y: np.ndarray, event: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The events' names, each row's event, and each event's commonest class."""
    names, event_of_row = np.unique(event, return_inverse=True)
    classes, class_of_row = np.unique(y, return_inverse=True)
    counts = np.zeros((len(names), len(classes)), int)
    np.add.at(counts, (event_of_row, class_of_row), 1)
    return names, event_of_row, counts.argmax(axis=1)
