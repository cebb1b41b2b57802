"""Which recordings hold the same stretch of the same measurements: copies, excerpts and overlapping exports."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from engine.recording import Quantity, Recording

# Two recordings' places in the list, and what is added to a time of the first to give that of the second.
Link = tuple[int, int, float]

_PROBED = 8
# Cleaning may differ near an excerpt's ends.
_EQUAL_SHARE = 0.95


def shared_timelines(recordings: Sequence[Recording]) -> list[tuple[int, float]]:
    """For each recording, the timeline that it shares with all that it overlaps, and where its zero lies on that."""
    links: dict[int, list[tuple[int, float]]] = defaultdict(list)
    for one, other, shift_s in (*_copies(recordings), *_by_clock(recordings), *_by_values(recordings)):
        links[one].append((other, -shift_s))
        links[other].append((one, shift_s))
    placed: dict[int, tuple[int, float]] = {}
    for first in range(len(recordings)):
        waiting = [(first, 0.0)]
        while waiting:
            at, zero_s = waiting.pop()
            if at not in placed:
                placed[at] = first, zero_s
                waiting += [(other, zero_s + shift_s) for other, shift_s in links[at]]
    return [placed[at] for at in range(len(recordings))]


def _rows(recording: Recording) -> dict[str, int]:
    channels = enumerate(recording.channels)
    return {one.name: row for row, one in channels if not one.derived and one.quantity != Quantity.STATUS}


def _copies(recordings: Sequence[Recording]) -> Iterator[Link]:
    firsts: dict[str, int] = {}
    for at, recording in enumerate(recordings):
        if (first := firsts.setdefault(recording.fingerprint, at)) != at:
            yield at, first, float(recordings[first].time_s[0] - recording.time_s[0])


def _by_clock(recordings: Sequence[Recording]) -> Iterator[Link]:
    """Simulators stamp every run with one start, so records that start together are left to their values."""
    starting: dict[float, list[tuple[int, float, float, set[str]]]] = defaultdict(list)
    for at, one in enumerate(recordings):
        if one.start_time:
            zero_s = one.start_time.timestamp()
            starting[zero_s + one.time_s[0]].append((at, zero_s, zero_s + one.time_s[-1], set(_rows(one))))
    running: list[tuple[int, float, float, set[str]]] = []
    for start_s, together in sorted(starting.items()):
        running = [earlier for earlier in running if earlier[2] > start_s]
        for at, zero_s, _, meters in together:
            yield from ((at, other, zero_s - other_s) for other, other_s, _, theirs in running if meters & theirs)
        running += together


def _marks(values: np.ndarray) -> np.ndarray:
    """One number for each run of a few samples, the same wherever the run stands."""
    runs = len(values) - _PROBED + 1
    return sum(((step + np.pi) * values[step : step + runs] for step in range(_PROBED)), np.zeros(runs))


def _by_values(recordings: Sequence[Recording]) -> Iterator[Link]:
    """An excerpt may have lost its clock, but its samples stand in its original."""
    rows = [_rows(recording) if len(recording.time_s) > 4 * _PROBED else {} for recording in recordings]
    probes: dict[str, dict[float, tuple[int, int]]] = defaultdict(dict)
    for at, recording in enumerate(recordings):
        for name, row in list(rows[at].items())[:1]:
            for place in (_PROBED, len(recording.time_s) // 2, len(recording.time_s) - 2 * _PROBED):
                if len(set(run := recording.values[row, place : place + _PROBED])) > _PROBED / 2:
                    probes[name][float(_marks(run)[0])] = at, place
    for at, recording in enumerate(recordings):
        for name in rows[at].keys() & probes.keys():
            values = recording.values[rows[at][name]]
            marks = _marks(values)
            found = np.flatnonzero(np.isin(marks, list(probes[name])))
            for mark, place in {float(marks[place]): int(place) for place in found[::-1]}.items():
                other, theirs = probes[name][mark]
                lead = min(place, theirs)
                pair = values[place - lead :], recordings[other].values[rows[other][name], theirs - lead :]
                length = min(map(len, pair))
                if other != at and np.mean(pair[0][:length] == pair[1][:length]) > _EQUAL_SHARE:
                    yield at, other, float(recordings[other].time_s[theirs] - recording.time_s[place])
