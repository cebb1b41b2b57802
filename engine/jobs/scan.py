"""Find the oscillations and track the modes in a folder of recordings."""

import hashlib
import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Self

from platformdirs import user_cache_path
from pydantic import model_validator

from engine.context import Context
from engine.jobs import Job
from engine.jobs.diagnose import COLUMNS, ModelSettings
from engine.scanning.results import ScanResult
from engine.settings import setting
from engine.tables import write_table

_COLUMNS = ("start_time", "end_time", *COLUMNS[2:], "group", "excerpt", "summary")
_LISTED = 200


class ScanSettings(ModelSettings):
    folder: Path = setting(..., "The folder of recordings, with its subfolders.", flag="folder")
    excerpts: bool = setting(True, "Keep each event's stretch of the data, as a file that opens as a recording.")
    part: int = setting(1, "Which of the stretches of time to scan.", advanced=True, ge=1)
    parts: int = setting(1, "How many stretches of time the archive is split into.", advanced=True, ge=1, le=10_000)

    @model_validator(mode="after")
    def _is_one_of_the_parts(self) -> Self:
        if self.part > self.parts:
            raise ValueError(f"there is no part {self.part} of {self.parts}")
        return self


def run(settings: ScanSettings, context: Context) -> ScanResult:
    from engine.detection.detector import load_detector
    from engine.grids import load_grid
    from engine.scanning.analyst import Analyst
    from engine.scanning.archive import scan

    grid = load_grid(settings.grid) if settings.grid else None
    analyst = Analyst(load_detector(settings.detector), grid, settings.localizer_folder, settings.names_by_meter)
    # A command has no run to keep its checkpoints with, so the same command finds them in the user's cache.
    command = hashlib.sha256(repr((settings.folder.resolve(), settings)).encode()).hexdigest()
    cached = user_cache_path("oscweb") / "scans" / command
    resumable = replace(context, checkpoints=context.checkpoints or cached)
    share = {"part": settings.part, "parts": settings.parts}
    result = scan(settings.folder, settings, analyst, excerpts=settings.excerpts, context=resumable, **share)
    if result["events"]:
        write_table(context.folder / "events.csv", result["events"], _COLUMNS)
    shutil.rmtree(cached, ignore_errors=True)
    return result


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def describe(result: ScanResult) -> str:
    events, problems = result["events"], result["problems"]
    repeats = Counter(event["group"] for event in events)
    span = f"{_counted(result['files'], 'file')} from {result['start_time']} to {result['end_time']}"
    lines = [f"Scanned {span}: {_counted(len(events), 'event')} in {_counted(len(repeats), 'group')}."]
    if events:
        lines += ["", f"{'Start':31}Lasts s       Hz  Verdict       Group  Amplitude"]
    for event in events[:_LISTED]:
        size = "{amplitude:.3g} {unit} on {channel}".format_map(event)
        source = "".join(f"; likeliest source {source['bus']}" for source in event["sources"][:1])
        lines.append(
            f"{event['start_time']:29}{event['end_s'] - event['start_s']:9.0f}{event['frequency_hz']:9.4g}  "
            f"{event['verdict']:14}{event['group']:5}  {size}{source}"
        )
    lines += [""] * bool(result["modes"])
    for mode in result["modes"]:
        known = [(at["damping_percent"], at["time"]) for at in mode["track"] if at["damping_percent"] is not None]
        if known:
            usual, (least, time) = sorted(known)[len(known) // 2][0], min(known)
            lines.append(f"Mode at {mode['frequency_hz']:.3g} Hz: {usual:.1f}% damping; lowest {least:.1f}% at {time}.")
    lines += [""] * bool(problems) + [f"{problem['file']}: {problem['message']}" for problem in problems[:_LISTED]]
    if max(len(events), len(problems)) > _LISTED:
        lines.append("... and more; --json or --out gives all of them.")
    return "\n".join(lines)


JOB = Job(
    "scan",
    "Scan an archive",
    "Find the oscillations and track the modes in a folder of recordings, taken as one stream in clock time.",
    ScanSettings,
    run,
    describe,
    queue="training",
    imports=("engine.grids", "engine.scanning.archive"),
)
