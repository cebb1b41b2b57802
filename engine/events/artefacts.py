"""What looks like an oscillation to a spectrum, and like none to anyone who plots it."""

import numpy as np

from engine.events.differences import Differences
from engine.events.settings import FINDER
from engine.events.tracks import Track
from engine.formats.naming import ANGLES
from engine.recording import Quantity
from engine.signals.ranks import median

_ARTEFACTS = FINDER.artefacts
_GLANCE, _ENDS = 32, 16
# Of Gaussian noise, in standard deviations.
_MEDIAN_DEVIATION = 0.6745
_FROM_THE_VOLTAGE = (Quantity.FREQUENCY, Quantity.ROCOF, *ANGLES)


def switched_off(differences: Differences, start_s: float, end_s: float) -> np.ndarray:
    """Which channels are dead for most of a span: far below their level, or measured from a voltage that is."""
    first, last = differences.index(start_s), differences.index(end_s)
    glance = differences.recording.values[:, first : last + 1 : 1 + (last - first) // _GLANCE][differences.rows]
    usual = np.sort(abs(glance))[:, glance.shape[1] // 2]
    channels, has_level = differences.channels, differences.yardsticks.has_level
    off = has_level & (usual < _ARTEFACTS.off_share * differences.level)
    voltages = [row for row, channel in enumerate(channels) if channel.quantity == Quantity.VOLTAGE and has_level[row]]
    dead = usual < _ARTEFACTS.dead_voltage_share * differences.level
    if dead[voltages].any():
        dead_buses = {channels[row].bus for row in voltages} - {channels[row].bus for row in voltages if not dead[row]}
        off |= [channel.quantity in _FROM_THE_VOLTAGE and channel.bus in dead_buses for channel in channels]
    return off


def is_staircase(differences: Differences, track: Track, row: int) -> bool:
    """Whether the track is just the ripple of steps that all go one way, each too small to tell from the noise."""
    first, last = differences.index(track.start_s), differences.index(track.end_s)
    if last - first < 2:
        return False
    slope = differences.values[row, first:last] + differences.trend[row]
    taper = np.sqrt(np.hanning(last - first + 2)[1:-1])
    moments_s = differences.start_s + (np.arange(first, last) + 0.5) / differences.rate_hz
    turn = np.exp(-1j * np.interp(moments_s, track.band.time_s, track.phase))
    mean, ripple, harmonic = slope @ taper, 2 * abs(slope @ (taper * turn)), 2 * abs(slope @ (taper * turn**2))
    if ripple < _ARTEFACTS.staircase_ripple * abs(mean) and harmonic > _ARTEFACTS.staircase_harmonic_share * ripple:
        return True
    # Noise swamps the harmonic of a faint ripple, and the closing of some of the steps hides their slope.
    levels = differences.recording.values[differences.rows[row], max(2 * first - last, 0) : 2 * last - first]
    climb = abs(levels[-_ENDS:].mean() - levels[:_ENDS].mean()) / len(levels) / differences.scale[row]
    is_faint = differences.yardsticks.sizes(track.phasors, track.frequency_hz)[row] < FINDER.sizes.faint
    is_faint &= differences.yardsticks.known[row] and differences.channels[row].quantity not in ANGLES
    if is_faint and ripple < _ARTEFACTS.faint_staircase_ripple * climb * taper.sum():
        return True
    apart = slope - median(slope)
    steps = np.where(abs(apart) > _ARTEFACTS.step_deviations * median(abs(apart)) / _MEDIAN_DEVIATION, apart, 0)
    # The drops of a sawtooth go one way too, but lead nowhere.
    one_way = steps.sum() * np.sign(slope.sum()) > _ARTEFACTS.one_way_share * abs(steps).sum()
    one_way &= abs(slope.sum()) > 0.5 * abs(steps.sum())
    return bool(one_way and 2 * abs((slope - steps) @ (taper * turn)) < _ARTEFACTS.left_share * ripple)
