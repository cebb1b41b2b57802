"""How often the plant is named with no grid model, on nonlinear events that share no code with the engine."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from benchmarks.multimachine.events import PlantEvent, simulate
from benchmarks.report import Figure
from engine.diagnosis import diagnose
from engine.diagnosis_results import DiagnosedEvent
from engine.localization.results import LocatedEvent
from engine.localization.sources import locate
from engine.recording import Quantity, Recording
from engine.signals.preparation import prepare

# Another seed guided the method.
SEED = 977
_ANGLES = (Quantity.VOLTAGE_ANGLE, Quantity.CURRENT_ANGLE)


def run(quick: bool) -> Iterator[Figure]:
    yield from figures(simulate(33 if quick else 220, SEED))


def figures(events: Sequence[PlantEvent]) -> Iterator[Figure]:
    # For each measure and event: whether we were right and, for some measures, whether the largest swing was.
    results: defaultdict[str, list[tuple[bool, ...]]] = defaultdict(list)
    for number, truth in enumerate(events):
        if not truth.source_bus and truth.kind != "cyclic load":
            continue
        recording = prepare(truth.recording)
        event = next(iter(diagnose(recording).events), None)
        if not truth.source_bus:
            results["a cyclic load is said to be in the grid"].append((_origin(event) == "grid",))
            continue
        largest = event["line_mw"][0]["bus"] if event and event["line_mw"] else None
        outcome = _names(event, truth.source_bus), largest == truth.source_bus
        results["the plant first"].append(outcome)
        results[f"the plant first, {truth.kind}"].append(outcome)
        if event and outcome[0]:
            results["its side right too"].append((event["sources"][0].get("side") == truth.side,))

        buses = sorted({channel.bus for channel in recording.channels if channel.bus})
        other = [bus for bus in buses if bus != truth.source_bus][number % (len(buses) - 1)]
        for title, bus, origin in (("the source's", truth.source_bus, "plant"), ("another plant's", other, "grid")):
            alone = _located(_only(truth.recording, [c.bus == bus for c in truth.recording.channels]), event)
            results[f"{title} PMU alone says from the {origin}"].append((_origin(alone) == origin,))
        relative = _against(truth.recording, buses[number % len(buses)])
        bare = _only(relative, [channel.quantity is not Quantity.FREQUENCY for channel in relative.channels])
        for title, given in (("", relative), (" and no frequencies", bare)):
            named = _names(_located(given, event), truth.source_bus)
            results[f"the plant first, with angles against a reference bus{title}"].append((named,))
    for measure, outcomes in sorted(results.items()):
        ours, *baseline = 100 * np.mean(outcomes, axis=0)
        note = f"{len(outcomes)} events"
        yield Figure(f"No model: {measure}", ours, "%", baseline[0] if baseline else None, "the largest swing", note)


def _names(event: LocatedEvent | None, bus: str) -> bool:
    return event is not None and [(one["bus"], one["beyond"]) for one in event["sources"][:1]] == [(bus, None)]


def _origin(event: LocatedEvent | None) -> str | None:
    return event["localization"].get("origin") if event else None


def _located(recording: Recording, event: DiagnosedEvent | None) -> LocatedEvent | None:
    """With the span and frequency that all the PMUs gave."""
    if not event:
        return None
    span = event["start_s"], event["end_s"], event["frequency_hz"]
    return locate(prepare(recording), *span, natural=event["verdict"] == "natural")


def _only(recording: Recording, kept: list[bool]) -> Recording:
    channels = tuple(channel for channel, keep in zip(recording.channels, kept, strict=True) if keep)
    return replace(recording, channels=channels, values=recording.values[kept])


def _against(recording: Recording, bus: str) -> Recording:
    kinds = [(channel.quantity, channel.bus) for channel in recording.channels]
    values, angles = recording.values.copy(), [quantity in _ANGLES for quantity, _ in kinds]
    values[angles] = (values[angles] - values[kinds.index((Quantity.VOLTAGE_ANGLE, bus))] + 180) % 360 - 180
    return replace(recording, values=values)
