"""Finds the samples of a channel that are not measurements, and bridges them.

A glitch and a fault can look alike for a sample or two. What tells them apart is the wake: after a glitch the
signal goes on as before, and after a fault the grid swings. Whatever leaves a wake is kept.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from engine.recording import Channel, Finding, Quantity
from engine.signals.spikes import find_jumps

# Steps on each side of a suspect that show how the signal moves there.
_AROUND = 16
# A glitch is this many times the steps around it.
_GLITCH = 6.0
# After a disturbance the signal ranges this many times as far as before it.
_WAKE = 4.0
# A channel is searched if a step is this many times its median one.
_SUSPECT = 9.0
# More spikes or zeros than these shares are the signal's own shape.
_MOST_SPIKES, _MOST_ZEROS = 0.02, 0.25
_SHORTEST_FREEZE_S, _SHORTEST_FREEZE = 1.0, 30
# Historians write the largest single-precision number, or a row of nines, for no reading.
_LARGEST, _NINES = 1e30, (-999, -9999, -99999, -999999)
_STRETCH = 2**16
_NOTHING = np.empty(0, int)


@dataclass(frozen=True)
class Cleaned:
    filled: np.ndarray
    findings: list[Finding]
    # Whether it is an angle that had to be unwrapped.
    wrapped: bool = False


def runs(marked: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each run of True starts, and where it has ended."""
    padded = np.zeros(len(marked) + 2, bool)
    padded[1:-1] = marked
    edges = (padded[1:] != padded[:-1]).nonzero()[0]
    return edges[::2], edges[1::2]


def _mask(starts: np.ndarray, ends: np.ndarray, samples: int) -> np.ndarray:
    marked = np.zeros(samples, bool)
    for start, end in zip(starts, ends, strict=True):
        marked[start:end] = True
    return marked


def _wrap(degrees: np.ndarray) -> np.ndarray:
    return degrees - 360 * np.rint(degrees / 360)


