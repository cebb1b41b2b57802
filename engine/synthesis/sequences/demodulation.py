"""Takes windows apart into a baseline, modes with an amplitude and a phase over time, and noise."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import fft
from scipy.ndimage import median_filter

from engine.modes.esprit import detrend
from engine.synthesis.sequences.cycles import CYCLE_POINTS, fit_cycle, overtones
from engine.synthesis.sequences.splines import KNOTS, TINY, basis, bends, centred, exponential, growth_of, unit
from engine.synthesis.sequences.switching import held, likely_spans, switched, whole, within
from engine.threads import map_on_threads

MAX_MODES = 3
# A line's power over the median around it. The strongest line in noise reaches about half of this.
CLEAR_LINE = 25.0
# In nepers across the window.
_TRIAL_GROWTHS = np.array([5, 2, 0, -2, -5, -12])[:, None]
# How fast an envelope and the baseline may change, as shares of the mode's frequency. They leave no overlap.
_ENVELOPE_BAND, _BASELINE_BAND = 0.55, 0.45
# For each pass. Once the harmonics are known, wider bands let a sudden start be followed.
_WIDENINGS = (1, 1, 2.5, 2.5)
# The weight of a sequence's usual curvature in the penalty on each knot's own.
_POOLING = 0.1
# The baseline, and the envelope's two parts, which share their penalties.
_SHARING = np.array([[1, 0, 0], [0, 0.5, 0.5], [0, 0.5, 0.5]])
# The prior spread of a bend's weight, in standard deviations of the window.
_KNOT_SPREAD = 3.0
# A switched fit is the simpler one, so it may leave this many times what a smooth one does.
_SWITCHED_MISFIT = 1.1
_BLOCK_SAMPLES = 20_000


@dataclass(frozen=True)
class Mode:
    """One oscillation in each window. Every array has a row for each."""

    # Columns: the cycles in the window, and the nepers by which it grows.
    cycles: np.ndarray
    growth: np.ndarray
    # The complex amplitude at each knot, about that steady frequency.
    envelope: np.ndarray
    cycle: np.ndarray
    # The samples in which it is on, and a column: how far the level lies off the baseline there.
    span: np.ndarray
    step: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> "Mode":
        return Mode(*(values[rows] for values in vars(self).values()))

    def carrier(self, samples: int) -> np.ndarray:
        time = np.arange(samples) / samples
        return exponential(self.growth, time) * np.exp(2j * np.pi * self.cycles * time)

    def phasor(self, samples: int) -> np.ndarray:
        """Its real part is the fundamental."""
        return switched((self.envelope / exponential(self.growth)) @ basis(samples) * self.carrier(samples), self.span)

    def wave(self, samples: int) -> np.ndarray:
        phasor = self.phasor(samples)
        return phasor.real + overtones(self.cycle, phasor) + self.step * within(self.span, samples)

    def recentred(self) -> Self:
        """The same oscillation, about its envelope's own growth and mean frequency."""
        turn = np.angle(np.sum(self.envelope[:, 2:-1] * self.envelope[:, 1:-2].conj(), axis=1, keepdims=True))
        return replace(
            self,
            cycles=np.maximum(self.cycles + turn * (KNOTS - 2) / (2 * np.pi), 1),
            growth=growth_of(abs(self.envelope)),
            envelope=self.envelope * np.exp(-1j * turn * (np.arange(KNOTS) - 0.5)),
        )


@dataclass(frozen=True)
class Parts:
    # Windows by knots.
    baseline: np.ndarray
    # The strongest first.
    modes: list[Mode]
    # Windows by samples.
    noise: np.ndarray


def take_apart(windows: np.ndarray) -> Parts:
    """With as many modes as most of the windows (windows by samples) have."""
    samples, offset = windows.shape[1], windows.mean(axis=1, keepdims=True)
    noise, baseline, found = centred(windows), np.zeros((len(windows), KNOTS)), list[Mode]()
    while len(found) < MAX_MODES:
        mode, clarity = strongest_line(noise, found)
        if found and np.quantile(clarity, 0.3) < 2 * CLEAR_LINE:
            break
        found.append(mode)
        for place in reversed(range(len(found))):
            rest = noise + baseline @ basis(samples) + found[place].wave(samples)
            slowest = np.min([each.cycles for each in found], axis=0)
            found[place], baseline, noise = _fitted_in_blocks(rest, found[place], slowest, len(found) == 1)
    return Parts(baseline + offset, found, noise)


