"""A trained detector: HKD-SVM on windows, and the event stage that pools them."""

import hashlib
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
from scipy.special import expit

from engine.detection.conditioning import check_shape, pieces, repair
from engine.detection.extraction import Extractor
from engine.detection.features import FEATURES, PEAK_RATIO
from engine.detection.results import Classification
from engine.detection.settings import MAX_WINDOW_SAMPLES, MIN_WINDOW_SAMPLES, Architecture
from engine.detection.svm import Projection, Svm
from engine.errors import InputError
from engine.events.finder import Event
from engine.learning.arrays import with_prefix, without_prefix
from engine.learning.weights import BUNDLED, WEIGHTS, ModelCard, load_model, save_model
from engine.threads import map_on_threads
from engine.verdicts.classifier import EventStage
from engine.verdicts.judging import Judgement, judge

STARTER = BUNDLED / "detector"
# A window's verdict is inconclusive when its probability is this close to one half.
UNDECIDED_MARGIN = 0.05
# The tallest bin of white noise's spectrum is under this many times the mean in 99 windows of 100.
NOISE_PEAK_RATIO = 3.8
# Bounds the memory that one call takes.
VALUES_AT_ONCE = 600_000


@dataclass(frozen=True)
class Detector:
    extractor: Extractor
    projection: Projection
    svm: Svm
    # From the SVM's decision value to the log odds of forced.
    slope: float
    event_stage: EventStage | None = None
    metrics: dict[str, float] = field(default_factory=dict)
    limits: list[str] = field(default_factory=list)
    # Digests of the events that it learned from, so that it is never measured on them.
    trained_on: frozenset[int] = frozenset()

    @property
    def samples(self) -> int:
        return self.extractor.samples

    @property
    def rate_hz(self) -> float:
        return self.extractor.rate_hz

    @property
    def window_s(self) -> float:
        return self.samples / self.rate_hz

    @property
    def card(self) -> ModelCard:
        architecture = {
            **self.extractor.architecture.model_dump(mode="json", include=set(Architecture.model_fields)),
            "samples": self.samples,
            "rate_hz": self.rate_hz,
            "knowledge": list(self.extractor.knowledge),
        }
        return ModelCard(kind="detector", architecture=architecture, metrics=self.metrics, limits=self.limits)

    @cached_property
    def version(self) -> str:
        """A short hash of the weights."""
        weights = b"".join(array.tobytes() for _, array in sorted(self._arrays().items()))
        return hashlib.sha256(weights).hexdigest()[:12]

    def knows(self, events: Iterable[str]) -> set[str]:
        """Those of the events that it learned from."""
        return {event for event in set(events) if event_digests([event]) <= self.trained_on}

    def classify(self, windows: np.ndarray, rate_hz: float) -> np.ndarray:
        """The probability that each row is forced. A row that cannot be judged gets one half."""
        return self.classify_or_explain(windows, rate_hz)[0]

    def classify_or_explain(self, windows: np.ndarray, rate_hz: float) -> tuple[np.ndarray, dict[int, str]]:
        """The probabilities, and by row number why a row could not be judged."""
        windows = np.asarray(windows)
        check_shape(windows, rate_hz, self.samples, self.rate_hz)
        p_forced = np.empty(len(windows))
        problems: dict[int, str] = {}
        rows = max(1, int(VALUES_AT_ONCE / max(windows.shape[1] * max(1, self.rate_hz / rate_hz), self.samples)))

        def classify_block(start: int) -> dict[int, str]:
            repaired, unusable = repair(windows[start : start + rows])
            log_odds, undecidable = self._log_odds(repaired, rate_hz)
            p_forced[start : start + rows] = expit(log_odds)
            return {start + row: reason for row, reason in sorted((undecidable | unusable).items())}

        for found in map_on_threads(classify_block, range(0, len(windows), rows)):
            problems |= found
        p_forced[list(problems)] = 0.5
        return p_forced, problems

    def judge(self, sighting: Event, meter_rate_hz: float | None = None) -> Judgement:
        """The verdict on a whole event. `meter_rate_hz` is the rate before any thinning of the recording."""
        stage = self.event_stage or load_detector().event_stage
        assert stage
        return judge(sighting, stage, self, meter_rate_hz)

    def decide(self, features: np.ndarray) -> np.ndarray:
        return self.svm(self.projection(features))

    def report(self, windows: np.ndarray, rate_hz: float) -> Classification:
        """The answer of the `classify` command and REST call."""
        p_forced, problems = self.classify_or_explain(windows, rate_hz)
        return {
            "p_forced": p_forced.round(6).tolist(),
            "verdict": verdicts(p_forced).tolist(),
            "problems": [{"row": row, "message": reason} for row, reason in problems.items()],
            "model_version": self.version,
        }

    def save(self, folder: Path) -> None:
        save_model(folder, self.card, self._arrays())

    def _log_odds(self, windows: np.ndarray, rate_hz: float) -> tuple[np.ndarray, dict[int, str]]:
        cut = pieces(windows, rate_hz, self.samples, self.rate_hz, self.extractor.architecture.scaling == "raw")
        features = self.extractor(cut.reshape(-1, self.samples))
        log_odds = self.slope * self.decide(features).reshape(len(cut), -1).mean(axis=1)
        problems = dict.fromkeys(np.flatnonzero(np.isnan(log_odds)).tolist(), "its values are too large")
        if PEAK_RATIO in self.extractor.knowledge:
            peaks = features[:, self.extractor.knowledge.index(PEAK_RATIO)].reshape(len(cut), -1).max(axis=1)
            flat = np.flatnonzero(peaks < NOISE_PEAK_RATIO)
            problems |= dict.fromkeys(flat.tolist(), "no oscillation stands out of its noise")
        return log_odds, problems

    def _arrays(self) -> dict[str, np.ndarray]:
        return {
            **with_prefix("network.", self.extractor.weights),
            **with_prefix("projection.", asdict(self.projection)),
            **with_prefix("svm.", asdict(self.svm)),
            "slope": np.array(self.slope),
            "trained_on": np.array(sorted(self.trained_on), np.uint64),
            **(self.event_stage.to_arrays() if self.event_stage else {}),
        }


