"""The quality report: synthetic windows against held-out real ones, beside what the training windows score."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from scipy.stats import wasserstein_distance

from engine.results import Nature
from engine.synthesis.features import Measured, measure
from engine.synthesis.quality import indices
from engine.synthesis.results import Figure, Quality

MOST_WINDOWS = 1000
_RESAMPLES = 100
# An off-mode share below this is only rounding.
_ROUNDING = 1e-4
# A figure as a function of which held-out windows it is measured on.
Score = Callable[[np.ndarray], float]


@dataclass(frozen=True)
class Check:
    label: str
    # Each bound, and what it means to be beyond it.
    high: float
    too_high: str
    low: float = 0.0
    too_low: str = ""

    def fault(self, value: float) -> str:
        return self.too_high if value > self.high else self.too_low

    @property
    def target(self) -> str:
        return f"{self.low:.2g} to {self.high:.3g}" if self.low else f"at most {self.high:g}"

    def outcome(self, value: float, real: float, resampled: Iterable[float]) -> str:
        """A target is missed only if real windows do better, by more than the luck of which were held out."""
        if self.low <= value <= self.high:
            return "met"
        least, most = np.quantile(list(resampled), [0.02, 0.98])
        possible = least <= max(self.high, 1.1 * real) and most >= min(self.low, real / 1.1)
        return "within chance" if possible else "missed"


CHECKS = {
    "frequency_distance": Check("Frequency distance (standard deviations)", 0.2, "their frequencies differ"),
    "damping_distance": Check("Damping distance (standard deviations)", 0.3, "their damping differs"),
    "off_mode_ratio": Check("Off-mode share (ratio to real)", 1.5, "they are noisier", 1 / 1.5, "they are too clean"),
    "classifier_accuracy": Check("Share that a classifier tells apart", 0.6, "a classifier tells them apart"),
    "novelty_ratio": Check(
        "Distance to the nearest training window (ratio to real)",
        1.25,
        "they stray too far from the training windows",
        0.8,
        "they keep too near the training windows",
    ),
    "diversity_ratio": Check("Diversity (ratio to real)", 1.33, "they vary too much", 0.75, "they vary too little"),
    "copies": Check("Share that copy a training window", 0.05, "some copy training windows"),
}
INDICES = {
    "dtw_index": "Time-warping index (the paper's)",
    "frequency_damping_index": "Frequency-damping index (the paper's; % Hz)",
    "frequency_damping_gap": "Area between the damping curves (% Hz)",
}


def _copying_distance(real_nearest: np.ndarray) -> float:
    """Nearer to a training window than unseen real windows come. Among few of them, the closest says too little."""
    return min(np.quantile(real_nearest, 0.05) / 2, np.median(real_nearest) / 5)


def together(reports: dict[Nature | None, Quality]) -> Quality:
    """The classes' reports as one, in which each figure names its class and each metric is their mean."""
    first, *others = reports.values()
    if not others:
        return first
    named = {str(name).capitalize(): report for name, report in reports.items()}
    return {
        "fit_to_use": all(report["fit_to_use"] for report in reports.values()),
        "verdict": " ".join(f"{name} windows. {report['verdict']}" for name, report in named.items()),
        "held_out_windows": sum(report["held_out_windows"] for report in reports.values()),
        "figures": [
            figure | {"label": f"{name}: {figure['label']}"}
            for name, report in named.items()
            for figure in report["figures"]
        ],
        "metrics": {key: float(np.mean([each["metrics"][key] for each in named.values()])) for key in first["metrics"]},
    }


