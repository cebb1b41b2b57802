"""One pass over a stretch of an archive, which saves what it finds as it goes."""

import hashlib
from bisect import bisect
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from datetime import datetime
from pathlib import Path

import numpy as np
from pydantic_core import from_json

from engine.context import Context
from engine.events.blocks import Block
from engine.events.finder import LOWEST_HZ
from engine.events.seams import Outline
from engine.formats import ReadOptions
from engine.modes.results import ModeWindow
from engine.recording import Recording
from engine.results import result_json
from engine.scanning.analyst import Analyst
from engine.scanning.excerpts import write_excerpt
from engine.scanning.files import Entry, batches, read_batch
from engine.scanning.results import Findings, Problem
from engine.scanning.stream import Stream, when

EXCERPTS = "excerpts"

# Parts and checkpoints begin at multiples of this, where the longest blocks of a PMU's usual rates do.
STRETCH_S = 9600


def _findings(windows: Sequence[ModeWindow] = (), problems: Sequence[Problem] = ()) -> Findings:
    return {"pieces": [], "windows": list(windows), "problems": list(problems)}


def together(each: Sequence[Findings]) -> Findings:
    return {
        "pieces": [piece for found in each for piece in found["pieces"]],
        "windows": [window for found in each for window in found["windows"]],
        "problems": [problem for found in each for problem in found["problems"]],
    }


@dataclass
class Pass:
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
                self._note(entry.start_s, start_s, _findings(problems=[part]))
                continue
            self._take(stream, stream.feed(part), entry.name, start_s, end_s)
            context.progress(
                float(np.clip((part.time_s[-1] - first_s) / max(last_s - first_s, 1), 0, 1)), f"Scanning {entry.name}"
            )
            settled_s = min(stream.settled_s, end_s + STRETCH_S) // STRETCH_S * STRETCH_S
            if min(settled_s, end_s) > start_s:
                start_s = self._save(start_s, min(settled_s, end_s))
            if start_s >= end_s:
                break
        else:
            self._take(stream, stream.finish(), self.entries[-1].name, start_s, end_s)
            if start_s < end_s:
                self._save(start_s, end_s)
        return together(self._saved)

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
                    entry, parts = batch.pop(0)
                    needed_s = min(start_s - lead_s, entry.end_s - 1)
                    yield from ((entry, p) for p in parts if isinstance(p, dict) or p.time_s[-1] >= needed_s)

    def _lead_s(self, start_s: float) -> float:
        """What `Stream` needs before a time, at the rate of the data there."""
        if not np.isfinite(start_s):
            return 0.0
        entry = next((entry for entry in self.entries if entry.end_s >= start_s), self.entries[-1])
        [(_, read)] = read_batch([entry], self.options)
        part = next((part for part in read if isinstance(part, Recording)), None)
        return Stream.lead_s(part.rate_hz, LOWEST_HZ) if part else STRETCH_S

    def _take(self, stream: Stream, blocks: Iterator[Block], name: str, start_s: float, end_s: float) -> None:
        for block in blocks:
            if start_s <= block.place_s < end_s:
                self._note(block.place_s, start_s, self._search(block))
            del block
        for window in stream.windows:
            time_s = datetime.fromisoformat(window["time"]).timestamp()
            self._note(time_s, start_s, _findings(windows=[window]))
        for time_s, message in stream.problems:
            self._note(time_s, start_s, _findings(problems=[{"file": name, "message": message}]))
        stream.windows.clear()
        stream.problems.clear()

    def _note(self, time_s: float, start_s: float, found: Findings) -> None:
        if time_s >= start_s:
            self._unsaved.append((time_s, found))

    def _search(self, block: Block) -> Findings:
        found = _findings()
        pieces = self.analyst.analyses(block, self._known if self.excerpts else None)
        for piece in pieces:
            own, analysis, name = piece.outline, piece.content, None
            if isinstance(analysis.excerpt, Recording):
                mark = hashlib.sha256(repr((own.block, own.start_s, own.frequency_hz)).encode()).hexdigest()[:6]
                start = datetime.fromisoformat(when(own.start_s))
                name = f"{EXCERPTS}/{start:%Y%m%d_%H%M%S}_{own.frequency_hz:.3g}Hz_{mark}.csv"
                write_excerpt(analysis.excerpt, self.kept / name)
            found["pieces"].append(
                {"outline": asdict(own), "event": analysis.event, "zero_s": analysis.zero_s, "excerpt": name}
            )
        self._known = [own for own in self._known if own.end_s > block.start_s - STRETCH_S] + [
            piece.outline for piece in pieces
        ]
        return found

    def _fingerprint(self, start_s: float, until_s: float) -> str:
        """Of all that the findings between two times depend on. An archive may grow at its end."""
        digest = hashlib.sha256(repr((start_s, self.options, self.excerpts, self.analyst.detector.version)).encode())
        first, last = (
            bisect(self.entries, time_s, key=lambda entry: entry.start_s)
            for time_s in (start_s - STRETCH_S, until_s + STRETCH_S)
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
                "found": together([found for _, found in done]),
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