def event_digests(events: Iterable[str]) -> frozenset[int]:
    return frozenset(int.from_bytes(hashlib.sha256(event.encode()).digest()[:8]) for event in set(events))


def verdicts(p_forced: np.ndarray) -> np.ndarray:
    return np.where(
        abs(p_forced - 0.5) < UNDECIDED_MARGIN, "inconclusive", np.where(p_forced > 0.5, "forced", "natural")
    )


def load_detector(folder: Path | None = None) -> Detector:
    """The detector in `folder`, or the starter. It is read once, and may be used from many threads."""
    folder = folder or STARTER
    weights = folder / WEIGHTS
    return _read(folder.resolve(), weights.stat().st_mtime_ns if weights.is_file() else 0)


@lru_cache(maxsize=8)
def _read(folder: Path, _changed_ns: int) -> Detector:
    card, arrays = load_model(folder, "detector")
    try:
        described = dict(card.architecture)
        samples, rate_hz, knowledge = (described.pop(name) for name in ("samples", "rate_hz", "knowledge"))
        architecture = Architecture(**described)
        names = tuple(FEATURES[name].name for name in knowledge)
        projection = Projection(**without_prefix("projection.", arrays))
        svm = Svm(**without_prefix("svm.", arrays))
        if not MIN_WINDOW_SAMPLES <= samples <= MAX_WINDOW_SAMPLES or not rate_hz > 0:
            raise ValueError("no training gives such a window")
        extractor = Extractor(architecture, int(samples), float(rate_hz), names, without_prefix("network.", arrays))
        stage, known = EventStage.from_arrays(arrays), frozenset(arrays["trained_on"].tolist())
        detector = Detector(extractor, projection, svm, arrays["slope"].item(), stage, card.metrics, card.limits, known)
        # Parts that do not fit together fail here, and not on a user's windows.
        detector.decide(extractor(np.sin(np.arange(samples))[None]))
        return detector
    except (KeyError, TypeError, ValueError):
        raise InputError(f"{folder.name}: its card and its weights do not make a detector") from None
