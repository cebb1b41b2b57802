"""A scan of data as it arrives."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from engine.diagnosis import listed
from engine.errors import InputError
from engine.events.blocks import Block, Grid
from engine.events.differences import MIN_SAMPLES
from engine.events.finder import LOWEST_HZ
from engine.events.seams import Episode, Piece, join_pieces
from engine.modes.results import ModeWindow
from engine.recording import Recording
from engine.scanning.analyst import Analysis, Analyst, found_in, scan_event
from engine.scanning.results import ScanEvent
from engine.scanning.stream import Stream
from engine.signals.preparation import prepare

# A quick look takes in this much of the latest data, this often.
_LOOK_S, _EVERY_S = 40.0, 3.0
# So many looks would often find something in ambient noise. A swing must be seen in this many in a row at this size:
# nearly large, or a quarter of that.
_LOOKS_BY_SIZE = ((2, 0.7), (8, 0.25))
# It is judged at each of its first looks, and then at every so many. It has stopped when it ends this long and these
# cycles before the data does.
_LOOKS_PER_VERDICT = 4
_STOPPED_S, _STOPPED_CYCLES = 6.0, 3.0


class Found(NamedTuple):
    event: ScanEvent
    excerpt: Recording | None


@dataclass(frozen=True)
class Update:
    """`ongoing` is all that swings now. The rest is new, and is given once."""

    ongoing: list[ScanEvent] = field(default_factory=list)
    finished: list[Found] = field(default_factory=list)
    modes: list[ModeWindow] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Watched:
    """A swing that the latest looks have all seen."""

    piece: Piece[Analysis | None]
    looks: int
    is_sure: bool


class Scanner:
    """Finds the same events as a scan of the files would, each when the block that holds its end is whole.

    That takes minutes. With `quick`, the same finder also looks at the latest data every few seconds, so that a large
    swing is `ongoing` within some ten seconds of its onset.
    """

    def __init__(self, quick: bool = True, analyst: Analyst | None = None) -> None:
        self._quick, self._analyst = quick, analyst or Analyst()
        self._stream = Stream(LOWEST_HZ, np.inf, _LOOK_S)
        self._going: list[Episode[Analysis]] = []
        self._watched: list[_Watched] = []
        self._unseen_s = 0.0

    def feed(self, part: Recording) -> Update:
        """Takes the next rows, of any length: not prepared, with NaN for missing values, and with `start_time` set."""
        for block in self._stream.feed(part):
            self._search(block)
        self._unseen_s += len(part.time_s) / part.rate_hz
        if self._quick and self._unseen_s > _EVERY_S - 0.5 / part.rate_hz:
            self._unseen_s, self._watched = 0.0, [each for raw in self._stream.recent() for each in self._look(raw)]
        return self._update()

    def flush(self) -> Update:
        """Ends all that goes on, for when the data stops."""
        for block in self._stream.finish():
            self._search(block)
        self._watched = []
        return self._update()

    def _search(self, block: Block) -> None:
        known = [piece.outline for episode in self._going for piece in episode.pieces]
        self._going = [each.pruned() for each in join_pieces(self._analyst.analyses(block, known), self._going)]

    def _look(self, raw: Recording) -> list[_Watched]:
        if len(raw.time_s) < MIN_SAMPLES:
            return []
        start_s = float(raw.time_s[0])
        try:
            latest = prepare(replace(raw, time_s=raw.time_s - start_s))
        except InputError:
            return []
        latest = replace(latest, time_s=latest.time_s + start_s)
        end_s, band_hz = float(latest.time_s[-1]), (Grid(raw.rate_hz).lowest_hz / 2, np.inf)
        block, watched = Block(latest, start_s, end_s, *band_hz, band_hz, end_s), []
        for piece in found_in(block):
            own = piece.outline
            has_stopped = own.end_s < end_s - _STOPPED_S - _STOPPED_CYCLES / own.frequency_hz
            if has_stopped or own.size < min(size for _, size in _LOOKS_BY_SIZE):
                continue
            before = next((each for each in self._watched if own.continues(each.piece.outline)), None)
            before = before or _Watched(Piece(own, None), 0, False)
            looks, analysis = before.looks + 1, before.piece.content
            is_sure = before.is_sure or any(looks >= least and own.size >= size for least, size in _LOOKS_BY_SIZE)
            has_grown = own.size > 1.1 * before.piece.outline.size
            is_due = looks < 2 * _LOOKS_PER_VERDICT or looks % _LOOKS_PER_VERDICT == 0
            if is_sure and (analysis is None or has_grown or is_due):
                analysis = self._analyst.analysis(piece, block, None).content
            whole = replace(own, start_s=min(own.start_s, before.piece.outline.start_s))
            watched.append(_Watched(Piece(whole, analysis), looks, is_sure))
        return watched

    def _update(self) -> Update:
        episodes = self._going
        self._going = [each for each in episodes if not self._is_over(each)]
        shown = listed(episodes, lambda analysis: analysis.event)
        over = [each for each in shown if self._is_over(each)]
        seen = [
            Episode((Piece(each.piece.outline, each.piece.content),)) for each in self._watched if each.piece.content
        ]
        # Blocks alone see what is faint or slow, and it goes on for all that they know.
        seen += [
            each for each in shown if not self._is_over(each) and not (self._quick and self._looks_would_see(each))
        ]
        stream = self._stream
        update = Update(
            [scan_event(each)[0] for each in seen],
            [Found(*scan_event(each)) for each in sorted(over, key=lambda each: each.start_s)],
            list(stream.windows),
            [message for _, message in stream.problems],
        )
        stream.windows.clear()
        stream.problems.clear()
        return update

    def _is_over(self, episode: Episode[Analysis]) -> bool:
        frequency_hz = episode.largest.outline.frequency_hz
        return episode.end_s + _STOPPED_CYCLES / frequency_hz < self._stream.open_from_s(frequency_hz)

    @staticmethod
    def _looks_would_see(episode: Episode[Analysis]) -> bool:
        own = episode.largest.outline
        return own.size >= min(size for _, size in _LOOKS_BY_SIZE) and own.frequency_hz * _LOOK_S > 2 * _STOPPED_CYCLES