class Judge:
    """Judges any windows against the held-out ones."""

    def __init__(self, training: np.ndarray, held_out: np.ndarray, rate_hz: float, modes: int, seed: int) -> None:
        self._learned, self.rate_hz, self._modes, self._seed = training, rate_hz, modes, seed
        learned, self.held_out = self.measure(training), self.measure(held_out)
        self._aligner = indices.PhaseAligner(learned, rate_hz)
        self._real_nearest, self._real_spread = self._nearest(self.held_out), self._spread(self.held_out)
        # A training window is its own nearest, so for nearness the held-out windows stand in as the real ones.
        self._real_scores = self._scores(learned, self._real_nearest)
        self._real_indices = self._indices(learned)

    def measure(self, windows: np.ndarray) -> Measured:
        some = np.random.default_rng(self._seed).permutation(len(windows))[:MOST_WINDOWS]
        return measure(windows[some], self.rate_hz, self._modes)

    def report(self, synthetic: Measured) -> Quality:
        everyone = np.arange(len(self.held_out))
        resamples = np.random.default_rng(self._seed).choice(everyone, (_RESAMPLES, len(everyone)))
        figures = []
        for name, score in self._scores(synthetic, self._nearest(synthetic)).items():
            check, value, floor = CHECKS[name], score(everyone), self._real_scores[name](everyone)
            outcome = check.outcome(value, floor, map(score, resamples))
            figures.append(
                Figure(name=name, label=check.label, value=value, real=floor, target=check.target, outcome=outcome)
            )
        for (name, label), value, floor in zip(
            INDICES.items(), self._indices(synthetic), self._real_indices, strict=True
        ):
            figures.append(Figure(name=name, label=label, value=value, real=floor, target=None, outcome=None))

        faults = [CHECKS[figure["name"]].fault(figure["value"]) for figure in figures if figure["outcome"] == "missed"]
        fit = f"Fit to use: on no figure do they differ clearly from {len(everyone)} held-out windows."
        return {
            "fit_to_use": not faults,
            "verdict": f"Not fit to use in place of real windows: {'; '.join(faults)}." if faults else fit,
            "held_out_windows": len(everyone),
            "figures": figures,
            "metrics": {figure["name"]: figure["value"] for figure in figures},
        }

    def nearest_learned(self, windows: np.ndarray) -> np.ndarray:
        """The training window that is nearest to each, in its phase and on its baseline."""
        return self._aligner.turned(
            self._learned[self._aligner.distances(windows, self._learned).argmin(axis=1)], windows
        )

    def _scores(self, other: Measured, nearest: np.ndarray) -> dict[str, Score]:
        held, right = self.held_out, indices.two_sample_test(self.held_out, other, self._seed)

        def distance(real: np.ndarray, made: np.ndarray) -> Score:
            return lambda rows: float(wasserstein_distance(real[rows], made) / (real.std() + 1e-12))

        def ratio(real: np.ndarray, made: np.ndarray) -> Score:
            return lambda rows: float((np.median(made) + 1e-30) / (np.median(real[rows]) + 1e-30))

        return {
            "frequency_distance": distance(held.frequency_hz, other.frequency_hz),
            "damping_distance": distance(held.damping_percent, other.damping_percent),
            "off_mode_ratio": ratio(held.off_mode + _ROUNDING, other.off_mode + _ROUNDING),
            "classifier_accuracy": lambda rows: float(right[rows[: len(right)] % len(right)].mean()),
            "novelty_ratio": ratio(self._real_nearest, nearest),
            "diversity_ratio": ratio(self._real_spread, self._spread(other)),
            "copies": lambda rows: float(np.mean(nearest < _copying_distance(self._real_nearest[rows]))),
        }

    def _indices(self, other: Measured) -> tuple[float, ...]:
        dtw = indices.dtw_index(self.held_out, other, np.random.default_rng(self._seed))
        return dtw, *indices.frequency_damping_indices(self.held_out, other)

    def _spread(self, measured: Measured) -> np.ndarray:
        """Each window's mean distance from the others."""
        return self._aligner.distances(measured.windows, measured.windows).sum(axis=1) / (len(measured) - 1)

    def _nearest(self, measured: Measured) -> np.ndarray:
        batches = np.array_split(self._learned, -(-len(self._learned) // MOST_WINDOWS))
        return np.min([self._aligner.distances(measured.windows, batch).min(axis=1) for batch in batches], axis=0)
