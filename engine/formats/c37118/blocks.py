"""Decoded blocks as one reading."""

from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime

import numpy as np

from engine.formats import limits
from engine.formats.c37118.channels import channels_of
from engine.formats.c37118.configuration import Configuration
from engine.formats.c37118.data import Stat
from engine.formats.c37118.decoder import Block
from engine.formats.reading import Reading
from engine.formats.rows import Spool
from engine.recording import Channel, Finding

# A few frames that are dated this far from all others carry a wrong time.
STRAY_S, _MOST_STRAYS = 60.0, 5
_MOST_CONFIGURATIONS = 100
_FLAGS = {
    Stat.DO_NOT_USE: ("invalid", "marked {:,} frames as not to be used; their values were left out"),
    Stat.PMU_ERROR: ("pmu_error", "reported an error in {:,} frames"),
    Stat.CLOCK_UNLOCKED: ("clock_unlocked", "had no lock on its clock in {:,} frames, so its angles may drift"),
}


def strays(time_s: np.ndarray, rate_hz: float) -> np.ndarray:
    """Marks the frames whose time stamps are far from the rest, as when a clock jumps away and back."""
    order = np.argsort(time_s, kind="stable")
    clusters = np.r_[0, np.cumsum(np.diff(time_s[order]) > max(STRAY_S, 10 / rate_hz))]
    sizes = np.bincount(clusters)
    marked = np.empty(len(time_s), bool)
    marked[order] = (sizes[clusters] <= _MOST_STRAYS) & (sizes[clusters] < sizes.max())
    return marked


class _Merged:
    """The channels of several configurations on one time axis, with NaN where a configuration lacks one."""

    def __init__(self, parts: list[tuple[Spool, np.ndarray, dict[int, int]]], channels: int, kept: np.ndarray) -> None:
        # For each configuration: its values, its frames' places among all, and its row for each channel.
        self._parts, self._kept = parts, kept
        self.shape = (channels, int(kept.sum()))
        limits.check_shape(*self.shape)

    def __getitem__(self, rows: list[int]) -> np.ndarray:
        if len(self._parts) == 1:
            values = self._parts[0][0][rows]
        else:
            values = np.full((len(rows), len(self._kept)), np.nan)
            for spool, places, own in self._parts:
                here = [number for number, row in enumerate(rows) if row in own]
                values[np.ix_(np.array(here, int), places)] = spool[[own[rows[number]] for number in here]]
        return values if self._kept.all() else values[:, self._kept]


def reading_of(blocks: Iterable[Block]) -> Reading | None:
    """Of one stream, across any changes of its configuration. None if there is no frame."""
    spools: dict[Configuration, tuple[Spool, list[np.ndarray]]] = {}
    times, count = [], 0
    flagged: Counter[tuple[Stat, str]] = Counter()
    for block in blocks:
        if block.configuration not in spools:
            limits.check(len(spools) + 1, _MOST_CONFIGURATIONS, "configurations")
            spools[block.configuration] = Spool(len(block.values)), []
        spool, places = spools[block.configuration]
        spool.append(block.values)
        places.append(count + np.arange(len(block.time_s)))
        times.append(block.time_s)
        count += len(block.time_s)
        for flag in _FLAGS:
            frames = np.count_nonzero(block.stat & flag, axis=1)
            flagged.update({(flag, block.configuration.stations[n].name): int(frames[n]) for n in frames.nonzero()[0]})
    if not times:
        return None
    channels: dict[str, tuple[int, Channel]] = {}
    parts = []
    for configuration, (spool, places) in spools.items():
        rows = [channels.setdefault(one.name, (len(channels), one))[0] for one in channels_of(configuration)]
        parts.append((spool, np.concatenate(places), {row: own for own, row in enumerate(rows)}))
    rate_hz, time_s = max(configuration.rate_hz for configuration in spools), np.concatenate(times)
    kept = ~strays(time_s, rate_hz)
    findings = [Finding(_FLAGS[flag][0], f"{name} {_FLAGS[flag][1].format(n)}.") for (flag, name), n in flagged.items()]
    if not kept.all():
        first = datetime.fromtimestamp(time_s[~kept][0], UTC)
        message = f"The clock jumps: frames dated far from the rest were left out ({np.count_nonzero(~kept):,}, "
        findings.append(Finding("clock_jump", f"{message}the first dated {first:%Y-%m-%d %H:%M:%S})."))
    if len(spools) > 1:
        findings.append(Finding("configuration", "The stream's configuration changes; channels were joined by name."))
    time_s = time_s[kept]
    zero_s = time_s.min()
    values, start = _Merged(parts, len(channels), kept), datetime.fromtimestamp(zero_s, UTC)
    named = tuple(channel for _, channel in channels.values())
    return Reading(_since(zero_s, time_s, rate_hz), values, named, start, tuple(findings), rate_hz)


def _since(zero_s: float, time_s: np.ndarray, rate_hz: float) -> np.ndarray:
    """Seconds since 1970 are rounded to a quarter of a microsecond, which this undoes."""
    whole_s = np.rint((time_s - zero_s) * rate_hz) / rate_hz
    return np.where(np.abs(time_s - zero_s - whole_s) < 1e-6, whole_s, time_s - zero_s)
