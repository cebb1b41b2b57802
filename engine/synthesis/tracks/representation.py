"""A window as the standardized parameters of its tracks, and the way back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from engine.learning.arrays import with_prefix, without_prefix
from engine.synthesis.standardization import Standardization
from engine.synthesis.tracks.coordinates import Coordinates
from engine.synthesis.tracks.fitting import Fit
from engine.synthesis.tracks.residual import Noise
from engine.synthesis.tracks.waveform import Kind, Term, Waveform

_BATCH_SAMPLES = 100_000


@dataclass(frozen=True)
class Tracks:
    waveform: Waveform
    coordinates: Coordinates
    noise: Noise
    # Of the columns that outline a window, and then of its details and noise levels given those.
    outline: Standardization
    detail: Standardization
    # The windows' typical size, in their own unit.
    scale: np.ndarray

    @classmethod
    def of(
        cls, fit: Fit, offsets: np.ndarray, scale: np.ndarray, random: np.random.Generator
    ) -> tuple[Self, np.ndarray]:
        """The representation, and the windows in it. They were fitted less their `offsets`, over `scale`."""
        waveform, values = fit.waveform, fit.values.copy()
        values[:, waveform.column(Kind.BASELINE)] += offsets / scale
        noise, coordinates = Noise.of(fit, random), Coordinates.of(waveform, values)
        table, outlines = coordinates.forward(waveform, values), _outlines(waveform)

        first = table[:, outlines & ~coordinates.random]
        outline = Standardization.of(
            first, _orders([waveform.terms[j] for j in np.flatnonzero(outlines & ~coordinates.random)])
        )
        given = np.hstack([first, _sizes(waveform, values)])
        rest = np.hstack([given, table[:, ~outlines & ~coordinates.random], noise.log_levels(fit.residual)])
        detail = Standardization.of(rest, [np.arange(given.shape[1], rest.shape[1])])
        tracks = cls(waveform, coordinates, noise, outline, detail, scale)
        return tracks, np.hstack([outline.forward(first), detail.forward(rest)])

    @property
    def modes(self) -> int:
        return self.waveform.modes

    def make(
        self, picks: np.ndarray, network: Callable[[np.ndarray], np.ndarray], random: np.random.Generator
    ) -> np.ndarray:
        """A new window for each pick. Here the network has no conditions, and a window no model."""
        rows = network(np.empty((len(picks), 0)))
        batches = np.array_split(rows, -(-len(rows) * self.waveform.samples // _BATCH_SAMPLES))
        return np.vstack([self._decode_batch(batch, random) for batch in batches])

    def _decode_batch(self, rows: np.ndarray, random: np.random.Generator) -> np.ndarray:
        waveform, coordinates, outlines = self.waveform, self.coordinates, _outlines(self.waveform)
        outline_scores, detail_scores, _ = np.hsplit(rows, np.cumsum([len(self.outline.order), len(self.detail.order)]))
        table = random.uniform(-np.pi, np.pi, (len(rows), len(waveform.terms)))
        table[:, outlines & ~coordinates.random] = first = self.outline.inverse(outline_scores, rows[:, :0])
        rest = self.detail.inverse(
            detail_scores, np.hstack([first, _sizes(waveform, coordinates.inverse(waveform, table))])
        )
        table[:, ~outlines & ~coordinates.random], log_levels = np.hsplit(rest, [-len(self.noise.band_starts)])
        values = coordinates.inverse(waveform, table)
        # An offset can dwarf the oscillation, so it stays out of single precision.
        offset = waveform.column(Kind.BASELINE)
        offsets, values[:, offset] = values[:, [offset]], 0
        rendered = waveform.render(values)
        return self.scale * (offsets + rendered.windows + self.noise.draw(waveform, rendered, log_levels, random))

    def to_arrays(self) -> dict[str, np.ndarray]:
        arrays = {"terms": np.array(self.waveform.terms), "patterns": self.waveform.patterns, "scale": self.scale}
        for name in ("coordinates", "noise", "outline", "detail"):
            arrays |= with_prefix(f"{name}.", vars(getattr(self, name)))
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        return cls(
            Waveform(tuple(Term(*term) for term in arrays["terms"].tolist()), arrays["patterns"]),
            Coordinates(**without_prefix("coordinates.", arrays)),
            Noise(**without_prefix("noise.", arrays)),
            Standardization(**without_prefix("outline.", arrays)),
            Standardization(**without_prefix("detail.", arrays)),
            arrays["scale"],
        )


def _outlines(waveform: Waveform) -> np.ndarray:
    """Which terms outline a window: its offset, its modes' envelopes, and their frequencies and starting phases."""
    return np.array(
        [
            term.kind in (Kind.AMPLITUDE, Kind.CEILING, Kind.CLIP, Kind.ONSET)
            or (term.kind == Kind.PHASE and term.order < 2)
            or term == Term(Kind.BASELINE)
            for term in waveform.terms
        ]
    )


def _sizes(waveform: Waveform, values: np.ndarray) -> np.ndarray:
    """What details and noise tend to follow: the envelope's size, its log, and how hard it presses on a ceiling."""
    envelopes = [waveform.log_envelope(values, mode)[0] for mode in range(waveform.modes)]
    size = np.sqrt(sum(np.exp(2 * envelope).mean(axis=1) for envelope in envelopes))
    pressure = np.mean(waveform.track(values, Kind.AMPLITUDE, 0) - envelopes[0], axis=1)
    return np.column_stack([size, np.log(size), np.sqrt(abs(pressure))])


def _orders(terms: list[Term]) -> list[np.ndarray]:
    """Orders in which columns may cause each other: frequency and damping first, or the operating point first."""
    leading = [Term(Kind.PHASE, 0, 1), Term(Kind.AMPLITUDE, 0, 1), Term(Kind.AMPLITUDE, 0, 0)]
    orders = []
    for first in (leading, [Term(Kind.BASELINE), *leading]):
        columns = [terms.index(term) for term in first]
        orders.append(np.array(columns + [j for j in range(len(terms)) if j not in columns]))
    return orders
