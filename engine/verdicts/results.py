"""What a diagnosis says of an event's nature."""

from typing_extensions import TypedDict

from engine.results import Nature, Verdict


class StatedReason(TypedDict):
    text: str
    favours: Nature


class JudgedEvent(TypedDict):
    """`caveat` says why the verdict is inconclusive."""

    verdict: Verdict
    p_forced: float
    reasons: list[StatedReason]
    caveat: str | None
