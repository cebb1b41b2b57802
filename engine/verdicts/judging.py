"""Forced, natural or inconclusive, and why."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from engine.recording import SLOWEST_RATE_HZ
from engine.results import Nature, Verdict
from engine.verdicts.course import Course, Sighting, trace
from engine.verdicts.features import Features, event_features
from engine.verdicts.reasons import Picture, Reason

# A verdict needs at least this probability.
SURE_ENOUGH = 0.6
# No simulation can vouch for more than this on a real grid.
MOST_SURE = 0.99
# Nor for more than this where the other kind can look just the same, however seldom it does in simulation.
MOST_SURE_OF_A_LIKENESS = 0.89

# Mahalanobis distances from the training events, of which one in a hundred lies beyond the first.
_UNUSUAL, _FOREIGN = 1.0, 2.0
_LEAST_MEASURED = 0.6
# An onset is in the record if this many cycles come before it.
_QUIET_CYCLES = 1
# With fewer cycles, a steady swing that shows no build-up and no harmonics could as well be an undamped mode.
_FEWEST_STEADY_CYCLES = 14
_BUILDS_FROM = 0.4
# A live stream's first look at a swing has fewer cycles than this, and its edges alone can take off these nepers.
_EARLY_CYCLES, _EARLY_DECAY = 12, 0.5
# Below these, in cycles and in amplitude over the noise, an event's shape says little.
_FEW_CYCLES, _FAINT = 20, 5

# Forcing seldom drifts along one exponential by this many nepers, or by less with a scatter of only this share.
_PLAIN_CHANGE, _PLAIN_MISFIT = 1.0, 0.015
# A fault makes this many times an event's own activity.
_PLAIN_FAULT = 5
# A team's own events that move the log odds this far overrule a doubt about the onset.
_TAUGHT = 0.5
# The course and the window see the same data, so their log odds do not simply add.
_COURSE_WEIGHT, _VOTE_WEIGHT = 0.7, 0.8
_NO_ONSET = "The record begins after the onset, which is what tells forcing from a limit cycle or a weak mode."


class Weighed(NamedTuple):
    """Log odds of forced from the course, from a window around the onset if one fits, and from a team's own events."""

    course: float
    vote: float | None
    taught: float
    # Mahalanobis's, from the training events.
    distance: float

    @property
    def pooled(self) -> float:
        """The course and the window err on different events."""
        read = self.course if self.vote is None else _COURSE_WEIGHT * self.course + _VOTE_WEIGHT * self.vote
        return read + self.taught


Weigh = Callable[[Course, Features], Weighed]


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    p_forced: float
    reasons: tuple[Reason, ...] = ()
    # Why it is inconclusive.
    caveat: str | None = None


def too_slow(rate_hz: float) -> str | None:
    if rate_hz >= SLOWEST_RATE_HZ:
        return None
    return (
        f"One sample every {1 / rate_hz:.3g} s is too slow for a verdict: a faster oscillation would appear here at a "
        f"false frequency. A verdict needs at least {SLOWEST_RATE_HZ:g} samples a second."
    )


def judge(sighting: Sighting, weigh: Weigh, meter_rate_hz: float | None = None) -> Judgement:
    """The verdict on the whole oscillation of which `sighting` may be only a part."""
    if caveat := too_slow(meter_rate_hz or sighting.recording.rate_hz):
        return Judgement("inconclusive", 0.5, caveat=caveat)
    course = trace(sighting)
    if (measured := course.measured[course.span].mean()) < _LEAST_MEASURED:
        caveat = f"{1 - measured:.0%} of the event is missing from the record, which is too much for a verdict."
        return Judgement("inconclusive", 0.5, caveat=caveat)
    features = event_features(course)
    picture, weighed = Picture(course, features), weigh(course, features)
    # Without its onset, or at full size at once after a fault, forcing is like a limit cycle. A mode that does not
    # simply decay or grow is like the forcing from a plant whose own controller is unstable.
    usual = weighed.distance < _UNUSUAL
    most_forced = MOST_SURE if usual and _shows_onset(features) and not picture.is_thrown else MOST_SURE_OF_A_LIKENESS
    most_natural = MOST_SURE if usual and picture.free_change else MOST_SURE_OF_A_LIKENESS
    p_forced = float(np.clip(expit(weighed.pooled), round(1 - most_natural, 2), most_forced))
    leaning: Nature = "forced" if p_forced > 0.5 else "natural"
    reasons = tuple(sorted(picture.reasons(sighting.start_s), key=lambda reason: reason.favours != leaning))
    if caveat := _doubt(picture, leaning, weighed):
        return Judgement("inconclusive", min(max(p_forced, 1.01 - SURE_ENOUGH), SURE_ENOUGH - 0.01), reasons, caveat)
    return Judgement(leaning, p_forced, reasons)


def _shows_onset(features: Features) -> bool:
    return features.cycles_before >= _QUIET_CYCLES


def _is_plainly_natural(picture: Picture) -> bool:
    """Whether the course alone rules out forcing, whose size may drift."""
    change, features = abs(picture.free_change), picture.features
    clean = change > _PLAIN_CHANGE or features.misfit < _PLAIN_MISFIT * change
    return clean or picture.gathers_pace or picture.is_noise_driven or features.disturbance > _PLAIN_FAULT


def _doubt(picture: Picture, leaning: Nature, weighed: Weighed) -> str | None:
    features = picture.features
    if weighed.distance > _FOREIGN:
        return "It is unlike the events that the detector learned from, so judge it by the reasons and tracks."
    bare = not (_shows_onset(features) or features.cycles_after >= _QUIET_CYCLES or features.rise_from < _BUILDS_FROM)
    if leaning == "forced" and bare and features.cycles < _FEWEST_STEADY_CYCLES and not features.strongest_harmonic:
        return (
            f"Only {features.cycles:.0f} steady cycles, with no build-up and no harmonics, cannot tell forcing from an "
            "undamped mode. A longer record could."
        )
    if leaning == "natural" and not (
        _shows_onset(features) or _is_plainly_natural(picture) or weighed.taught < -_TAUGHT
    ):
        return _NO_ONSET
    just_begun = _shows_onset(features) and features.cycles_after < _QUIET_CYCLES and features.cycles < _EARLY_CYCLES
    if leaning == "natural" and just_begun and picture.free_change > -_EARLY_DECAY:
        return "The record ends early in its rise, when forcing and an unstable mode still look alike."
    if expit(abs(weighed.pooled)) >= SURE_ENOUGH:
        return None
    if features.cycles < _FEW_CYCLES:
        return f"With only {features.cycles:.0f} cycles, the record fits forcing and a natural mode about equally well."
    if features.noise > 1 / _FAINT:
        return "The oscillation is too close to the noise for its shape to decide."
    if not _shows_onset(features):
        return _NO_ONSET
    return "The evidence points both ways: the record fits forcing and a natural mode about equally well."
