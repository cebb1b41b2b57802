"""Bytes in, as they come off the wire; blocks of values out."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter

import numpy as np

from engine.errors import InputError
from engine.formats.c37118.configuration import LAST_FRAGMENT, Configuration, parse_configuration
from engine.formats.c37118.data import Layout, Stat
from engine.formats.c37118.frames import Kind, Splitter, body_of, kind_of, stream_of

# Data frames wait for their configuration, which a device that is not asked sends once a minute, up to this size.
_MOST_WAITING_BYTES = 32 * 2**20
# After a PMU says that its change is made, frames wait this long for the new configuration.
_CHANGE_WAIT_S = 3
_MOST_STREAMS, _MOST_FRAGMENTS = 64, 64
# A frame's kind, size and stream.
_START = itemgetter(slice(6))


@dataclass(frozen=True)
class Block:
    """Data frames of one configuration. `Layout` says what the rows are."""

    configuration: Configuration
    # Seconds since 1970, in UTC.
    time_s: np.ndarray
    values: np.ndarray
    # PMUs by frames.
    stat: np.ndarray
    frames: list[bytes]


@dataclass
class _Stream:
    layout: Layout | None = None
    is_detailed: bool = False
    fragments: list[bytes] = field(default_factory=list)
    waiting: list[bytes] = field(default_factory=list)
    # For each PMU, whether its latest frame announced a change; None where none did.
    changing: np.ndarray | None = None
    is_outdated: bool = False


class Decoder:
    """Follows the configuration of each stream, and decodes data frames by it. No input makes it raise."""

    def __init__(self) -> None:
        self.splitter = Splitter()
        # How many frames were left out, by the reason.
        self.dropped: Counter[str] = Counter()
        # The kind and the version of each configuration frame that has come.
        self.received: Counter[tuple[int, int]] = Counter()
        self._streams: dict[int, _Stream] = {}

    @property
    def needs_configuration(self) -> bool:
        return not self._streams or any(own.waiting or not own.layout for own in self._streams.values())

    def feed(self, piece: bytes, final: bool = False) -> list[Block]:
        """With `final`, nothing is kept back for a later piece."""
        return self.take(self.splitter.split(piece, final), final)

    def take(self, frames: list[bytes], final: bool = False) -> list[Block]:
        """As `feed`, for frames that are cut out already."""
        blocks: list[Block] = []
        for start, alike in groupby(frames, _START):
            kind, code = kind_of(start), stream_of(start)
            if kind not in (Kind.DATA, Kind.CONFIGURATION_2, Kind.CONFIGURATION_3):
                continue
            if (stream := self._streams.get(code)) is None:
                if len(self._streams) == _MOST_STREAMS:
                    self.dropped["they belong to too many streams"] += 1
                    continue
                stream = self._streams[code] = _Stream()
            if kind == Kind.DATA:
                stream.waiting += alike
                continue
            blocks += self._decode_waiting(stream, patient=True)
            for frame in alike:
                blocks += self._configure(stream, frame)
        for stream in self._streams.values():
            blocks += self._decode_waiting(stream, patient=not final)
            if final or sum(map(len, stream.waiting)) > _MOST_WAITING_BYTES:
                self._drop_waiting(stream)
        return blocks

    def _drop_waiting(self, stream: _Stream) -> None:
        self._drop(len(stream.waiting))
        stream.waiting = []

    def _drop(self, frames: int) -> None:
        if frames:
            self.dropped["no configuration frame fits them"] += frames

    def _configure(self, stream: _Stream, frame: bytes) -> list[Block]:
        kind, body = kind_of(frame), body_of(frame)
        if kind == Kind.CONFIGURATION_3:
            number = int.from_bytes(body[:2])
            stream.fragments = [*stream.fragments[:_MOST_FRAGMENTS], body[2:]] if number > 1 else [body[2:]]
            if number not in (0, LAST_FRAGMENT):
                return []
            body, stream.fragments = b"".join(stream.fragments), []
        try:
            found = parse_configuration(kind, stream_of(frame), body)
        except InputError as error:
            self.dropped[str(error)] += 1
            return []
        self.received[kind, frame[1] & 0xF] += 1
        before = stream.layout and stream.layout.configuration
        # Frame 3 says more than frame 2 of the same revision.
        says_less = (
            before and stream.is_detailed and kind == Kind.CONFIGURATION_2 and _outline(found) == _outline(before)
        )
        if found != before and not says_less:
            stream.layout, stream.is_detailed, stream.changing = Layout(found), kind == Kind.CONFIGURATION_3, None
        stream.is_outdated = False
        blocks = self._decode_waiting(stream, patient=False)
        self._drop_waiting(stream)
        return blocks

    def _decode_waiting(self, stream: _Stream, patient: bool) -> list[Block]:
        """Leaves waiting the last frames, if they may belong to a configuration that is yet to come."""
        if not (layout := stream.layout) or not stream.waiting:
            return []
        patience = _CHANGE_WAIT_S * layout.configuration.rate_hz * patient
        if stream.is_outdated and len(stream.waiting) < patience:
            return []
        frames = [frame for frame in stream.waiting if len(frame) == layout.frame_bytes]
        if not frames:
            return []
        fitting_end = len(stream.waiting) - stream.waiting[::-1].index(frames[-1])
        self._drop(fitting_end - len(frames))
        time_s, values = layout.decode(frames)
        stat = values[layout.stat_rows].astype(np.uint16)
        end = _frames_before_change(stream, stat, patience)
        stream.is_outdated = end < len(frames)
        stream.waiting = frames[end:] + stream.waiting[fitting_end:]
        return [Block(layout.configuration, time_s[:end], values[:, :end], stat[:, :end], frames[:end])] if end else []


def _frames_before_change(stream: _Stream, stat: np.ndarray, patience: float) -> int:
    """A PMU announces a change for a minute, and stops when it is made. One made over `patience` frames ago is past."""
    changing, frames = stat & Stat.CONFIGURATION_CHANGING.value > 0, stat.shape[1]
    if stream.changing is None and not changing.any():
        return frames
    earlier = np.c_[changing[:, 0] if stream.changing is None else stream.changing, changing[:, :-1]]
    changes = np.flatnonzero((earlier & ~changing).any(axis=0))
    end = int(min(changes[frames - changes < patience], default=frames))
    latest = changing[:, min(end, frames - 1)]
    stream.changing = latest if latest.any() else None
    return end


def _outline(configuration: Configuration) -> object:
    return configuration.rate_hz, [
        (one.id, one.revision, one.format, len(one.phasors), len(one.analogs), one.digital_words)
        for one in configuration.stations
    ]
