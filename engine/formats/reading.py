"""What every reader gives back, and how a reader offers itself."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from pathlib import PurePosixPath
from typing import Self

import numpy as np

from engine.errors import InputError
from engine.formats.naming import ANGLES, is_local_branch
from engine.formats.options import ReadOptions
from engine.formats.rates import estimate_rate_hz
from engine.formats.rows import Change, Changed, Picked, Rows
from engine.formats.sources import Source
from engine.recording import Channel, Finding, Quantity, Recording


@dataclass(frozen=True)
class Reading:
    """A recording as its file has it, whose values may still lie on disk."""

    time_s: np.ndarray
    values: Rows
    channels: tuple[Channel, ...]
    start_time: datetime | None = None
    findings: tuple[Finding, ...] = ()
    # Zero until the file states it or `finished` measures it.
    rate_hz: float = 0.0
    base_mva: float = 100.0

    @property
    def layout(self) -> str:
        """The same for files with the same channels, in the same units and from the same places."""
        channels = sorted((one.name, one.unit, one.bus or "") for one in self.channels)
        return hashlib.sha256(repr(channels).encode()).hexdigest()

    def finished(self, options: ReadOptions) -> Self:
        """With what all formats share: unique names, a rate, and the user's corrections."""
        if len(self.time_s) < 2:
            raise InputError("it has fewer than two samples")
        time_s = np.arange(len(self.time_s)) / options.rate_hz if options.rate_hz else self.time_s
        start_time = datetime.fromisoformat(options.start_time) if options.start_time else self.start_time
        channels = options.corrected([_with_file_unit(channel) for channel in named_uniquely(self.channels)])
        channels = _with_far_buses(channels, {channel.branch for channel in self.channels})
        turned = [row for row, one in enumerate(self.channels) if one.reversed != channels[row].reversed]
        changes = {row: Change([row], partial(_turned_round, channels[row])) for row in turned}
        return replace(
            self,
            time_s=time_s,
            values=Changed(self.values, changes) if changes else self.values,
            rate_hz=options.rate_hz or self.rate_hz or estimate_rate_hz(time_s),
            channels=channels,
            start_time=start_time and options.zoned(start_time),
            base_mva=options.base_mva or self.base_mva,
        )

    def recording(self) -> Recording:
        values = self.values[list(range(len(self.channels)))]
        return Recording(
            self.time_s, values, self.rate_hz, self.channels, self.start_time, None, self.findings, self.base_mva
        )


def _with_file_unit(channel: Channel) -> Channel:
    return replace(channel, file_unit=channel.unit) if channel.quantity in ANGLES and not channel.file_unit else channel


def _turned_round(channel: Channel, values: np.ndarray) -> np.ndarray:
    """The same current or power, counted the other way. A magnitude has no sign."""
    if channel.quantity == Quantity.CURRENT_ANGLE:
        in_radians = channel.unit == "rad" or not (channel.unit or (np.abs(values) > 2 * np.pi + 0.01).any())
        half_turn = np.pi if in_radians else 180
        if (np.abs(values) > 2.01 * half_turn).any():
            return values + half_turn
        return values % (2 * half_turn) - half_turn
    return values if channel.quantity == Quantity.CURRENT and not (values < 0).any() else -values


def named_uniquely(channels: Sequence[Channel]) -> list[Channel]:
    taken: dict[str, Channel] = {}
    repeats: Counter[str] = Counter()
    for number, channel in enumerate(channels, 1):
        name = stem = (
            " ".join(re.sub(r"[\x00-\x1f]", " ", unicodedata.normalize("NFC", channel.name)).split())[:200]
            or f"channel {number}"
        )
        while name in taken:
            repeats[stem] += 1
            name = f"{stem} #{repeats[stem] + 1}"
        taken[name] = channel if name == channel.name else replace(channel, name=name)
    return list(taken.values())


def _with_far_buses(channels: Sequence[Channel], as_read: set[str | None]) -> tuple[Channel, ...]:
    """A line that is metered at two buses joins them. Any station's file may have a `LINE1` of its own."""
    ends: dict[str | None, set[str | None]] = {}
    for channel in channels:
        is_local = channel.branch in as_read and is_local_branch(channel.branch or "")
        if channel.bus and channel.branch and channel.branch.lower().startswith(("ln", "line")) and not is_local:
            ends.setdefault(channel.branch, set()).add(channel.bus)
    return tuple(
        replace(channel, far_bus=(ends[channel.branch] - {channel.bus}).pop())
        if channel.bus and not channel.far_bus and len(ends.get(channel.branch, ())) == 2
        else channel
        for channel in channels
    )


def side_by_side(parts: dict[str, Reading]) -> Reading:
    """Joins files, by name, that hold different channels of one recording."""
    longest_name, longest = max(parts.items(), key=lambda item: len(item[1].time_s))
    for name, part in parts.items():
        if len(part.time_s) < len(longest.time_s):
            raise InputError(
                f"{name} has {len(part.time_s):,} rows and {longest_name} has {len(longest.time_s):,}: "
                "it is cut short, or from another recording"
            )
        if part.start_time != longest.start_time or not np.allclose(part.time_s, longest.time_s, 0, 1e-6):
            raise InputError(f"{name} and {longest_name} have different times, so they are not one recording")
    return replace(
        longest,
        values=Picked([(part.values, row) for part in parts.values() for row in range(len(part.channels))]),
        channels=tuple(channel for part in parts.values() for channel in part.channels),
        findings=tuple(dict.fromkeys(finding for part in parts.values() for finding in part.findings)),
    )


@dataclass(frozen=True)
class Reader:
    """A module in `engine.formats.readers` that defines `READER` adds a format."""

    title: str
    # Given a file's name and the lower-case names of all the files with it: the name of the recording that it is
    # part of, or None if this reader does not want it.
    claim: Callable[[str, frozenset[str]], str | None]
    read: Callable[[Sequence[Source], ReadOptions], Reading]
    # Of the readers that claim a file, the highest bidder gets it.
    bid: int = 1


def by_suffix(*suffixes: str) -> Callable[[str, frozenset[str]], str | None]:
    return lambda name, _: name if PurePosixPath(name).suffix.lower() in suffixes else None
