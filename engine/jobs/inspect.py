"""What a recording's files hold, and what is wrong with the data."""

from pathlib import Path
from typing import NotRequired

import numpy as np
from typing_extensions import TypedDict

from engine.context import Context
from engine.formats import ReadOptions
from engine.formats.channel_map import write_map
from engine.jobs import Job
from engine.results import Versioned
from engine.settings import RecordingFiles, setting
from engine.signals.readiness import TerminalState, terminal_states

MAP = "channels.csv"


class InspectSettings(ReadOptions):
    files: RecordingFiles = setting(..., "The files of one recording.", flag="files", min_length=1)


class InspectedChannel(TypedDict):
    name: str
    quantity: str
    unit: str
    mean: float | None
    missing: int
    bus: str | None
    branch: str | None
    # Or the sequence, where that is known.
    phase: NotRequired[str]


class Inspection(Versioned):
    """The file's own rows and channels; `derived` names those that preparation adds."""

    samples: int
    rate_hz: float
    duration_s: float
    start_time: str | None
    channels: list[InspectedChannel]
    derived: list[str]
    terminals: list[TerminalState]
    warnings: list[str]


def run(settings: InspectSettings, context: Context) -> Inspection:
    from engine.formats.catalog import open_reading
    from engine.formats.options import blaming
    from engine.signals.pipeline import Pipeline

    reading = open_reading(settings.files, settings)
    channels: list[InspectedChannel] = []
    for row, channel in enumerate(reading.channels):
        values = reading.values[[row]][0]
        values = values[np.isfinite(values)]
        channels.append(
            {
                "name": channel.name,
                "quantity": channel.quantity,
                "unit": channel.unit,
                "mean": float(values.mean()) if len(values) else None,
                "missing": len(reading.time_s) - len(values),
                "bus": channel.bus,
                "branch": channel.branch,
            }
        )
        if channel.phase:
            channels[-1]["phase"] = channel.phase
    with blaming(settings.files[0].name):
        prepared = Pipeline(reading)
        prepared.fill(None)
    if context and context.folder != Path():
        (context.folder / MAP).write_text(write_map(reading.channels), encoding="utf-8")
    return {
        "samples": len(reading.time_s),
        "rate_hz": reading.rate_hz,
        "duration_s": float(np.ptp(reading.time_s)),
        "start_time": reading.start_time.isoformat() if reading.start_time else None,
        "channels": channels,
        "derived": [channel.name for channel in prepared.channels if channel.derived],
        "terminals": terminal_states(prepared.channels),
        "warnings": [": ".join(filter(None, (finding.channel, finding.message))) for finding in prepared.findings],
    }


def describe(result: Inspection) -> str:
    width = max(len("Channel"), *(len(channel["name"]) for channel in result["channels"]))
    row = f"{{name:{width}}}" + "  {quantity:14}  {unit:6}  {mean:>12}  {missing:>8}  {place}"
    start = f", from {result['start_time']}" if result["start_time"] else ""
    lines = [
        f"{result['samples']:,} samples at {result['rate_hz']:g} Hz, {result['duration_s']:g} s{start}",
        "",
        row.format(name="Channel", quantity="Quantity", unit="Unit", mean="Mean", missing="Missing", place="Place"),
    ]
    for channel in result["channels"]:
        mean = "" if channel["mean"] is None else f"{channel['mean']:.6g}"
        place = ", ".join(filter(None, (channel["bus"], channel["branch"], channel.get("phase"))))
        lines.append(row.format(**{**channel, "mean": mean}, place=place).rstrip())
    lacking: dict[str, list[str]] = {}
    for terminal in result["terminals"]:
        if what := terminal["lacks_for_power"] or terminal["lacks_for_source"]:
            need = f"Needed for {'MW' if terminal['lacks_for_power'] else 'a source'}: {what}"
            lacking.setdefault(need, []).append(" ".join(filter(None, (terminal["bus"], terminal["branch"]))))
    needs = [f"{need}{_at(places)}." for need, places in lacking.items()]
    return "\n".join([*lines, "", *result["warnings"], *needs]).rstrip()


def _at(places: list[str]) -> str:
    return f" (at {places[0]}{f' and {len(places) - 1:,} more' * (len(places) > 1)})" * bool(places[0])


JOB = Job(
    "inspect",
    "Inspect a recording",
    "List a recording's channels, and what is wrong with its data.",
    InspectSettings,
    run,
    describe,
    queue=None,
    product=MAP,
)
