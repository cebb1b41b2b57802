"""HKD-SVM on whole events: the knowledge features and a DWT-CNN's of an event's course, through PCA and an SVM."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from engine.detection.array_encoder import ArrayEncoder
from engine.detection.settings import Wavelet
from engine.detection.svm import Projection, Svm, rbf_kernel
from engine.learning.arrays import with_prefix, without_prefix
from engine.verdicts.course import Course
from engine.verdicts.features import Features, event_features
from engine.verdicts.judging import Weighed
from engine.verdicts.views import STEPS, TRACKS, event_view

WAVELET: Wavelet = "db4"

_PREFIX = "whole_event."
# A team's event is moved until it has these log odds of its own class.
_WANTED_LOG_ODDS = 2.0
# The kernel of that move, on points whose mean squared length is one.
_REACH_GAMMA = 8.0
# The ridge on a team's event, and on an anchor. A looser fit to the team's events costs less on other kinds.
_EVENT_RIDGE, _ANCHOR_RIDGE = 0.7, 0.3


@dataclass(frozen=True)
class EventStage:
    network: Mapping[str, np.ndarray]
    projection: Projection
    # Its decision value is the log odds of forced.
    svm: Svm
    # Takes a point to a vector that is longer than one for one training event in a hundred.
    whitening: np.ndarray
    # Some of the training events, whose log odds a team's own events should move little.
    anchors: np.ndarray
    # What a team's events add to the log odds.
    correction: Svm | None = None

    def points(self, knowledge: np.ndarray, views: np.ndarray) -> np.ndarray:
        """Events by principal components, from their knowledge features and their views."""
        return self.projection(np.hstack([knowledge, self._encode(views)]))

    def weigh(self, course: Course, features: Features, vote: float | None) -> Weighed:
        point = self._point(course, features)
        taught = float(self.correction(point)[0]) if self.correction else 0.0
        return Weighed(float(self.svm(point)[0]), vote, taught, float(np.linalg.norm(point @ self.whitening)))

    def adapted(self, courses: Sequence[Course], votes: Sequence[float | None], forced: np.ndarray) -> Self:
        """Moved toward a team's labels near the team's events, by kernel ridge regression on what it gets wrong."""
        features, sign = [event_features(course) for course in courses], 2 * forced - 1
        points = np.vstack(list(map(self._point, courses, features)))
        log_odds = np.array([weighed.pooled for weighed in map(self.weigh, courses, features, votes)])
        wanted = sign * np.maximum(_WANTED_LOG_ODDS - sign * log_odds, 0)
        support = np.vstack([points, self.anchors])
        gamma = _REACH_GAMMA / np.mean(np.vecdot(self.anchors, self.anchors))
        ridge = np.repeat([_EVENT_RIDGE, _ANCHOR_RIDGE], [len(points), len(self.anchors)])
        weights = np.linalg.solve(
            rbf_kernel(support, support, gamma) + np.diag(ridge), np.r_[wanted, np.zeros(len(self.anchors))]
        )
        if self.correction:
            support, weights = np.vstack([support, self.correction.support]), np.r_[weights, self.correction.weights]
        return replace(self, correction=Svm(*(np.array(part, np.float32) for part in (support, weights, 0, gamma, 0))))

    def _point(self, course: Course, features: Features) -> np.ndarray:
        return self.points(features.as_vector()[None], event_view(course)[None])

    @cached_property
    def _encode(self) -> ArrayEncoder:
        return ArrayEncoder(self.network, WAVELET, STEPS)

    def to_arrays(self) -> dict[str, np.ndarray]:
        arrays = {"whitening": self.whitening, "anchors": self.anchors} | with_prefix("network.", self.network)
        for name in ("projection", "svm", "correction"):
            arrays |= with_prefix(f"{name}.", asdict(part)) if (part := getattr(self, name)) else {}
        return with_prefix(_PREFIX, arrays)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self | None:
        if not (own := without_prefix(_PREFIX, arrays)):
            return None
        network, projection, svm, correction = (
            without_prefix(f"{name}.", own) for name in ("network", "projection", "svm", "correction")
        )
        parts = Projection(**projection), Svm(**svm), own["whitening"], own["anchors"]
        stage = cls(network, *parts, Svm(**correction) if correction else None)
        # Parts that do not fit together fail here, and not on a user's event.
        with np.errstate(all="ignore"):
            point = stage.points(np.zeros((1, len(Features.__annotations__))), np.zeros((1, TRACKS, STEPS)))
            both = np.vstack([point, stage.anchors[:1]])
            log_odds = stage.svm(both) + (stage.correction(both) if stage.correction else 0)
            if not np.isfinite(log_odds.sum() + point @ stage.whitening).all():
                raise ValueError("the event stage gives no probability")
        return stage
