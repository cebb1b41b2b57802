"""A trained detector: HKD-SVM on windows, and on whole events."""

import hashlib
import math
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Self

import numpy as np
from scipy.special import expit

from engine.detection.conditioning import SHORTEST_SHARE, SLOWEST_SHARE, check_shape, pieces, repair, without_mains
from engine.detection.event_stage import EventStage
from engine.detection.extraction import Extractor
from engine.detection.features import FEATURES
from engine.detection.gate import SAMPLES as GATE_SAMPLES
from engine.detection.gate import Gate, gate_tracks
from engine.detection.results import Classification
from engine.detection.settings import MAX_WINDOW_SAMPLES, MIN_WINDOW_SAMPLES, Architecture
from engine.detection.svm import Projection, Svm
from engine.errors import InputError
from engine.learning.arrays import with_prefix, without_prefix
from engine.learning.weights import BUNDLED, WEIGHTS, ModelCard, load_model, save_model
from engine.threads import map_on_threads
from engine.verdicts.course import Course, Sighting, trace
from engine.verdicts.features import Features
from engine.verdicts.judging import Judgement, Weighed, judge

STARTER = BUNDLED / "detector"
# A window's verdict is inconclusive when its probability is this close to one half.
UNDECIDED_MARGIN = 0.05
# The folder within a detector's that holds the one for sub-synchronous windows, and the least rate that goes there.
SUBSYNCHRONOUS, SUBSYNCHRONOUS_FROM_HZ = "subsynchronous", 100.0
ONLY_NOISE, TOO_LARGE = "no oscillation stands out of its noise", "its values are too large"
# Bounds the memory that one call takes.
VALUES_AT_ONCE = 600_000
# A window votes on an event with this many of its channels, and begins this share of itself before the onset.
_VOTING_CHANNELS, _VOTING_LEAD_SHARE = 3, 0.2
# It must hold this many cycles, below this share of its rate, with no more than this share filled in.
_VOTING_CYCLES, _VOTING_BAND_SHARE, _VOTING_FILLED_SHARE = 8, 0.15, 0.1
# In log odds, so that one sure window cannot decide.
_LOUDEST_VOTE = 5.0
_RETIRED = "event."


