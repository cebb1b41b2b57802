"""The quality report: synthetic windows against held-out real ones, beside what the training windows score."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import fft
from scipy.stats import wasserstein_distance

from engine.synthesis import indices
from engine.synthesis.features import Measured, measure, spectra

MOST_WINDOWS = 1000
_RESAMPLES = 100
_SHOWN, _SCATTERED = 4, 400
# A figure as a function of which held-out windows it is measured on.
Score = Callable[[np.ndarray], float]


@dataclass(frozen=True)
class Check:
    label: str
    # What it means to be outside the bounds.
    fault: str
    low: float
    high: float

    @property
    def target(self) -> str:
        return f"{self.low:.2g} to {self.high:.3g}" if self.low else f"at most {self.high:g}"

    def outcome(self, value: float, real: float, resampled: np.ndarray) -> str:
        """A target is missed only if real windows do better, by more than the luck of which were held out."""
        if self.low <= value <= self.high:
            return "met"
        least, most = np.quantile(resampled, [0.02, 0.98])
        possible = least <= max(self.high, 1.1 * real) and most >= min(self.low, real / 1.1)
        return "within chance" if possible else "missed"


class Figure(NamedTuple):
    name: str
    label: str
    value: float
    # What the training windows score against the held-out ones.
    real: float
    target: str | None = None
    outcome: str | None = None


CHECKS = {
    "frequency_distance": Check("Frequency distance (standard deviations)", "their frequencies differ", 0, 0.2),
    "damping_distance": Check("Damping distance (standard deviations)", "their damping differs", 0, 0.3),
    "off_mode_ratio": Check("Off-mode share (ratio to real)", "they are noisier or cleaner", 1 / 1.5, 1.5),
    "classifier_accuracy": Check("Share that a classifier tells apart", "a classifier tells them apart", 0, 0.6),
    "novelty_ratio": Check(
        "Distance to the nearest training window (ratio to real)",
        "they keep too near or far from the training windows",
        0.8,
        1.25,
    ),
    "diversity_ratio": Check("Diversity (ratio to real)", "they vary too little or too much", 0.75, 1.33),
    "copies": Check("Share that copy a training window", "some copy training windows", 0, 0.05),
}
INDICES = {
    "dtw_index": "Time-warping index (the paper's)",
    "frequency_damping_index": "Frequency-damping index (the paper's; % Hz)",
    "frequency_damping_gap": "Area between the damping curves (% Hz)",
}


class Comparison:
    def __init__(
        self, training: np.ndarray, held_out: np.ndarray, synthetic: np.ndarray, rate_hz: float, modes: int, seed: int
    ) -> None:
        self._random, self._seed, self._rate_hz = np.random.default_rng(seed), seed, rate_hz
        self._learned = training
        self.training, self.held_out, self.synthetic = (
            measure(self._random.permutation(windows)[:MOST_WINDOWS], rate_hz, modes)
            for windows in (training, held_out, synthetic)
        )
        self._aligner = indices.PhaseAligner(self.training, rate_hz)
        self._real_nearest = self._nearest(self.held_out)

    def report(self) -> dict[str, Any]:
        everyone = np.arange(len(self.held_out))
        resamples = self._random.choice(everyone, (_RESAMPLES, len(everyone)))
        real = self._scores(self.training, self._real_nearest)
        figures = []
        for name, score in self._scores(self.synthetic, self._nearest(self.synthetic)).items():
            check, value, floor = CHECKS[name], score(everyone), real[name](everyone)
            outcome = check.outcome(value, floor, np.array([score(rows) for rows in resamples]))
            figures.append(Figure(name, check.label, value, floor, check.target, outcome))
        ours, theirs = self._indices(self.synthetic), self._indices(self.training)
        figures += [Figure(*named, *scored) for named, *scored in zip(INDICES.items(), ours, theirs, strict=True)]

        faults = [CHECKS[figure.name].fault for figure in figures if figure.outcome == "missed"]
        fit = f"Fit to use: on no figure do they differ clearly from {len(everyone)} held-out real windows."
        return {
            "fit_to_use": not faults,
            "verdict": f"Not fit to use in place of real windows: {'; '.join(faults)}." if faults else fit,
            "held_out_windows": len(everyone),
            "figures": [figure._asdict() for figure in figures],
            "metrics": {figure.name: figure.value for figure in figures},
        }

    def curves(self) -> dict[str, np.ndarray]:
        """What the result page draws."""
        shown = self.synthetic.windows[:_SHOWN]
        nearest = self._learned[self._aligner.distances(shown, self._learned).argmin(axis=1)]
        arrays = {
            "time_s": np.arange(shown.shape[1]) / self._rate_hz,
            "nearest": self._aligner.turned(nearest, shown),
            "spectrum_hz": fft.rfftfreq(shown.shape[1], 1 / self._rate_hz),
            "damping_curves": indices.damping_curves(self.held_out, self.synthetic),
        }
        for name, each in (("real", self.held_out), ("synthetic", self.synthetic)):
            arrays[f"{name}_windows"] = each.windows[:_SHOWN]
            arrays[f"{name}_spectra"] = np.quantile(spectra(each.windows), [0.1, 0.5, 0.9], axis=0)
            arrays[f"{name}_modes"] = np.array([each.frequency_hz, each.damping_percent])[:, :_SCATTERED]
        return arrays

    def _scores(self, other: Measured, nearest: np.ndarray) -> dict[str, Score]:
        held, real_nearest = self.held_out, self._real_nearest
        right = indices.told_apart(held, other, self._seed)
        real_spread, spread = (
            self._aligner.distances(each.windows, each.windows).sum(axis=1) / max(len(each) - 1, 1)
            for each in (held, other)
        )

        def distance(real: np.ndarray, made: np.ndarray) -> Score:
            return lambda rows: float(wasserstein_distance(real[rows], made) / (real.std() + 1e-12))

        def ratio(real: np.ndarray, made: np.ndarray) -> Score:
            return lambda rows: float((np.median(made) + 1e-12) / (np.median(real[rows]) + 1e-12))

        return {
            "frequency_distance": distance(held.frequency_hz, other.frequency_hz),
            "damping_distance": distance(held.damping_percent, other.damping_percent),
            "off_mode_ratio": ratio(held.off_mode, other.off_mode),
            "classifier_accuracy": lambda rows: float(
                right[rows[rows < len(right)] if rows.min() < len(right) else 0].mean()
            ),
            "novelty_ratio": ratio(real_nearest, nearest),
            "diversity_ratio": ratio(real_spread, spread),
            "copies": lambda rows: float(np.mean(nearest < np.quantile(real_nearest[rows], 0.05) / 2)),
        }

    def _indices(self, other: Measured) -> tuple[float, ...]:
        dtw = indices.dtw_index(self.held_out, other, np.random.default_rng(self._seed))
        return dtw, *indices.frequency_damping_indices(self.held_out, other)

    def _nearest(self, measured: Measured) -> np.ndarray:
        batches = np.array_split(self._learned, -(-len(self._learned) // MOST_WINDOWS))
        return np.min([self._aligner.distances(measured.windows, batch).min(axis=1) for batch in batches], axis=0)
