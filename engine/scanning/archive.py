"""A scan of a folder. It can be split in time among workers, and taken up again, with the same result."""

import hashlib
import shutil
import tempfile
from bisect import bisect
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from datetime import datetime
from itertools import groupby
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter
from pydantic_core import from_json

from engine.context import Context
from engine.diagnosis import listed
from engine.errors import InputError
from engine.events.blocks import Block
from engine.events.finder import LOWEST_HZ
from engine.events.seams import Outline, Piece, join_pieces
from engine.formats import ReadOptions
from engine.modes.tracking import track_modes
from engine.recording import Recording
from engine.results import result_json
from engine.scanning.analyst import Analyst, Sighting, scan_event
from engine.scanning.excerpts import write_excerpt
from engine.scanning.files import Entry, batches, list_recordings, read_batch
from engine.scanning.repeats import group_numbers
from engine.scanning.results import Findings, Problem, ScanResult
from engine.scanning.stream import Stream, when

EXCERPTS = "excerpts"

# Parts and checkpoints begin at multiples of this, where the longest blocks of a PMU's usual rates do.
_STRETCH_S = 9600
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
        work = _Work(entries, options, analyst or Analyst(), kept, excerpts)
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
        _together([each["findings"] for each in results]), first["files"], first["start_time"], first["end_time"]
    )


def _together(each: Sequence[Findings]) -> Findings:
    return {
        "pieces": [piece for found in each for piece in found["pieces"]],
        "windows": [window for found in each for window in found["windows"]],
        "problems": [problem for found in each for problem in found["problems"]],
    }