@dataclass(frozen=True)
class Detector:
    extractor: Extractor
    projection: Projection
    svm: Svm
    # From the SVM's decision value to the log odds of forced.
    slope: float
    # Without one, it borrows the starter's, as it does the gate.
    event_stage: EventStage | None = None
    metrics: dict[str, float] = field(default_factory=dict)
    limits: list[str] = field(default_factory=list)
    # Digests of the events that it learned from, so that it is never measured on them.
    trained_on: frozenset[int] = frozenset()
    gate: Gate | None = None
    # It takes the windows that are too short for this detector, or that swing too fast for it.
    subsynchronous: "Detector | None" = None
    # The shortest window that it takes, as a share of its own.
    shortest_share: float = SHORTEST_SHARE
    # The settings of the event finder that sighted its training events.
    finder: Mapping[str, object] | None = None
    # An event stage of the first release. Its features were an older finder's, so it is only kept.
    retired: Mapping[str, np.ndarray] = field(default_factory=dict)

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
            **({"shortest_share": self.shortest_share} if self.shortest_share != SHORTEST_SHARE else {}),
            **({"finder": self.finder} if self.finder else {}),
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

    def takes(self, samples: int, rate_hz: float) -> bool:
        """Whether windows of this length and rate are long and fast enough for it."""
        return (
            samples >= round(self.shortest_share * self.window_s * rate_hz) and rate_hz >= SLOWEST_SHARE * self.rate_hz
        )

    def reader_of(self, samples: int, rate_hz: float) -> "Detector":
        """Itself, or its sub-synchronous detector for windows that are short and fast."""
        fast = SUBSYNCHRONOUS_FROM_HZ <= rate_hz < math.inf and not self.takes(samples, rate_hz)
        return self.subsynchronous if self.subsynchronous and fast else self

    def classify(self, windows: np.ndarray, rate_hz: float) -> np.ndarray:
        """The probability that each row is forced, given that it holds an oscillation. An unusable row gets one half.

        `windows` is rows by samples, or rows by channels by samples, in any unit.
        """
        return self._classify(np.asarray(windows), rate_hz, None)[0]

    def classify_or_explain(self, windows: np.ndarray, rate_hz: float) -> tuple[np.ndarray, dict[int, str]]:
        """The probabilities, and by row number why a row could not be judged, as when it holds only ambient noise."""
        return self._classify(np.asarray(windows), rate_hz, self.gate or load_detector().gate)

    def judge(self, sighting: Sighting, meter_rate_hz: float | None = None) -> Judgement:
        """The verdict on a whole event. `meter_rate_hz` is the rate before any thinning of the recording."""

        def weigh(course: Course, features: Features) -> Weighed:
            return self.judging_stage.weigh(course, features, self._vote(sighting, course.start_s))

        return judge(sighting, weigh, meter_rate_hz)

    def taught(self, sightings: Iterable[tuple[Sighting, bool]]) -> Self:
        """With its verdicts on whole events adapted to these, each of which comes with whether it is forced."""
        seen = [(course := trace(each), self._vote(each, course.start_s), forced) for each, forced in sightings]
        if not seen:
            return self
        courses, votes, forced = zip(*seen, strict=True)
        return replace(self, event_stage=self.judging_stage.adapted(courses, votes, np.array(forced)))

    @property
    def judging_stage(self) -> EventStage:
        """Its own event stage, or else the starter's."""
        stage = self.event_stage or load_detector().event_stage
        assert stage
        return stage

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
        if self.subsynchronous:
            self.subsynchronous.save(folder / SUBSYNCHRONOUS)

    def _vote(self, sighting: Sighting, onset_s: float) -> float | None:
        """The log odds of forced from one window of the event's best channels, around its onset."""
        recording, hertz = sighting.recording, sighting.frequency_hz
        samples = round(self.window_s * recording.rate_hz)
        fits = samples <= min(len(recording.time_s), VALUES_AT_ONCE / _VOTING_CHANNELS)
        in_band = _VOTING_CYCLES / self.window_s <= hertz <= _VOTING_BAND_SHARE * self.rate_hz
        if not (fits and in_band and self.takes(samples, recording.rate_hz)):
            return None
        first = min(recording.span(onset_s - _VOTING_LEAD_SHARE * self.window_s).start, len(recording.time_s) - samples)
        rows, span = sighting.rows[:_VOTING_CHANNELS], slice(first, first + samples)
        if recording.filled is not None and recording.filled[rows, span].mean() > _VOTING_FILLED_SHARE:
            return None
        gate = self.gate or load_detector().gate
        log_odds, problems = self._log_odds(recording.values[rows, span][None], recording.rate_hz, gate)
        return None if problems else float(np.clip(log_odds[0], -_LOUDEST_VOTE, _LOUDEST_VOTE))

    def _classify(self, windows: np.ndarray, rate_hz: float, gate: Gate | None) -> tuple[np.ndarray, dict[int, str]]:
        if windows.ndim and (reader := self.reader_of(windows.shape[-1], rate_hz)) is not self:
            return reader._classify(windows, rate_hz, gate)
        check_shape(windows, rate_hz, self.samples, self.rate_hz, self.shortest_share)
        p_forced = np.empty(len(windows))
        problems: dict[int, str] = {}
        values = max(windows.shape[-1] * max(1, self.rate_hz / rate_hz), self.samples) * math.prod(windows.shape[1:-1])
        if values > VALUES_AT_ONCE:
            most = int(windows.shape[-1] * VALUES_AT_ONCE / values)
            raise InputError(
                f"a window like these takes at most {most:,} samples at {rate_hz:g} Hz; diagnose a longer recording"
            )
        rows = int(VALUES_AT_ONCE / values)

        def classify_block(start: int) -> dict[int, str]:
            log_odds, found = self._log_odds(windows[start : start + rows], rate_hz, gate)
            p_forced[start : start + rows] = expit(log_odds)
            return {start + row: reason for row, reason in found.items()}

        for found in map_on_threads(classify_block, range(0, len(windows), rows)):
            problems |= found
        # What is quiet in this detector's band may swing in the faster one's.
        faster = self.subsynchronous if rate_hz >= SUBSYNCHRONOUS_FROM_HZ else None
        if faster and (quiet := [row for row, reason in problems.items() if reason == ONLY_NOISE]):
            p_forced[quiet], still = faster._classify(windows[quiet], rate_hz, gate)
            judged = {row for place, row in enumerate(quiet) if place not in still}
            problems = {row: reason for row, reason in problems.items() if row not in judged}
        return p_forced, problems

    def _log_odds(self, windows: np.ndarray, rate_hz: float, gate: Gate | None) -> tuple[np.ndarray, dict[int, str]]:
        """The mean over each row's channels and pieces that hold an oscillation; zero, and why, where none does."""
        channels, unusable = repair(windows.reshape(-1, windows.shape[-1]))
        raw = self.extractor.architecture.scaling == "raw"
        cut = pieces(without_mains(channels, rate_hz), rate_hz, self.samples, self.rate_hz, raw)
        flat = cut.reshape(-1, self.samples)
        described = self.extractor.describe(flat)
        log_odds = self.slope * self.decide(self.extractor.fuse(described)).reshape(len(cut), -1)
        unusable = dict.fromkeys(np.flatnonzero(np.isnan(log_odds).any(axis=1)).tolist(), TOO_LARGE) | unusable
        counts = np.ones(log_odds.shape, bool)
        if gate:
            shared = (self.extractor.architecture.view, self.samples) == ("tracks", GATE_SAMPLES)
            counts = gate.passes(described.views if shared else gate_tracks(flat), log_odds.shape[1])
        counts[list(unusable)] = False
        counts, each = counts.reshape(len(windows), -1), len(channels) // len(windows)
        means = log_odds.reshape(counts.shape).sum(axis=1, where=counts) / np.maximum(counts.sum(axis=1), 1)
        problems = {}
        for row in np.flatnonzero(~counts.any(axis=1)).tolist():
            reasons = [unusable.get(channel, ONLY_NOISE) for channel in range(row * each, (row + 1) * each)]
            problems[row] = ONLY_NOISE if ONLY_NOISE in reasons else reasons[0]
        return means, problems

    def _arrays(self) -> dict[str, np.ndarray]:
        return {
            **with_prefix("network.", self.extractor.weights),
            **with_prefix("projection.", asdict(self.projection)),
            **with_prefix("svm.", asdict(self.svm)),
            "slope": np.array(self.slope),
            "trained_on": np.array(sorted(self.trained_on), np.uint64),
            **(self.event_stage.to_arrays() if self.event_stage else {}),
            **(with_prefix("gate.", self.gate.weights) if self.gate else {}),
            **with_prefix(_RETIRED, self.retired),
        }


