"""New windows, each modelled on a real one: another outline, and sequences that the network makes to its traits."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from engine.learning.arrays import with_prefix, without_prefix
from engine.synthesis.sequences.cycles import has_edges
from engine.synthesis.sequences.demodulation import take_apart
from engine.synthesis.sequences.description import CHANNELS, FIRST_MODE, Description
from engine.synthesis.sequences.splines import KNOTS
from engine.synthesis.sequences.switching import moved
from engine.synthesis.sequences.traits import LEADING_TRAITS, TRAITS, as_lively_as, traits, warped
from engine.synthesis.standardization import Standardization

COLUMNS = CHANNELS * KNOTS
# The traits, the mode's cycles, and the class.
CONDITIONS = TRAITS + 2
_MOST_MODELS, _FEWEST_ROWS = 300, 2000
# The share of an outline's standardized spread that is drawn afresh.
_FRESH = 0.9
# The networks see each channel less its centre, times a gain that says how much it matters.
_CENTRES, _GAINS = np.array([[0.8], [0], [0], [0]]), np.array([[2.5], [2.0], [0.25], [0.6]])
# The quantiles of a window's values at which its correction is tabled.
_SHARES = np.r_[0, 0.005, 0.015, np.linspace(0.03, 0.97, 33), 0.985, 0.995, 1]


@dataclass(frozen=True)
class Sequences:
    # The real windows that new ones are modelled on, and their classes.
    models: Description
    labels: np.ndarray
    # Of the outlines, given the leading traits.
    outlines: Standardization
    # Models by 2 by shares: the values of a rendered window, and what they lack of the real one's.
    corrections: np.ndarray
    samples: np.ndarray

    @classmethod
    def of(cls, windows: np.ndarray, labels: np.ndarray, random: np.random.Generator) -> tuple[Self, np.ndarray]:
        """The representation, and rows of one mode each: its warped sequences knot by knot, then their conditions."""
        described, kept = Description.of(take_apart(windows), random), modelled_rows(len(windows))
        table = _outline_table(described)
        (offset, noise, upper, baseline), of_modes = np.split(
            np.arange(len(LEADING_TRAITS), table.shape[1]), [FIRST_MODE]
        )
        orders = [
            np.r_[leading, upper, noise, baseline] for leading in (np.r_[of_modes, offset], np.r_[offset, of_modes])
        ]
        corrections = _corrections(described[kept], windows[kept], random)
        own = cls(
            described[kept], labels[kept], Standardization.of(table, orders), corrections, np.array(windows.shape[1])
        )

        again = np.tile(np.arange(len(windows)), -(-_FEWEST_ROWS // len(windows)))
        sequences = warped(described.sequences[again].reshape(-1, CHANNELS, KNOTS), random)
        rows = ((sequences - _CENTRES) * _GAINS).mT.reshape(-1, COLUMNS)
        return own, np.hstack([rows, _conditions(sequences, described.outline[again], labels[again])])

    @property
    def modes(self) -> int:
        return self.models.sequences.shape[1]

    def make(
        self, picks: np.ndarray, network: Callable[[np.ndarray], np.ndarray], random: np.random.Generator
    ) -> np.ndarray:
        """A new window for each pick, which numbers its model. `network` makes a row for each row of conditions."""
        chosen = picks % len(self.labels)
        models, table = self.models[chosen], _outline_table(self.models)[chosen]
        scores = self.outlines.forward(table)
        scores = np.sqrt(1 - _FRESH**2) * scores + _FRESH * random.normal(size=scores.shape)
        outline = self.outlines.inverse(scores, table[:, : len(LEADING_TRAITS)])

        guides = warped(models.sequences.reshape(-1, CHANNELS, KNOTS), random)
        rows = network(_conditions(guides, outline, self.labels[chosen]))[:, :COLUMNS]
        made = as_lively_as(guides, rows.reshape(-1, KNOTS, CHANNELS).mT / _GAINS + _CENTRES)

        # What is switched on starts at a phase of its own, such as zero, and another would make it jump.
        spread = 0.5 * self.models.phase_spread() * (models.span[:, :1] == 0)
        phases = models.phases + spread * random.normal(size=models.phases.shape)
        cycles = np.exp([models.outline[:, FIRST_MODE], outline[:, FIRST_MODE]])
        span = moved(models.span, cycles[0], cycles[1], int(self.samples), random)
        new = replace(
            models.moved_to(outline), sequences=made.reshape(models.sequences.shape), phases=phases, span=span
        )
        windows = new.render(int(self.samples), random)
        # Between its edges a square wave is flatter than any rendering of it.
        for row in np.flatnonzero(has_edges(models.cycles[:, 0])):
            low, span = _span(windows[row])
            windows[row] += span * np.interp((windows[row] - low) / span, *self.corrections[chosen[row]])
        return windows

    def to_arrays(self) -> dict[str, np.ndarray]:
        arrays = {"labels": self.labels, "corrections": self.corrections, "samples": self.samples}
        return arrays | with_prefix("models.", vars(self.models)) | with_prefix("outlines.", vars(self.outlines))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        return cls(
            Description(**without_prefix("models.", arrays)),
            arrays["labels"],
            Standardization(**without_prefix("outlines.", arrays)),
            arrays["corrections"],
            arrays["samples"],
        )


def modelled_rows(count: int) -> np.ndarray:
    """Which of this many real windows become models."""
    return np.linspace(0, count - 1, min(count, _MOST_MODELS)).round().astype(int)


def _conditions(sequences: np.ndarray, outline: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The class is 1 for forced, -1 for natural and 0 for unlabelled."""
    log_cycles = outline[:, FIRST_MODE::2]
    signs = np.where(labels < 0, 0, 2 * labels - 1).repeat(log_cycles.shape[1])
    return np.column_stack([traits(sequences), 1.5 * (log_cycles.ravel() - 3), signs])


def _outline_table(described: Description) -> np.ndarray:
    return np.hstack([traits(described.sequences[:, 0])[:, LEADING_TRAITS], described.outline])


def _corrections(models: Description, windows: np.ndarray, random: np.random.Generator) -> np.ndarray:
    rendered = np.array([models.render(windows.shape[1], random) for _ in range(3)])
    low, span = _span(np.hstack(list(rendered)))
    made, real = (np.quantile((each - low) / span, _SHARES, axis=-1) for each in (rendered, windows))
    return np.stack([made.mean(axis=1).T, (real - made.mean(axis=1)).T], axis=1)


def _span(windows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The lower level of each window, and how far above it the upper one lies."""
    low, high = np.quantile(windows, [0.04, 0.96], axis=-1, keepdims=True)
    return low, high - low + 1e-3 * np.ptp(windows, axis=-1, keepdims=True)
