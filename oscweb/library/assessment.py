"""What a diagnosed event means for an operator: when it was, how severe it is, and what is usually done about it."""

from dataclasses import dataclass
from datetime import datetime

from engine import recording as signals
from engine.diagnosis_results import DiagnosedEvent
from engine.localization.results import Source
from engine.recording import Quantity
from oscweb.accounts.models import Project
from oscweb.library.models import Recording
from oscweb.runs.templatetags.charts import number

SUBSYNCHRONOUS_FROM_HZ = 5
# The project's threshold holds for Mvar as for MW. Its usual 20 MW stands for 1% of a voltage, peak to peak.
VOLTAGE_SHARE_PER_MW = 0.01 / 20
REMEDY_BY_SOURCE = {
    "governor": "Have the plant check the unit's governor, valves and, for a hydro unit, whether it is running in its "
    "rough zone. Move its output or put the governor on manual; take the unit off line if the swing persists.",
    "exciter": "Have the plant check the unit's voltage regulator, limiters and stabilizer. Switch the regulator to "
    "manual or to its standby channel; take the unit off line if the swing persists.",
    "load": "Find the cyclic load at that bus, such as a mill, furnace, compressor or data centre, and have it change "
    "its cycle or disconnect.",
    "inverter": "Have the plant check its plant controller and inverter settings against the present grid strength. "
    "Curtail it or change its control mode until they are retuned.",
    "unstable control": "An unstable control grows by itself until it meets a limit or trips the plant. Curtail that "
    "plant or take it off line, bypass any series capacitor next to it, and restore lines that are out. Then have its "
    "maker retune the PLL and the current, power and voltage loops for the weakest grid that it can see. Check nearby "
    "turbine shafts for torsional stress.",
    "poor damping": "Reduce that machine's output, and check that its stabilizer is in service and tuned.",
}
REMEDY_BY_VERDICT = {
    "forced": "A forced oscillation ends when its source is corrected or disconnected; adding damping only reduces it.",
    "natural": "A natural oscillation is met with damping: reduce transfers across the path that swings, restore lines "
    "that are out, raise voltage support, and check that stabilizers are in service.",
    "inconclusive": "The remedies differ, so settle the kind first: get a longer record that includes the onset, and "
    "ask the plants nearest the largest swing about changes at that time.",
}
SUBSYNCHRONOUS_REMEDY = (
    "At this frequency, suspect converter controls acting on a weak or series-compensated grid: bypass the series "
    "capacitor or curtail the plant, and check nearby turbine shafts for torsional stress."
)


@dataclass(frozen=True)
class Severity:
    level: str
    reasons: list[str]


class RankedSource(Source):
    # In the order of the event's methods.
    by_method: list[float | None]


class AssessedEvent(DiagnosedEvent):
    """An event with what pages and reports add."""

    rank: int
    clock: dict[str, str | None]
    severity: Severity
    remedies: list[str]
    ranked_sources: list[RankedSource]


def severity_of(event: DiagnosedEvent, project: Project) -> Severity:
    """Severe when it is past both of the project's thresholds, moderate when past one."""
    damping, limit_percent = event["damping_percent"], project.damping_threshold_percent
    large, size = _size(event, project.amplitude_threshold_mw)
    # A forced oscillation does not die away by itself, whatever damping is fitted to it.
    lasting = True if event["verdict"] == "forced" else None if damping is None else damping < limit_percent
    if event["verdict"] == "forced":
        decay = "Being forced, it lasts as long as its source does."
    elif damping is None:
        decay = "Its damping could not be measured."
    else:
        decay = (
            f"Its damping, {damping:.1f}%, is {'below' if lasting else 'not below'} the {limit_percent:g}% threshold."
        )
    level = ["minor", "moderate", "severe"][bool(large) + bool(lasting)]
    if None in (large, lasting):
        level = "at least moderate" if large or lasting else "not known"
    return Severity(level, [size, decay])


def _size(event: DiagnosedEvent, limit_mw: float) -> tuple[bool | None, str]:
    """Whether any swing is past its threshold, and a sentence on the one that is furthest that way."""
    # Diagnoses of the first release have only the lines' megawatts.
    swings = [(2 * line["amplitude_mw"], limit_mw, "MW") for line in event["line_mw"][:1]]
    for swing in event.get("swings", []):
        is_voltage = swing["quantity"] == Quantity.VOLTAGE
        limit = limit_mw * VOLTAGE_SHARE_PER_MW * swing["level"] if is_voltage else limit_mw
        swings.append((2 * swing["amplitude"], limit, swing["unit"]))
    if not swings:
        return (
            None,
            "Its size cannot be set against the threshold, since no channel gives MW, Mvar or kV.",
        )
    size, limit, unit = max(swings, key=lambda swing: swing[0] / (swing[1] or 1e-9))
    side = "above" if size > limit else "within"
    words = f"Its largest swing, {number(size)} {unit} peak to peak, is {side} the {limit:.4g} {unit} threshold."
    return size > limit, words


def remedies_for(event: DiagnosedEvent) -> list[str]:
    kinds = [source["kind"] or "" for source in event["sources"] if source["active"]]
    # Stabilizers and transfers are the wrong advice there.
    if "unstable control" in kinds:
        return [REMEDY_BY_SOURCE["unstable control"]]
    remedies = [REMEDY_BY_VERDICT[event["verdict"]], *filter(None, map(REMEDY_BY_SOURCE.get, dict.fromkeys(kinds)))]
    return remedies + [SUBSYNCHRONOUS_REMEDY] * (event["frequency_hz"] >= SUBSYNCHRONOUS_FROM_HZ)


def shown_time(recording: Recording, time_s: float) -> str | None:
    """In the recording's own zone."""
    if (start := recording.signal.start_time) is None:
        return None
    try:
        moment = datetime.fromisoformat(signals.clock_time(start, time_s))
    except OverflowError:
        return None
    return f"{moment:%Y-%m-%d %H:%M:%S.%f}"[:-3] + f" {moment:%Z}".rstrip()


clock_time = shown_time


def assessed_events(recording: Recording) -> list[AssessedEvent]:
    return [_assessed(recording, event, rank) for rank, event in enumerate(recording.found_events)]


def _assessed(recording: Recording, event: DiagnosedEvent, rank: int) -> AssessedEvent:
    times_s = {"start": event["start_s"], "peak": event["peak_s"], "end": event["end_s"]}
    methods = [method["name"] for method in event["localization"]["methods"]]
    return {
        **event,
        "rank": rank,
        "clock": {name: shown_time(recording, time_s) for name, time_s in times_s.items()},
        "severity": severity_of(event, recording.project),
        "remedies": remedies_for(event),
        "ranked_sources": [
            {**source, "by_method": [source["methods"].get(name) for name in methods]} for source in event["sources"]
        ],
    }