def event_digests(events: Iterable[str]) -> frozenset[int]:
    return frozenset(int.from_bytes(hashlib.sha256(event.encode()).digest()[:8]) for event in set(events))


def verdicts(p_forced: np.ndarray) -> np.ndarray:
    return np.where(
        abs(p_forced - 0.5) < UNDECIDED_MARGIN, "inconclusive", np.where(p_forced > 0.5, "forced", "natural")
    )


def load_detector(folder: Path | str | None = None) -> Detector:
    """The HKD-SVM that `train-detector` wrote to `folder`, or the starter. It is read once, and threads may share it.

    Example:
        engine.diagnose(recording, detector=load_detector("model"))
    """
    folder = Path(folder or STARTER)
    weights = folder / WEIGHTS
    return _read(folder.resolve(), weights.stat().st_mtime_ns if weights.is_file() else 0)


@lru_cache(maxsize=8)
def _read(folder: Path, _changed_ns: int) -> Detector:
    card, arrays = load_model(folder, "detector")
    try:
        described = dict(card.architecture)
        samples, rate_hz, knowledge = (described.pop(name) for name in ("samples", "rate_hz", "knowledge"))
        shortest_share, finder = described.pop("shortest_share", SHORTEST_SHARE), described.pop("finder", None)
        architecture = Architecture(**described)
        names = tuple(FEATURES[name].name for name in knowledge)
        projection = Projection(**without_prefix("projection.", arrays))
        svm = Svm(**without_prefix("svm.", arrays))
        if not MIN_WINDOW_SAMPLES <= samples <= MAX_WINDOW_SAMPLES or not rate_hz > 0 < shortest_share:
            raise ValueError("no training gives such a window")
        extractor = Extractor(architecture, int(samples), float(rate_hz), names, without_prefix("network.", arrays))
        stage, known = EventStage.from_arrays(arrays), frozenset(arrays["trained_on"].tolist())
        detector = Detector(
            extractor,
            projection,
            svm,
            arrays["slope"].item(),
            stage,
            card.metrics,
            card.limits,
            known,
            Gate(gate) if (gate := without_prefix("gate.", arrays)) else None,
            load_detector(folder / SUBSYNCHRONOUS) if (folder / SUBSYNCHRONOUS).is_dir() else None,
            shortest_share,
            finder,
            without_prefix(_RETIRED, arrays),
        )
        # Parts that do not fit together fail here, and not on a user's windows.
        detector._log_odds(np.sin(np.arange(samples))[None], detector.rate_hz, detector.gate)
        return detector
    except (KeyError, IndexError, TypeError, ValueError):
        raise InputError(f"{folder.name}: its card and its weights do not make a detector") from None
