"""Follows one monitor for as long as this worker holds it.

One thread receives and renews the lease, and another analyses, so that a slow block drops no frames.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from itertools import groupby, pairwise
from pathlib import Path
from queue import Empty, SimpleQueue

import numpy as np
from django.db import DatabaseError, connection
from django.db.models import Max
from django.utils import timezone

from engine.detection.detector import load_detector
from engine.errors import InputError
from engine.events.blocks import part_of
from engine.formats import ReadOptions, read_recording
from engine.recording import Recording, zoned
from engine.results import result_json
from engine.scanning.analyst import Analyst
from engine.scanning.scanner import Scanner, Update
from engine.streams.client import Address
from engine.streams.feeds import CATCH_UP_S, Feed, FolderFeed, Piece, StreamFeed
from engine.streams.overview import Overview
from engine.streams.results import BandRms
from oscweb.monitoring import delivery
from oscweb.monitoring.episodes import Episodes, Lost
from oscweb.monitoring.models import Minute, Monitor
from oscweb.monitoring.monitors import LEASE
from oscweb.runs.models import TrainedModel

RENEW_S = 1.0
# A stream's pieces are held in memory. Past this many, the analysis skips ahead.
MOST_WAITING = 18
_STEP_S, _MOST_STEPS, _FEWEST_SAMPLES = 10, 12, 10
logger = logging.getLogger(__name__)


class Follower:
    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._row = Monitor.objects.filter(pk=monitor.pk, token=monitor.token)
        self._pieces: SimpleQueue[Piece] = SimpleQueue()
        self._ended, self._is_busy = threading.Event(), False
        self._episodes, self._overview = Episodes(monitor), Overview()
        default = TrainedModel.objects.filter(project=monitor.project_id, kind="detector", is_default=True).first()
        self._analyst = Analyst(load_detector(default.folder if default else None))
        self._scanner = Scanner(analyst=self._analyst)
        self._seen_until_s = monitor.seen_until_s or 0.0
        self._began_s = time.time()
        self._logged_until = monitor.events.filter(ongoing=True).aggregate(end=Max("end_time"))["end"]
        # What the analysis has got to, for the next renewal to store. A file that cannot be read is not heard.
        self._progress: dict[str, object] = {}

    def run(self, stopping: threading.Event) -> None:
        monitor = self._monitor
        # Moved aside, since the stream's own trimming would take them before they are read.
        (left := monitor.scratch / "left").mkdir(parents=True, exist_ok=True)
        for path in monitor.scratch.glob("*.c37"):
            path.replace(left / path.name)
        kept = sorted(left.glob("*.c37"))
        self._spawn(self._analyse)
        self._spawn(lambda: self._catch_up(kept))
        self._spawn(lambda: delivery.get_ready(monitor.project_id))
        try:
            self._receive(self._feed(), stopping)
        finally:
            self._ended.set()
        if stopping.is_set():
            self._row.update(lease_ends_at=None)

    def _feed(self) -> Feed:
        monitor = self._monitor
        if monitor.kind == "stream":
            return StreamFeed(Address.parse(monitor.source), monitor.scratch, lambda: self._is_busy)
        since_s = max(self._seen_until_s, monitor.started_at.timestamp()) - CATCH_UP_S
        return FolderFeed(Path(monitor.source), ReadOptions.parse(monitor.options), since_s)

    def _spawn(self, work: Callable[[], None]) -> None:
        def guarded() -> None:
            try:
                work()
            except Lost:
                self._ended.set()
            except Exception:
                # Its lease then runs out, and a fresh follower takes over.
                logger.exception("Monitor %s will be started again.", self._monitor.pk)
                self._ended.set()
            finally:
                connection.close()

        threading.Thread(target=guarded, name=f"monitor {self._monitor.pk}", daemon=True).start()

    def _receive(self, feed: Feed, stopping: threading.Event) -> None:
        renew_s = 0.0
        with closing(feed.ticks()) as ticks:
            for pieces in ticks:
                for piece in pieces:
                    self._pieces.put(piece)
                if stopping.is_set() or self._ended.is_set():
                    return
                if time.monotonic() >= renew_s:
                    renew_s = time.monotonic() + RENEW_S
                    health = {"problem": feed.problem, "counts": feed.counts, **self._progress}
                    if not self._row.update(lease_ends_at=timezone.now() + LEASE, **health):
                        return

    def _analyse(self) -> None:
        with suppress(Lost):
            for piece in self._arrivals():
                self._look_at(piece)
        # Nobody takes over from a pause, so what is under way is concluded now.
        if paused := Monitor.objects.filter(pk=self._monitor.pk, enabled=False).first():
            Episodes(paused).store_again(self._scanner.flush())
        self._ended.set()

    def _arrivals(self) -> Iterator[Piece]:
        heard_s, is_flushed = time.monotonic(), True
        while not self._ended.is_set():
            try:
                piece = self._pieces.get(timeout=RENEW_S)
            except Empty:
                if not is_flushed and time.monotonic() - heard_s > self._monitor.patience.total_seconds():
                    self._episodes.store(self._scanner.flush())
                    is_flushed = True
                continue
            if self._monitor.kind == "stream" and self._pieces.qsize() > MOST_WAITING:
                for _ in range(MOST_WAITING):
                    piece = self._pieces.get()
                self._episodes.note("The server could not keep up, and skipped some minutes of the stream.")
            self._is_busy = True
            yield piece
            self._is_busy = not self._pieces.empty()
            heard_s, is_flushed = time.monotonic(), False

    def _look_at(self, piece: Piece) -> None:
        is_news = piece.came_s > self._seen_until_s or self._monitor.kind == "stream"
        try:
            self._take(piece, is_news)
        except (InputError, OSError) as error:
            if is_news:
                self._episodes.note(getattr(error, "strerror", None) or str(error), piece.name)
        except (Lost, DatabaseError):
            raise
        except Exception:
            # A fresh follower would meet the same data, and fail on it for ever.
            logger.exception("Monitor %s failed on its data.", self._monitor.pk)
            self._scanner, self._overview = Scanner(analyst=self._analyst), Overview()
            self._episodes.note("The analysis failed here and began afresh; the server's log says why.", piece.name)

    def _take(self, piece: Piece, is_news: bool) -> None:
        recording = piece.read()
        if recording.start_time is None:
            raise InputError("it has no clock time")
        if is_news and not self._was_logged(piece, recording.start_time + timedelta(seconds=recording.time_s[-1])):
            for part in _in_steps(recording):
                self._episodes.store(self._scanner.feed(part), len(part.time_s) / part.rate_hz, piece.name)
            came = datetime.fromtimestamp(piece.came_s, UTC)
            self._progress = {"heard_at": min(came, timezone.now()), "seen_until_s": piece.came_s}
        else:
            self._episodes.store_again(self._scanner.feed(recording))
        if points := self._overview.push(recording):
            self._show(points)

    def _was_logged(self, piece: Piece, end: datetime) -> bool:
        """The last follower may have got further than it noted. Its quiet past must not clear an alert."""
        return piece.came_s < self._began_s and self._logged_until is not None and zoned(end) <= self._logged_until

    def _show(self, points: list[BandRms]) -> None:
        if (glance := self._overview.glance()) is None:
            return
        monitor = self._monitor
        with suppress(OSError):
            unfinished = monitor.glance_file.with_suffix(f".{monitor.token}")
            unfinished.write_bytes(result_json(glance))
            unfinished.replace(monitor.glance_file)
        for start_s, own in groupby(points, lambda point: point["time_s"] // 60 * 60):
            with self._episodes.held():
                keys = {
                    "project_id": monitor.project_id,
                    "monitor": monitor,
                    "time": datetime.fromtimestamp(start_s, UTC),
                }
                minute = Minute.objects.filter(**keys).first() or Minute(**keys)
                levels = np.array([point["rms"] for point in own] + [minute.rms] * bool(minute.pk), float)
                minute.rms = np.ma.masked_invalid(np.fmax.reduce(levels)).tolist()
                minute.unit, minute.received_percent = glance["unit"], glance["received_percent"]
                minute.save()

    def _catch_up(self, kept: list[Path]) -> None:
        """What the last follower had received but not yet concluded: faint events, excerpts and the last modes."""
        try:
            for update in _updates(Scanner(quick=False, analyst=self._analyst), kept):
                if self._ended.is_set():
                    return
                self._episodes.store_again(update)
        except (Lost, DatabaseError):
            raise
        except Exception:
            logger.exception("Monitor %s failed on the frames that it had kept.", self._monitor.pk)
        for path in kept:
            path.unlink(missing_ok=True)


def _in_steps(recording: Recording) -> list[Recording]:
    """The scanner looks at the latest data once for each feeding, so a file's end is fed as if it were arriving."""
    samples, step = len(recording.time_s), max(round(_STEP_S * recording.rate_hz), _FEWEST_SAMPLES)
    edges = [0, *range(samples - step, step // 2, -step)[:_MOST_STEPS][::-1], samples]
    return [part_of(recording, slice(first, last)) for first, last in pairwise(edges)]


def _updates(scanner: Scanner, files: list[Path]) -> Iterator[Update]:
    for path in files:
        with suppress(InputError, OSError):
            yield scanner.feed(read_recording([path]))
    if files:
        yield scanner.flush()