def strongest_line(windows: np.ndarray, known: list[Mode]) -> tuple[Mode, np.ndarray]:
    """A first guess at each window's next mode, and how far that stands out from the spectrum around it."""
    count, samples = windows.shape
    length = fft.next_fast_len(4 * samples, real=True)
    tapers = exponential(_TRIAL_GROWTHS, np.arange(samples) / samples).astype(np.float32)
    # In the changes from sample to sample, steps and drifts have a flat spectrum, and so are no lines.
    changes = unit(detrend(np.diff(windows, prepend=windows[:, :1])))
    power = abs(fft.rfft(changes.astype(np.float32)[:, None] * tapers, length)) ** 2
    cycles, best = np.arange(power.shape[2]) * samples / length, power.max(axis=1)
    around = median_filter(best[:, ::8], (1, 21), mode="reflect").repeat(8, axis=1)[:, : len(cycles)]
    clarity = 2 * best / (around + TINY) * ((cycles > 1.5) & (cycles < samples / 2 - 1))
    for mode in known:
        clarity *= abs(cycles - mode.cycles) > 3
    clear = clarity >= np.minimum(0.5 * clarity.max(axis=1, keepdims=True), CLEAR_LINE)
    peak = np.argmax(clear * best / (np.sin(np.pi * cycles / samples) ** 2 + 1e-9), axis=1)
    growth = _TRIAL_GROWTHS[power[np.arange(count), :, peak].argmax(axis=1)]
    nothing = np.zeros((count, KNOTS), complex), np.zeros((count, 2, CYCLE_POINTS))
    span = known[0].span if known else whole(count, samples)
    return Mode(cycles[peak, None], growth, *nothing, span, np.zeros((count, 1))), clarity[np.arange(count), peak]


