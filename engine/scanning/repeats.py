"""Which events are repeats of one oscillation: the same frequency, the same shape and the same source."""

from collections.abc import Sequence

import numpy as np

from engine.diagnosis_results import DiagnosedEvent

# A mode's frequency moves with the dispatch, and a few cycles measure it roughly. Forcing keeps closer to its own.
_FREQUENCY_SHARE, _FORCED_FREQUENCY_SHARE = 0.08, 0.03
# The least modal assurance criterion, which is 1 for the same shape and 0 for unrelated ones.
_LEAST_LIKENESS = 0.6
# Shapes that agree this well in several places outweigh two different guesses at the source.
_IDENTICAL = 0.995


def same_oscillation(one: DiagnosedEvent, other: DiagnosedEvent) -> bool:
    """Whether two events, of any diagnoses or scans, agree in frequency, shape and source."""
    verdicts = {one["verdict"], other["verdict"]}
    share = _FORCED_FREQUENCY_SHARE if "forced" in verdicts else _FREQUENCY_SHARE
    if abs(np.log(one["frequency_hz"] / other["frequency_hz"])) > share:
        return False
    # Whatever kicks a mode, it is the same mode.
    sources_differ = "natural" not in verdicts and len({_sure_source(one), _sure_source(other)} - {None}) > 1
    likeness = [_likeness(shape(one), shape(other)) for shape in (_mode_shape, _largest_swings)]
    if sources_differ:
        return len(one["mode_shape"]) > 2 and min(likeness) >= _IDENTICAL
    return max(likeness) >= _LEAST_LIKENESS


def group_numbers(events: Sequence[DiagnosedEvent]) -> list[int]:
    """For each event, a number from 1 that it shares with its repeats. It joins the group that it is most like."""
    groups: list[list[DiagnosedEvent]] = []
    numbers = []
    for event in events:
        # A group's first and latest events speak for it, so that it can follow a slow drift.
        fits = [
            (abs(member["frequency_hz"] - event["frequency_hz"]), number)
            for number, group in enumerate(groups)
            for member in (group[0], *group[-3:])
            if same_oscillation(event, member)
        ]
        if not fits:
            groups.append([])
        number = min(fits)[1] if fits else len(groups) - 1
        groups[number].append(event)
        numbers.append(number + 1)
    return numbers


def _sure_source(event: DiagnosedEvent) -> str | None:
    is_sure = event["sources"] and event["localization"]["confidence"] in ("high", "medium")
    return event["sources"][0]["bus"] if is_sure else None


def _mode_shape(event: DiagnosedEvent) -> dict[str, complex]:
    return {at["channel"]: at["magnitude"] * np.exp(1j * np.radians(at["phase_deg"])) for at in event["mode_shape"]}


def _largest_swings(event: DiagnosedEvent) -> dict[str, complex]:
    """A faint repeat may have its mode shape in another quantity, and still share these."""
    alike = [at for at in event["channels"] if at["unit"] == event["unit"]]
    return {at["name"]: at["amplitude"] * np.exp(1j * np.radians(at["phase_deg"])) for at in alike}


def _likeness(one: dict[str, complex], other: dict[str, complex]) -> float:
    shared = sum(one[name] * other[name].conjugate() for name in one.keys() & other.keys())
    first, second = (sum(abs(phasor) ** 2 for phasor in shape.values()) for shape in (one, other))
    return abs(shared) ** 2 / (first * second) if first * second else 0.0