def _result(found: Findings, files: int, start_time: str, end_time: str) -> ScanResult:
    outlines = TypeAdapter(Outline)
    pieces = (
        Piece(outlines.validate_python(piece["outline"]), Sighting(piece["event"], piece["zero_s"], piece["excerpt"]))
        for piece in found["pieces"]
    )
    episodes = sorted(
        listed(list(join_pieces(pieces)), lambda sighting: sighting.event), key=lambda episode: episode.start_s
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
    held = sorted({n for e in entries for n in range(int(e.start_s // _STRETCH_S), int(e.end_s // _STRETCH_S) + 1)})
    edges_s = [-np.inf, *(float(held[len(held) * k // parts] * _STRETCH_S) for k in range(1, parts)), np.inf]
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


@dataclass
class _Work:
    """One pass over a stretch of the archive. Each finding belongs to a time, and is saved with that time's stretch."""

    entries: Sequence[Entry]
    options: ReadOptions
    analyst: Analyst
    kept: Path
    excerpts: bool
    _saved: list[Findings] = field(default_factory=list)
    _unsaved: list[tuple[float, Findings]] = field(default_factory=list)
    _known: list[Outline] = field(default_factory=list)

    def run(self, start_s: float, end_s: float, context: Context) -> Findings:
        self.kept.mkdir(parents=True, exist_ok=True)
        first_s, last_s = max(start_s, self.entries[0].start_s), min(end_s, max(entry.end_s for entry in self.entries))
        start_s = self._resume(start_s)
        stream = Stream(LOWEST_HZ, np.inf)
        for entry, part in self._parts(start_s) if start_s < end_s else ():
            if isinstance(part, dict):
                self._note(entry.start_s, start_s, {"pieces": [], "windows": [], "problems": [part]})
                continue
            self._take(stream, stream.feed(part), entry.name, start_s, end_s)
            context.progress(
                float(np.clip((part.time_s[-1] - first_s) / max(last_s - first_s, 1), 0, 1)), f"Scanning {entry.name}"
            )
            settled_s = min(stream.settled_s, end_s + _STRETCH_S) // _STRETCH_S * _STRETCH_S
            if min(settled_s, end_s) > start_s:
                start_s = self._save(start_s, min(settled_s, end_s))
            if start_s >= end_s:
                break
        else:
            self._take(stream, stream.finish(), self.entries[-1].name, start_s, end_s)
            if start_s < end_s:
                self._save(start_s, end_s)
        return _together(self._saved)

    def _parts(self, start_s: float) -> Iterator[tuple[Entry, Recording | Problem]]:
        """From far enough before `start_s` for the blocks' margins. The next files are read meanwhile."""
        lead_s = self._lead_s(start_s)
        first = next((n for n, entry in enumerate(self.entries) if entry.end_s >= start_s - lead_s), len(self.entries))
        # The file before tells whether there is a gap.
        groups = list(batches(self.entries))
        skipped = int(np.searchsorted(np.cumsum([len(group) for group in groups]), max(first, 1)))
        with ThreadPoolExecutor(1) as pool:
            coming = [pool.submit(read_batch, group, self.options) for group in groups[skipped : skipped + 1]]
            for following in [*groups[skipped + 1 :], []]:
                batch = coming.pop().result()
                coming.append(pool.submit(read_batch, following, self.options))
                while batch:
                    entry, read = batch.pop(0)
                    if isinstance(read, dict):
                        yield entry, read
                    else:
                        yield from (
                            (entry, part) for part in read if part.time_s[-1] >= min(start_s - lead_s, entry.end_s - 1)
                        )

    def _lead_s(self, start_s: float) -> float:
        """What `Stream` needs before a time, at the rate of the data there."""
        if not np.isfinite(start_s):
            return 0.0
        entry = next((entry for entry in self.entries if entry.end_s >= start_s), self.entries[-1])
        [(_, read)] = read_batch([entry], self.options)
        part = None if isinstance(read, dict) else next(read, None)
        return Stream.lead_s(part.rate_hz, LOWEST_HZ) if part else _STRETCH_S

    def _take(self, stream: Stream, blocks: Iterator[Block], name: str, start_s: float, end_s: float) -> None:
        for block in blocks:
            if start_s <= block.place_s < end_s:
                self._note(block.place_s, start_s, self._search(block))
            del block
        for window in stream.windows:
            time_s = datetime.fromisoformat(window["time"]).timestamp()
            self._note(time_s, start_s, {"pieces": [], "windows": [window], "problems": []})
        for time_s, message in stream.problems:
            self._note(time_s, start_s, {"pieces": [], "windows": [], "problems": [{"file": name, "message": message}]})
        stream.windows.clear()
        stream.problems.clear()

    def _note(self, time_s: float, start_s: float, found: Findings) -> None:
        if time_s >= start_s:
            self._unsaved.append((time_s, found))

    def _search(self, block: Block) -> Findings:
        found: Findings = {"pieces": [], "windows": [], "problems": []}
        pieces = self.analyst.sightings(block, self._known if self.excerpts else None)
        for piece in pieces:
            own, sighting, name = piece.outline, piece.content, None
            if isinstance(sighting.excerpt, Recording):
                mark = hashlib.sha256(repr((own.block, own.start_s, own.frequency_hz)).encode()).hexdigest()[:6]
                start = datetime.fromisoformat(when(own.start_s))
                name = f"{EXCERPTS}/{start:%Y%m%d_%H%M%S}_{own.frequency_hz:.3g}Hz_{mark}.csv"
                write_excerpt(sighting.excerpt, self.kept / name)
            found["pieces"].append(
                {"outline": asdict(own), "event": sighting.event, "zero_s": sighting.zero_s, "excerpt": name}
            )
        self._known = [own for own in self._known if own.end_s > block.start_s - _STRETCH_S] + [
            piece.outline for piece in pieces
        ]
        return found

    def _fingerprint(self, start_s: float, until_s: float) -> str:
        """Of all that the findings between two times depend on. An archive may grow at its end."""
        digest = hashlib.sha256(repr((start_s, self.options, self.excerpts, self.analyst.detector.version)).encode())
        first, last = (
            bisect(self.entries, time_s, key=lambda entry: entry.start_s)
            for time_s in (start_s - _STRETCH_S, until_s + _STRETCH_S)
        )
        for entry in self.entries[max(first - 1, 0) : last]:
            with suppress(OSError):
                digest.update(repr((entry.name, entry.start_s, entry.end_s, entry.paths[0].stat().st_size)).encode())
        return digest.hexdigest()

    def _save(self, start_s: float, until_s: float) -> float:
        done = sorted((each for each in self._unsaved if each[0] < until_s), key=lambda each: each[0])
        self._unsaved = [each for each in self._unsaved if each[0] >= until_s]
        text = result_json(
            {
                "until_s": repr(until_s),
                "fingerprint": self._fingerprint(start_s, until_s),
                "found": _together([found for _, found in done]),
            }
        )
        path = self.kept / f"{len(self._saved)}.json"
        path.with_suffix(".part").write_bytes(text)
        path.with_suffix(".part").replace(path)
        self._saved.append(from_json(text)["found"])
        return until_s

    def _resume(self, start_s: float) -> float:
        with suppress(OSError, ValueError):
            while saved := from_json((self.kept / f"{len(self._saved)}.json").read_bytes()):
                if saved["fingerprint"] != self._fingerprint(start_s, float(saved["until_s"])):
                    break
                start_s = float(saved["until_s"])
                self._saved.append(saved["found"])
        return start_s