def _fitted_in_blocks(
    windows: np.ndarray, mode: Mode, slowest: np.ndarray, finds_spans: bool
) -> tuple[Mode, np.ndarray, np.ndarray]:
    fit = _fitted_with_spans if finds_spans else _fitted
    blocks = np.array_split(np.arange(len(windows)), -(-windows.size // _BLOCK_SAMPLES))
    fits = map_on_threads(lambda rows: fit(windows[rows], mode[rows], slowest[rows]), blocks)
    *fields, baseline, noise = map(np.concatenate, zip(*fits, strict=True))
    return Mode(*fields), baseline, noise


def _fitted_with_spans(windows: np.ndarray, mode: Mode, slowest: np.ndarray) -> tuple[np.ndarray, ...]:
    """Smoothly first, and again as switched on or off wherever that fits as well."""
    fits = _fitted(windows, mode, slowest)
    smooth, samples = Mode(*fits[:-2]), windows.shape[1]
    spans = likely_spans(windows, abs(smooth.phasor(samples)), smooth.cycles)
    if len(rows := np.flatnonzero(np.diff(spans)[:, 0] < samples)):
        guess = replace(mode, cycles=smooth.cycles, growth=0 * smooth.growth, span=spans)
        others, smoothly = _fitted(windows[rows], guess[rows], slowest[rows]), tuple(each[rows] for each in fits)
        better = _misfit(windows[rows], others) < _SWITCHED_MISFIT * _misfit(windows[rows], smoothly)
        for kept, other in zip(fits, others, strict=True):
            kept[rows[better]] = other[better]
    return fits


def _misfit(windows: np.ndarray, fits: tuple[np.ndarray, ...]) -> np.ndarray:
    *fields, baseline, _ = fits
    return abs(windows - baseline @ basis(windows.shape[1]) - Mode(*fields).wave(windows.shape[1])).mean(axis=1)


def _fitted(windows: np.ndarray, mode: Mode, slowest: np.ndarray) -> tuple[np.ndarray, ...]:
    """A mode's fields, the baseline, and what they leave. Each pass begins from the last one's carrier and cycle."""
    count, samples = windows.shape
    room, is_on = np.minimum(mode.cycles, samples / 2 - mode.cycles), within(mode.span, samples)
    bands = np.hstack([_BASELINE_BAND * slowest, _ENVELOPE_BAND * room, _ENVELOPE_BAND * room])
    stiffness, distortion = np.ones((count, 3, KNOTS - 2)), overtones(mode.cycle, mode.phasor(samples))
    for widening in _WIDENINGS:
        too_fast = np.arange(KNOTS) > np.clip(2 * widening * bands, 1, samples / 6)[..., None]
        carrier = mode.carrier(samples)
        factors = np.stack([np.ones(carrier.shape), carrier.real, -carrier.imag], axis=1)
        design = (factors[:, :, None] * (bends() @ basis(samples))).reshape(count, -1, samples)
        design[:, KNOTS:] = switched(design[:, KNOTS:], mode.span)
        weights, step, stiffness = _smooth_fit(design, windows - distortion, is_on, stiffness, too_fast)
        baseline, real, imaginary = (weights @ bends()).swapaxes(0, 1)
        envelope = held((real + 1j * imaginary) * exponential(mode.growth), mode.growth, np.diff(mode.span) / samples)
        mode = replace(mode, envelope=envelope, step=step).recentred()
        phasor = mode.phasor(samples)
        left = windows - baseline @ basis(samples) - phasor.real - step * is_on
        cycle, slips = fit_cycle(left, phasor)
        mode, distortion = replace(mode, cycle=cycle), overtones(cycle, phasor) + slips
    return *vars(mode).values(), baseline, left - distortion


def _smooth_fit(
    design: np.ndarray, windows: np.ndarray, is_on: np.ndarray, stiffness: np.ndarray, too_fast: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Least squares for three sequences and a step, with a penalty on the curvature at each knot; and better penalties.

    These follow MacKay's updates of the evidence, so a plain exponential comes out as one and a step keeps its corners.
    """
    count, samples = windows.shape
    second, each = np.diff(bends(), 2).T, np.arange(3)
    both = np.dstack([windows, is_on * ~is_on.all(axis=1, keepdims=True)])
    gram, target = design @ design.mT, design @ both
    penalty, variance = np.zeros((count, 3, KNOTS, 3, KNOTS)), 1e-2 * windows.var(axis=1)
    for _ in range(2):
        # Near 0 Hz and half the rate, huge sequences could cancel. So they are held to about the window's size.
        ridge = 1e-7 + variance / (_KNOT_SPREAD**2 * windows.var(axis=1) + TINY)
        bound = (1e12 * too_fast + ridge[:, None, None])[..., None] * np.eye(KNOTS)
        penalty[:, each, :, each] = (second.T * stiffness[:, :, None] @ second + bound).swapaxes(0, 1)
        inverse = np.linalg.inv(gram + penalty.reshape(gram.shape))
        solved = inverse @ target
        # By Frisch and Waugh, the step is fitted to what the sequences leave of the window and of the step itself.
        lefts = both - design.mT @ solved
        step = np.vecdot(both[..., 1], lefts[..., 0]) / (np.vecdot(both[..., 1], lefts[..., 1]) + 0.01)
        without_step = np.c_[np.ones(count), -step][..., None]
        weights, left = (solved @ without_step).reshape(count, 3, KNOTS), (lefts @ without_step)[..., 0]
        variance = np.sum(left**2, axis=1) / (samples - np.sum(inverse * gram, axis=(1, 2))) + TINY
        covariance = inverse.reshape(penalty.shape)[:, each, :, each].swapaxes(0, 1)
        doubt = _SHARING @ np.sum(second @ covariance * second, axis=3)
        bent = _SHARING @ (weights @ second.T) ** 2 / variance[:, None, None]
        seen = np.maximum(1 - stiffness * doubt - too_fast.mean(axis=2, keepdims=True), 1e-3)
        usual = bent.mean(axis=2, keepdims=True) / seen.mean(axis=2, keepdims=True)
        stiffness = np.clip((seen + _POOLING) / (bent + _POOLING**2 * usual + TINY), 1e-6, 1e8)
        # The knots outside the window have too few samples to bend by.
        stiffness[..., [0, -1]] = 1e8
    return weights, step[:, None], stiffness
