"""What the DWT-CNN reads of an event: tracks of its course, over its rise and then over the whole of it."""

import numpy as np

from engine.verdicts.course import RATE, Course, pool, smooth

TRACKS, STEPS = 18, 128
# These change their sign if the event's spectrum is mirrored about its frequency, which says nothing of its nature.
PHASE_TRACKS = slice(13, 15)

_PANE = STEPS // 2
# The first pane runs from this many rise times before the start to this many after. A rise counts as at least so long.
_RISE_PANE, _SHORTEST_RISE_CYCLES = (-0.6, 1.9), 9
# The second adds this share of the event, and these cycles, to each side.
_MARGIN_SHARE, _MARGIN_CYCLES = 0.15, 4
# Relative sizes below this are lost in the logarithms, and changes from step to step below this are linear.
_FLOOR, _FINEST = 0.003, 0.004


def event_view(course: Course) -> np.ndarray:
    """`TRACKS` by `STEPS`, the same for any unit, offset, sign, order of the channels and sample rate."""
    first, stop = course.span.start, course.span.stop
    rise, margin = (
        max(course.rise, _SHORTEST_RISE_CYCLES * RATE),
        _MARGIN_SHARE * (stop - first) + _MARGIN_CYCLES * RATE,
    )
    envelope, wide = course.envelope, max(3 * course.smoothing, 2 * RATE)
    harmonics = np.linalg.norm(smooth(course.in_step[[0, 1, -1]], wide), axis=1)
    sizes = [
        course.amplitude,
        abs(course.sharp),
        abs(course.sharp - smooth(course.sharp, course.smoothing + RATE / 2)),
        abs(envelope - smooth(envelope, wide + RATE)),
        course.stray,
        *harmonics,
        course.activity,
        course.measured,
    ]
    turns = np.r_[0, envelope[1:] * envelope[:-1].conj()]
    turns = turns * np.exp(-1j * np.angle(turns[course.span].sum()))
    panes = [first + rise * np.array(_RISE_PANE), (first - margin, stop + margin)]
    view = [_pane(course, np.array(sizes), turns, np.linspace(start, end, _PANE + 1)) for start, end in panes]
    return np.vstack([np.hstack(view), np.r_[np.linspace(-2, -1, _PANE), np.linspace(0, 2, _PANE)]], dtype=np.float32)


def _pane(course: Course, sizes: np.ndarray, turns: np.ndarray, edges: np.ndarray) -> np.ndarray:
    step, middles = edges[1] - edges[0], (edges[1:] + edges[:-1]) / 2
    pooled, recorded = pool(sizes, edges), (middles > 0) & (middles < sizes.shape[1])
    amplitude, logs = pooled[0], np.log(pooled[:-1] + _FLOOR)
    # Phase and growth mean little where the amplitude is down in the noise.
    trust = amplitude**2 / (amplitude**2 + 0.15)
    turn = np.angle(pool(turns, edges)) * step * trust
    phase = np.cumsum(turn * recorded)
    tracks = [
        *(logs / 2 + 1),
        np.minimum(amplitude, 2),
        np.arcsinh((amplitude - np.median(course.level)) / (5 * _FINEST)) / 3,
        np.arcsinh(np.gradient(logs[0]) / _FINEST) * np.sqrt(trust) / 3,
        np.arcsinh(np.gradient(amplitude) / (5 * _FINEST)) / 2,
        np.arcsinh(turn / (4 * _FINEST)) / 3,
        np.arcsinh((phase - np.average(phase, weights=trust + 1e-9)) / (25 * _FINEST)) / 3,
        pooled[-1],
    ]
    return np.vstack([np.array(tracks) * recorded, np.full(_PANE, np.log(step) / 2)])
