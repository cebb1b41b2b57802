"""A scan of a folder. It can be split in time among workers, and taken up again, with the same result."""

import shutil
import tempfile
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter

from engine.context import Context
from engine.diagnosis import listed
from engine.errors import InputError
from engine.events.seams import Outline, Piece, join_pieces
from engine.formats import ReadOptions
from engine.modes.tracking import track_modes
from engine.scanning.analyst import Analysis, Analyst, scan_event
from engine.scanning.files import Entry, list_recordings
from engine.scanning.repeats import group_numbers
from engine.scanning.results import Findings, Problem, ScanResult
from engine.scanning.stream import when
from engine.scanning.stretches import STRETCH_S, Pass, together

# If more of the names than this share are out of order, they were never meant to be in order.
_MOST_LATE_SHARE = 0.1


def scan(
    folder: Path | str,
    options: ReadOptions | None = None,
    analyst: Analyst | None = None,
    *,
    excerpts: bool = False,
    part: int = 1,
    parts: int = 1,
    context: Context | None = None,
) -> ScanResult:
    """Find the oscillations and track the modes in a folder of recordings, taken as one stream in clock time.

    Args:
        folder: Of any size, with subfolders, in any formats that OscWeb reads.
        options: What the files do not say themselves, such as their time zone.
        analyst: The detector and the grid; the starter and no grid unless given.
        excerpts: Whether to write each event's excerpt under `context.folder`.
        part, parts: Scan only this one, from 1, of so many stretches of time. `merged` joins their results.
        context: With `checkpoints`, a scan that was cut short goes on from where it was.

    Example:
        for event in scan("archive")["events"]:
            print(event["start_time"], event["summary"])
    """
    options, context = options or ReadOptions(), context or Context()
    entries, problems = list_recordings(
        Path(folder), options, lambda done: context.progress(0.05 * done, "Listing the files")
    )
    if not entries:
        cause = f"; {problems[0]['file']}: {problems[0]['message']}" if problems else ""
        raise InputError(f"{Path(folder).name}: it holds no recording with clock times{cause}")
    with tempfile.TemporaryDirectory() as scratch:
        kept = (context.checkpoints or Path(scratch)) / f"scan-{part}-of-{parts}"
        work = Pass(entries, options, analyst or Analyst(), kept, excerpts)
        found = work.run(*_share(entries, part, parts), context.stage(0.05, 1))
        found["problems"][:0] = [*problems, *_late(entries)] if part == 1 else []
        span = when(entries[0].start_s), when(max(entry.end_s for entry in entries))
        result = _result(found, len({entry.name for entry in entries}), *span)
        if parts > 1:
            result["findings"] = found
        # In a part, any piece may turn out to stand for its event.
        for name in {each["excerpt"] or "" for each in (found["pieces"] if parts > 1 else result["events"])} - {""}:
            (context.folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(kept / name, context.folder / name)
    return result


def merged(results: Sequence[ScanResult]) -> ScanResult:
    """The result of a whole scan from those of all its parts, in order. It is the same as one worker's."""
    if len(results) == 1:
        return results[0]
    first = results[0]
    return _result(
        together([each["findings"] for each in results]), first["files"], first["start_time"], first["end_time"]
    )


def _result(found: Findings, files: int, start_time: str, end_time: str) -> ScanResult:
    outlines = TypeAdapter(Outline)
    pieces = (
        Piece(outlines.validate_python(piece["outline"]), Analysis(piece["event"], piece["zero_s"], piece["excerpt"]))
        for piece in found["pieces"]
    )
    episodes = sorted(
        listed(list(join_pieces(pieces)), lambda analysis: analysis.event), key=lambda episode: episode.start_s
    )
    events = [scan_event(episode)[0] for episode in episodes]
    for event, group in zip(events, group_numbers(events), strict=True):
        event["group"] = group
    modes = track_modes(sorted(found["windows"], key=lambda window: window["time"]))
    return {
        "events": events,
        "modes": modes,
        "problems": found["problems"],
        "files": files,
        "start_time": start_time,
        "end_time": end_time,
    }


def _share(entries: Sequence[Entry], part: int, parts: int) -> tuple[float, float]:
    """The times that a part answers for. Each part gets as many of the stretches that hold data."""
    held = sorted({n for e in entries for n in range(int(e.start_s // STRETCH_S), int(e.end_s // STRETCH_S) + 1)})
    edges_s = [-np.inf, *(float(held[len(held) * k // parts] * STRETCH_S) for k in range(1, parts)), np.inf]
    return edges_s[part - 1], edges_s[part]


def _late(entries: Sequence[Entry]) -> list[Problem]:
    """The files whose names put them after later ones."""
    late: list[Problem] = []
    for _, own in groupby(
        sorted(entries, key=lambda entry: (Path(entry.name).parent, entry.name)), lambda e: Path(e.name).parent
    ):
        latest_s = -np.inf
        for entry in own:
            if entry.end_s < latest_s:
                message = f"It came late or out of order, and was taken at its own time, {when(entry.start_s)}."
                late.append({"file": entry.name, "message": message})
            latest_s = max(latest_s, entry.start_s)
    return late if len(late) <= max(_MOST_LATE_SHARE * len(entries), 3) else []
