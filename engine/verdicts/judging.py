"""Forced, natural or inconclusive, and why."""

from dataclasses import dataclass

from engine.events.finder import Event
from engine.results import Nature, Verdict
from engine.verdicts.classifier import EventStage, Evidence, WindowStage, gather_evidence
from engine.verdicts.reasons import Reason, is_free_response, reasons_for

# Slower meters, such as SCADA's, fold the electromechanical band onto other frequencies.
SLOWEST_RATE_HZ = 2.0
# A verdict needs at least this probability.
SURE_ENOUGH = 0.6
# No simulation can vouch for more than this on a real grid.
MOST_SURE = 0.99
# Nor for more than this where the other kind can look just the same, however seldom it does in simulation.
MOST_SURE_OF_A_LIKENESS = 0.89

# Distances from the training events: one in thirty lies beyond the first, and one in a hundred beyond the second.
_UNUSUAL, _STRANGE, _FOREIGN = 0.8, 1.0, 2.0
_SURE_OF_THE_STRANGE = 0.95
_LEAST_MEASURED = 0.6
# With fewer cycles, a steady swing that shows no build-up and no harmonics could as well be an undamped mode.
_FEWEST_STEADY_CYCLES = 14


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


def judge(event: Event, stage: EventStage, window_stage: WindowStage, meter_rate_hz: float | None = None) -> Judgement:
    if caveat := too_slow(meter_rate_hz or event.differences.rate_hz) or _too_patchy(event):
        return Judgement("inconclusive", 0.5, caveat=caveat)
    evidence = gather_evidence(event, window_stage)
    # Without its onset, forcing is like a limit cycle. A mode that does not simply decay or grow is like the forcing
    # from a plant whose own controller is unstable.
    most_forced = MOST_SURE if event.start_s > event.differences.start_s else MOST_SURE_OF_A_LIKENESS
    most_natural = MOST_SURE if is_free_response(event, evidence.features) else MOST_SURE_OF_A_LIKENESS
    mahalanobis_distance = stage.mahalanobis_distance(evidence.features)
    if mahalanobis_distance > _UNUSUAL:
        most_forced = most_natural = MOST_SURE_OF_A_LIKENESS
    unbounded = stage.p_forced([evidence])[0]
    p_forced = float(unbounded.clip(round(1 - most_natural, 2), most_forced))
    leaning: Nature = "forced" if p_forced > 0.5 else "natural"
    reasons = tuple(sorted(reasons_for(event, evidence), key=lambda reason: reason.favours != leaning))
    if mahalanobis_distance > _FOREIGN or (
        mahalanobis_distance > _STRANGE and max(unbounded, 1 - unbounded) < _SURE_OF_THE_STRANGE
    ):
        caveat = "It is unlike 99% of the events that the detector learned from, so judge it by the reasons and tracks."
        return Judgement("inconclusive", min(max(p_forced, 1.01 - SURE_ENOUGH), SURE_ENOUGH - 0.01), reasons, caveat)
    if leaning == "forced" and _could_be_undamped(event, evidence):
        caveat = (
            f"Only {event.cycles:.0f} steady cycles, with no build-up and no harmonics, cannot tell forcing from an "
            "undamped mode. A longer record could."
        )
        return Judgement("inconclusive", min(p_forced, SURE_ENOUGH - 0.01), reasons, caveat)
    if max(p_forced, 1 - p_forced) < SURE_ENOUGH:
        return Judgement("inconclusive", p_forced, reasons, _why_undecided(event))
    return Judgement(leaning, p_forced, reasons)


def _too_patchy(event: Event) -> str | None:
    measured = event.track.band.measured[event.track.span].mean()
    if measured >= _LEAST_MEASURED:
        return None
    return f"{1 - measured:.0%} of the event is missing from the record, which is too much for a verdict."


def _could_be_undamped(event: Event, evidence: Evidence) -> bool:
    features = evidence.features
    builds_up = features["start_0.7"] < features["start_6"] - 0.2
    seen_whole = features["cycles_after"] > 1 or features["cycles_before"] > 1
    return event.cycles < _FEWEST_STEADY_CYCLES and not (builds_up or seen_whole or event.harmonics)


def _why_undecided(event: Event) -> str:
    if event.cycles < 20:
        return f"With only {event.cycles:.0f} cycles, the record fits forcing and a natural mode about equally well."
    if event.snr.max() < 100:
        return "The oscillation is too close to the noise for its shape to decide."
    if event.start_s <= event.differences.start_s:
        return "The record begins after the onset, which is what tells forcing from a limit cycle or a weak mode."
    return "The evidence points both ways: the record fits forcing and a natural mode about equally well."