def _surroundings(steps: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The steps before and after each run of samples, without the jumps into it and out of it."""
    places = np.stack([starts[:, None] - 2 - np.arange(_AROUND), ends[:, None] + np.arange(_AROUND)])
    found = np.where((places >= 0) & (places < len(steps)), steps.take(places, mode="clip"), 0.0)
    return found[0], found[1]


def _are_glitches(steps: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Whether each run is entered and left by a jump, and leaves no wake."""
    height = np.minimum(np.abs(steps[starts - 1]), np.abs(steps[ends - 1]))
    sides = np.stack(_surroundings(steps, starts, ends))
    # The two largest steps of a side may belong to another glitch.
    usual = np.sort(np.abs(sides), axis=2)[:, :, -3:-2]
    before, after = np.ptp(sides.clip(-usual, usual).cumsum(axis=2), axis=2)
    calm = (after <= _WAKE * np.maximum(before, usual[0, :, 0]) + 1e-3 * height) | (starts < _AROUND / 2)
    # A well-damped ringdown is over too soon to leave a wake, but its next swing follows at once.
    settled = np.abs(sides[1, :, 0]) <= np.maximum(_WAKE * usual.max(axis=(0, 2)), 0.1 * height)
    return (height > _GLITCH * usual.max(axis=(0, 2))) & calm & settled


def _zero_dropouts(values: np.ndarray, steps: np.ndarray, quantity: Quantity) -> np.ndarray:
    """Zeros that stand for no reading. A signal that passes through zero, or stays there after a trip, is kept."""
    zero = values == 0
    if quantity == Quantity.FREQUENCY and np.abs(values).max() > 10 > np.ptp(values[~zero]):
        return zero
    if zero.mean() > _MOST_ZEROS and quantity != Quantity.VOLTAGE:
        return np.zeros_like(zero)
    starts, ends = runs(zero)
    inside = (starts > 0) & (ends < len(values))
    starts, ends = starts[inside], ends[inside]
    lost = _are_glitches(steps, starts, ends)
    if quantity == Quantity.OTHER:
        # A count of seconds falls to zero too, but goes on from there.
        lost &= np.abs(steps[ends - 1]) > np.abs(steps[starts - 1]) / _GLITCH
    return _mask(starts[lost], ends[lost], len(values))


def _spikes(steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    sizes = np.abs(steps)
    glance = sizes[:: len(sizes) // 128 + 1]
    # This spares most channels the search.
    if sizes.max() <= _SUSPECT * np.partition(glance, len(glance) // 2)[len(glance) // 2]:
        return _NOTHING, _NOTHING
    jumps = find_jumps(steps[None])
    jumps = jumps.only(jumps.is_glitch)
    # A run has one good step to each side, where there is room.
    starts = jumps.first + 1 + (sizes[jumps.first] < sizes[jumps.first + 1] / _GLITCH)
    ends = jumps.last + (sizes[jumps.last] > sizes[jumps.last - 1] / _GLITCH)
    if not len(starts):
        return _NOTHING, _NOTHING
    found = _are_glitches(steps, starts, ends)
    if found.any() and len(moves := sizes[sizes > 0]) > _AROUND:
        # A flat signal's last digit flickers.
        found &= sizes[starts - 1] > _GLITCH * moves.min()
    return (starts[found], ends[found]) if found.sum() <= _MOST_SPIKES * len(steps) + 1 else (_NOTHING, _NOTHING)


def _freezes(values: np.ndarray, steps: np.ndarray, shortest: int) -> tuple[np.ndarray, np.ndarray]:
    """Where a noisy signal sticks. A simulation at rest or a signal at its limit gets there smoothly."""
    glance = values[:: shortest // 2]
    if not (glance[1:] == glance[:-1]).any():
        return _NOTHING, _NOTHING
    starts, ends = runs(steps == 0)
    long = (ends - starts >= shortest) & (values[starts] != 0)
    starts, ends = starts[long] + 1, ends[long] + 1
    before, after = _surroundings(steps, starts, ends)
    noisy = (before != 0).all(axis=1) & (np.count_nonzero(np.diff(np.sign(before), axis=1), axis=1) >= 4)
    resumes = np.abs(steps.take(ends - 1, mode="clip")) > _GLITCH * np.abs(after).max(axis=1)
    stuck = noisy | (resumes & (before != 0).all(axis=1) & (after != 0).all(axis=1))
    return starts[stuck], ends[stuck]


def _finding(kind: str, what: str, marked: np.ndarray, time_s: np.ndarray, channel: Channel) -> Finding:
    starts, ends = runs(marked)
    longest = np.argmax(ends - starts)
    start_s, end_s = float(time_s[starts[longest]]), float(time_s[ends[longest] - 1])
    where = f"at {start_s:g} s" if start_s == end_s else f"from {start_s:g} s to {end_s:g} s"
    if len(starts) > 1:
        where = f"in {len(starts):,} places, the longest {where}"
    count = int((ends - starts).sum())
    return Finding(kind, f"Bridged {count:,} {what} sample{'s' * (count > 1)} {where}.", channel.name, start_s, end_s)


def bridge(values: np.ndarray, holes: np.ndarray, time_s: np.ndarray) -> None:
    """Fills the marked samples in place, with straight lines between their neighbours."""
    starts, ends = runs(holes)
    rims = np.sort(np.concatenate([starts[starts > 0] - 1, ends[ends < len(values)]]))
    values[holes] = np.interp(time_s[holes], time_s[rims], values[rims])


def _stretches(values: np.ndarray) -> list[slice]:
    """A long channel in parts that fit the processor's cache, cut where the signal is alive."""
    cuts = [0]
    for place in range(_STRETCH, len(values) - _STRETCH // 2, _STRETCH):
        near = values[place - _AROUND : place + _AROUND]
        if (np.abs(near) < _LARGEST).all() and near.all() and len(set(near[_AROUND - 2 : _AROUND + 2])) == 4:
            cuts.append(place)
    return [slice(*ends) for ends in pairwise([*cuts, len(values)])]


def clean(
    values: np.ndarray, channel: Channel, time_s: np.ndarray, rate_hz: float, silent: np.ndarray = _NOTHING
) -> Cleaned:
    """Cleans one channel in place. `silent` lists the samples at which its meter is known to have sent nothing."""
    missing = ~((values < _LARGEST) & (values > -_LARGEST))
    missing[silent] |= values[silent] == 0
    if missing.all():
        values[:] = 0
        return Cleaned(missing, [Finding("dropout", "The channel holds no values at all.", channel.name)])
    is_angle, is_signal = channel.unit == "deg", channel.quantity != Quantity.STATUS
    marks, filled, wrapped = {("dropout", "missing"): missing}, missing.copy(), False
    for part in _stretches(values):
        own, kept = values[part], _others(missing[part])
        for key, found in _faults(own[kept], channel.quantity, is_angle, rate_hz).items() if is_signal else ():
            marks.setdefault(key, np.zeros(len(values), bool))[part][kept] |= found
            filled[part][kept] |= found
        if filled[part].all():
            filled[part] = missing[part]
        if is_angle:
            good = own[kept := _others(filled[part])]
            wrapped |= _unwrap(good, values[part.start - 1] if part.start else good[0])
            own[kept] = good
        if filled[part].any():
            bridge(own, filled[part], time_s[part])
    findings = [_finding(*key, marked, time_s, channel) for key, marked in marks.items() if marked.any()]
    if is_signal and values[0] == values[len(values) // 2] == values[-1] and np.ptp(values) == 0:
        findings.append(Finding("frozen", f"The channel stays at {values[0]:g} throughout.", channel.name))
    return Cleaned(filled, findings, wrapped)


def _others(marked: np.ndarray) -> np.ndarray | slice:
    """An index of the samples that are not marked, which copies nothing where that is all of them."""
    return ~marked if marked.any() else slice(None)


def _faults(
    values: np.ndarray, quantity: Quantity, is_angle: bool, rate_hz: float
) -> dict[tuple[str, str], np.ndarray]:
    """Marks the dropouts, spikes and freezes among finite values."""
    if len(values) < _AROUND:
        return {}
    steps = np.diff(values)
    if is_angle:
        turns = np.flatnonzero(np.abs(steps) > 180)
        steps[turns] = _wrap(steps[turns])
    marks = {}
    if (low := values.min()) in _NINES and not ((values > low) & (values < low / 2)).any() and values.max() > low:
        marks["dropout", "missing"] = values == low
    elif low <= 0 and not values.all() and (lost := _zero_dropouts(values, steps, quantity)).any():
        marks["dropout", "missing"] = lost
    shortest = max(_SHORTEST_FREEZE, round(_SHORTEST_FREEZE_S * rate_hz))
    suspects = {("spike", "spiking"): _spikes(steps), ("frozen", "frozen"): _freezes(values, steps, shortest)}
    for key, (starts, ends) in suspects.items():
        if len(starts):
            marks[key] = _mask(starts, ends, len(values)) & ~marks.get(("dropout", "missing"), np.False_)
    return marks


def _unwrap(degrees: np.ndarray, before_deg: float) -> bool:
    """In place, going on from the angle before; quicker than numpy's, since wraps are few."""
    steps = degrees - np.concatenate([[before_deg], degrees[:-1]])
    turns = np.flatnonzero(np.abs(steps) > 180)
    # The difference of two wrapped angles spans two turns, and an angle that ranges further was not wrapped.
    if not len(turns) or np.ptp(degrees) > 721:
        return False
    offsets = np.cumsum(-360 * np.rint(steps[turns] / 360))
    degrees[turns[0] :] += np.repeat(offsets, np.diff(turns, append=len(steps)))
    return True
