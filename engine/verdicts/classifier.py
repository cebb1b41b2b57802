"""The detector's second stage: small networks on an event's physics, pooled with HKD-SVM's votes on its channels."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Protocol, Self

import numpy as np

from engine.events.finder import Event
from engine.learning.arrays import with_prefix, without_prefix
from engine.signals.resampling import resample
from engine.verdicts.features import Features, event_features

_PREFIX = "event."
_VOTING_CHANNELS = 6
# The share of a window that comes before the event's start.
_LEAD = 0.2
# Inputs are held within this many standard deviations of the training events'.
_FURTHEST = 5


class WindowStage(Protocol):
    @property
    def window_s(self) -> float: ...

    @property
    def rate_hz(self) -> float: ...

    def classify(self, windows: np.ndarray, rate_hz: float) -> np.ndarray: ...


@dataclass(frozen=True)
class Evidence:
    features: Features
    # HKD-SVM's probability of forced for each window; none where the event does not fit its windows.
    votes: np.ndarray

    @property
    def vote(self) -> float:
        """The windows' mean log odds, bounded so that one sure window cannot decide."""
        bounded = self.votes.clip(0.02, 0.98)
        return float(np.log(bounded / (1 - bounded)).mean()) if len(bounded) else 0.0


def gather_evidence(event: Event, stage: WindowStage) -> Evidence:
    return Evidence(event_features(event), votes_on(voting_windows(event, stage.window_s, stage.rate_hz), stage))


def votes_on(windows: np.ndarray, stage: WindowStage) -> np.ndarray:
    return stage.classify(windows, stage.rate_hz) if len(windows) else np.empty(0)


def voting_windows(event: Event, window_s: float, rate_hz: float) -> np.ndarray:
    """The clearest channels around the event's start, and around its middle if it is long."""
    starts_s = [event.start_s - _LEAD * window_s]
    if event.end_s - event.start_s > 2 * window_s:
        starts_s.append((event.start_s + event.end_s - window_s) / 2)
    rows = event.clear_rows[:_VOTING_CHANNELS]
    return np.vstack([cut_windows(event, rows, start_s, window_s, rate_hz) for start_s in starts_s])


def cut_windows(event: Event, rows: np.ndarray, start_s: float, window_s: float, rate_hz: float) -> np.ndarray:
    """A window from each channel, moved to lie within the record; none where such windows cannot show the event."""
    differences, recording, samples = event.differences, event.differences.recording, round(window_s * rate_hz)
    if (
        not 3 / window_s <= event.frequency_hz <= 0.4 * rate_hz
        or differences.end_s - differences.start_s < 0.95 * window_s
    ):
        return np.empty((0, samples))
    start_s = max(min(start_s, differences.end_s - window_s), differences.start_s)
    values = recording.values[
        differences.rows[rows], recording.span(start_s, min(start_s + window_s, differences.end_s))
    ]
    values = resample(values, recording.rate_hz, rate_hz)[:, :samples]
    return np.pad(values, ((0, 0), (0, samples - values.shape[1])), mode="edge")


@dataclass(frozen=True)
class EventStage:
    # The features that it reads, as lines of ASCII, and their mean and spread in training.
    names: np.ndarray
    centre: np.ndarray
    spread: np.ndarray
    # Two hidden layers and an output for each member of the ensemble. The last row of each is its bias.
    first: np.ndarray
    second: np.ndarray
    output: np.ndarray
    # A logistic regression on `inputs`.
    pooling: np.ndarray
    # Takes standardized features to a vector that is longer than one for one training event in a hundred.
    whitening: np.ndarray = field(default_factory=lambda: np.empty(0))

    @property
    def feature_names(self) -> list[str]:
        return self.names.tobytes().decode().split()

    def standardize(self, features: list[Features], furthest: float = _FURTHEST) -> np.ndarray:
        names = self.feature_names
        values = np.array([[row[name] for name in names] for row in features])
        return ((values - self.centre) / self.spread).clip(-furthest, furthest)

    def mahalanobis_distance(self, features: Features) -> float:
        """The Mahalanobis distance from the training events, on the scale of `whitening`; zero without one."""
        if not self.whitening.size:
            return 0.0
        return float(np.linalg.norm(self.standardize([features], np.inf) @ self.whitening))

    def member_log_odds(self, standard: np.ndarray) -> np.ndarray:
        """Members by events."""
        hidden = standard
        for layer in (self.first, self.second):
            hidden = np.maximum(hidden @ layer[:, :-1] + layer[:, -1:], 0)
        return (hidden @ self.output[:, :-1] + self.output[:, -1:])[..., 0]

    def inputs(self, evidence: list[Evidence]) -> np.ndarray:
        """For each event: the ensemble's log odds, the windows' vote, a constant, and the features themselves."""
        standard = self.standardize([item.features for item in evidence])
        # Averaging probabilities keeps the ensemble unsure where its members disagree.
        members = self.member_log_odds(standard)
        forced, natural = (np.logaddexp.reduce(-np.logaddexp(0, sign * members)) for sign in (-1, 1))
        return np.column_stack([forced - natural, [item.vote for item in evidence], np.ones(len(standard)), standard])

    def p_forced(self, evidence: list[Evidence]) -> np.ndarray:
        return 0.5 + 0.5 * np.tanh(self.inputs(evidence) @ self.pooling / 2)

    def to_arrays(self) -> dict[str, np.ndarray]:
        return with_prefix(_PREFIX, asdict(self))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self | None:
        own = without_prefix(_PREFIX, arrays)
        if not own:
            return None
        stage = cls(**own)
        usual = dict(zip(stage.feature_names, stage.centre, strict=True))
        with np.errstate(all="ignore"):
            if not np.isfinite(stage.p_forced([Evidence(usual, np.empty(0))])[0] + stage.mahalanobis_distance(usual)):
                raise ValueError("the event stage gives no probability")
        return stage
