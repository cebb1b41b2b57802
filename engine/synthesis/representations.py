"""What the networks see of a window, and which of the three ways suits a family."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import fft

from engine.context import Context
from engine.errors import InputError
from engine.modes.esprit import detrend
from engine.synthesis.sequences.cycles import has_edges
from engine.synthesis.sequences.demodulation import CLEAR_LINE, Parts, strongest_line, take_apart
from engine.synthesis.sequences.representation import Sequences
from engine.synthesis.sequences.splines import centred, rms, unit
from engine.synthesis.tracks.fitting import Fit
from engine.synthesis.tracks.representation import Tracks
from engine.synthesis.tracks.search import fit_family

# How many windows the two are compared on, and a formula is first tried on.
_COMPARED, _TRIED = 40, 8
# As a share of the mode's frequency.
_SLOW = 0.6
# A formula fails a window if it leaves this many times what sequences do, and the excess is this share of its power.
_LEFT_RATIO, _LEFT_SHARE = 1.1, 0.015
# Any excess fails a window whose amplitude lies this far from the plane that the family's span.
_UNLIKE = 0.2
# Tracks are given up where they fail, or edges appear in, more than this share of the windows.
_MOST_FAILED = 0.25


@dataclass(frozen=True)
class Raw:
    """The paper's representation: z-scored samples."""

    mean: np.ndarray
    spread: np.ndarray
    columns: np.ndarray
    modes = 1

    @classmethod
    def of(cls, windows: np.ndarray) -> tuple[Self, np.ndarray]:
        """The representation, and the windows in it."""
        mean, spread = windows.mean(), windows.std()
        return cls(mean, spread, np.array(windows.shape[1])), (windows - mean) / spread

    def make(
        self, picks: np.ndarray, network: Callable[[np.ndarray], np.ndarray], random: np.random.Generator
    ) -> np.ndarray:
        """A new window for each pick. Here the network has no conditions, and a window no model."""
        return self.mean + self.spread * network(np.empty((len(picks), 0)))[:, : int(self.columns)]

    def to_arrays(self) -> dict[str, np.ndarray]:
        return vars(self)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        return cls(**arrays)


Representation = Raw | Tracks | Sequences
REPRESENTATIONS: dict[str, type[Representation]] = {"raw": Raw, "tracks": Tracks, "sequences": Sequences}


def represent(
    windows: np.ndarray, labels: np.ndarray, wanted: str, context: Context
) -> tuple[Representation, np.ndarray]:
    """A representation of windows by samples, and its rows to train on.

    For `auto`, that is tracks where one formula explains the windows as well as sequences do, and otherwise sequences.
    """
    if wanted == "raw":
        return Raw.of(windows)
    some = np.random.default_rng(context.seed).permutation(len(windows))[:_COMPARED]
    parts = take_apart(windows[some]) if wanted == "auto" else None
    random = np.random.default_rng(context.seed)
    if wanted != "sequences" and not (parts and _plainly_no_formula(parts, windows[some], context.stage(0, 0))):
        fit, offsets, scale = _formula(windows, random, context)
        if fit and not (parts and _fails(scale * fit.residual[some], parts, windows[some])):
            return Tracks.of(fit, offsets, scale, random)
        if not fit and (wanted == "tracks" or not _oscillate(windows[some])):
            raise InputError("most of these windows hold no oscillation that stands out from their noise")
    context.progress(1, "Following each window's amplitude and frequency")
    return Sequences.of(windows, labels, np.random.default_rng(context.seed))


def _formula(
    windows: np.ndarray, random: np.random.Generator, context: Context
) -> tuple[Fit | None, np.ndarray, np.ndarray]:
    """The fit, and the offsets and the scale that were taken from the windows first."""
    offsets, scale = windows.mean(axis=1), np.median(windows.std(axis=1))
    return fit_family(((windows - offsets[:, None]) / scale).astype(np.float32), random, context), offsets, scale


def _plainly_no_formula(parts: Parts, windows: np.ndarray, context: Context) -> bool:
    """The search for a formula is slowest where there is none, so unlike windows try it on a few first."""
    if has_edges(parts.modes[0].cycle).mean() > _MOST_FAILED:
        return True
    if _unlike(parts).mean() <= _MOST_FAILED:
        return False
    fit, _, scale = _formula(windows[:_TRIED], np.random.default_rng(context.seed), context)
    return fit is not None and _fails(scale * fit.residual, parts, windows)


def _unlike(parts: Parts) -> np.ndarray:
    amplitudes = centred(unit(abs(parts.modes[0].envelope)).T).T
    usual = np.linalg.svd(amplitudes, full_matrices=False)[2][:2]
    return rms(amplitudes - amplitudes @ usual.T @ usual) > _UNLIKE


def _fails(formula_left: np.ndarray, parts: Parts, windows: np.ndarray) -> bool:
    """Judged on the first windows, as many as the formula was fitted to. Slow noise, which both model, is left out."""
    rows = slice(len(formula_left))
    fast = np.arange(windows.shape[1]) / 2 > _SLOW * parts.modes[0].cycles[rows]
    compared = formula_left, parts.noise[rows], detrend(windows[rows])
    formula, sequences, whole = (rms(fast * fft.dct(each)) for each in compared)
    far_worse = (formula > _LEFT_RATIO * sequences) & (formula**2 - sequences**2 > _LEFT_SHARE * whole**2)
    return bool(np.mean(far_worse | _unlike(parts)[rows] & (formula > sequences)) > _MOST_FAILED)


def _oscillate(windows: np.ndarray) -> bool:
    return bool(np.mean(strongest_line(windows, [])[1] > CLEAR_LINE) > _MOST_FAILED)
