"""The evidence on an event in an engineer's words. Each sentence is a measurement, whichever way the verdict goes."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from engine.results import Nature
from engine.verdicts.course import RATE, Course
from engine.verdicts.features import HOLDS_WITHIN, Features, harmonic_shares, straight_line

# One exponential describes an event that changes by at least this many nepers, and scatters by this share of that.
_LEAST_CHANGE, _MOST_MISFIT = 0.04, 0.1
# A ringdown peaks within this many cycles of its start, or this share of its length. A rise of fewer cycles is sudden.
_EARLY_CYCLES, _EARLY_SHARE, _SUDDEN_CYCLES = 5, 0.1, 3
# A rise is judged between these shares of the level, where neither noise nor a limit bends it.
_RISE = (0.08, 0.7)
# A rise levels off if its second half takes longer than its first by this logarithm.
_LEAST_BEND = 0.4
# Modes that beat can make one mix of the channels grow. Their shape then strays by more than this share.
_MOST_STRAY = 0.15
# An amplitude holds if it does so for this share of the event. A slow rise or fall takes the second.
_MOSTLY, _SLOW_SHARE = 0.45, 0.2
# In radians: a thin line's phase keeps within the first, and a noise-driven mode's wanders by more than the second.
_THIN_LINE, _WANDERING = 0.15, 0.35
_FEWEST_SWELLS, _MANY_CYCLES = 3, 15
# A fault or a trip makes this many times the event's own activity.
_DISTURBED = 2
_STRONG_HARMONIC = 0.05
# The record shows more of an event than its span does where the event begins this many cycles earlier.
_EARLIER_CYCLES = 5


@dataclass(frozen=True)
class Reason:
    text: str
    favours: Nature


@dataclass(frozen=True)
class Picture:
    """What a plot of the event shows."""

    course: Course
    features: Features

    @cached_property
    def free_change(self) -> float:
        """The change in nepers if one exponential describes the event, from its early peak or throughout; else zero."""
        amplitude, features = self.course.amplitude[self.course.span], self.features
        peak = int(amplitude.argmax())
        if peak <= max(_EARLY_CYCLES * RATE, _EARLY_SHARE * len(amplitude)):
            tail = amplitude[peak:]
            change, misfit = straight_line(np.log(tail + 1e-3), np.minimum(tail, 1))
            if -change > _LEAST_CHANGE and misfit < -_MOST_MISFIT * change and not self.is_stepped:
                return change
        fits = abs(features.change) > _LEAST_CHANGE and features.misfit < _MOST_MISFIT / 2 * abs(features.change)
        return features.change if fits and features.early_shape_change < _MOST_STRAY else 0.0

    @cached_property
    def gathers_pace(self) -> bool:
        """Whether the rise fits an exponential clearly better than a straight line."""
        course = self.course
        top = course.span.start + int(np.argmax(course.level >= _RISE[1] * course.level.max()))
        low = np.flatnonzero(course.amplitude[:top] < _RISE[0])
        first = low[-1] if len(low) else course.span.start
        # What a fault adds at the start is left out.
        rise = course.amplitude[first : top + 1]
        rise = rise[int(np.flatnonzero(np.r_[True, rise[1:] < 0.8 * np.maximum.accumulate(rise)[:-1]])[-1]) :]
        if len(rise) < _EARLY_CYCLES * RATE:
            return False
        change, misfit = straight_line(np.log(rise + 1e-3), rise**2)
        return change > 0 and misfit * np.sqrt(np.mean(rise**2)) < 0.6 * straight_line(rise, np.ones(len(rise)))[1]

    @property
    def is_stepped(self) -> bool:
        return self.features.levels > 1 and self.features.holding_share > _MOSTLY and self.features.misfit > 0.04

    @property
    def is_noise_driven(self) -> bool:
        features = self.features
        wanders = features.phase_wander > _WANDERING and features.holding_share < _MOSTLY
        return wanders and features.swells >= _FEWEST_SWELLS

    @property
    def follows_a_disturbance(self) -> bool:
        return self.features.disturbance > _DISTURBED

    @property
    def is_thrown(self) -> bool:
        """Whether a disturbance took it to about its full size."""
        return self.follows_a_disturbance and self.features.rise_cycles < _EARLY_CYCLES

    def reasons(self, span_start_s: float) -> Iterator[Reason]:
        """Which side each thing speaks for. `span_start_s` is the start that the diagnosis lists."""
        course = self.course
        yield from self._course()
        if onset := self._onset():
            start_s = course.start_s
            earlier = (span_start_s - start_s) * course.frequency_hz > _EARLIER_CYCLES
            yield Reason(onset.text + earlier * f" The record shows that earlier, from {start_s:.4g} s.", onset.favours)
        shares = {order: share for order, share in harmonic_shares(course).items() if share > _STRONG_HARMONIC}
        if shares and not (self.free_change or self.gathers_pace or self.features.cycles < _EARLY_CYCLES):
            listed = ", ".join(f"{order * course.frequency_hz:.3g} Hz ({share:.0%})" for order, share in shares.items())
            yield Reason(f"Harmonics keep in step with it, as with a drive that is not sinusoidal: {listed}.", "forced")

    def _course(self) -> Iterator[Reason]:
        features, change, within = self.features, self.free_change, f"within {HOLDS_WITHIN:.0%}"
        lasting, slow = f"{features.cycles:.0f} cycles", _SLOW_SHARE * features.cycles
        at_top = np.count_nonzero(self.course.level > (1 - HOLDS_WITHIN) * self.course.level.max()) / RATE
        if change < 0:
            yield Reason(f"It dies away as a free response does, by {-np.expm1(change):.0%} in {lasting}.", "natural")
        elif change > 0:
            yield Reason(f"It grows exponentially, {np.exp(change):.3g}-fold in {lasting}.", "natural")
        elif self.is_noise_driven:
            swells = f"It swells and fades {features.swells:.0f} times"
            yield Reason(f"{swells} and its phase wanders, as a mode driven by noise does.", "natural")
        elif self.is_stepped:
            yield Reason("Its size changes in steps, and holds between them.", "forced")
        elif features.swells > 1 and features.holding_share > _MOSTLY:
            yield Reason(f"It comes and goes {features.swells:.0f} times, and holds its size meanwhile.", "forced")
        elif features.cycles < _MANY_CYCLES / 2 and features.cycles_after:
            yield Reason(f"It is over in {lasting}, as a well damped mode's swing is.", "natural")
        elif features.swells == 1 and min(features.rise_cycles, features.fall_cycles) > slow > at_top / 1.5:
            bell = f"It rises over {features.rise_cycles:.0f} cycles and fades over {features.fall_cycles:.0f}"
            yield Reason(f"{bell}, as a mode does whose damping is lost and then restored.", "natural")
        elif self.gathers_pace:
            if at_top > slow:
                yield Reason(f"After growing it holds {within} for {at_top:.0f} cycles, as at a limiter.", "natural")
        else:
            if features.plateau_share > _MOSTLY:
                held = f"{features.plateau_share * features.cycles:.0f} of its {lasting}"
                yield Reason(f"Its amplitude holds {within} for {held}.", "forced")
            elif features.phase_wander > _WANDERING:
                yield Reason("Neither its amplitude nor its phase holds steady, as a driven one's would.", "natural")
            else:
                yield Reason(f"It lasts {lasting} without dying away as a damped mode would.", "forced")
            if features.cycles > _MANY_CYCLES and features.phase_wander < _THIN_LINE:
                degrees = np.degrees(features.phase_wander)
                yield Reason(f"It makes a thin spectral line: the phase keeps within {degrees:.1f}° rms.", "forced")

    def _onset(self) -> Reason | None:
        features, level = self.features, self.course.level
        rise_cycles = np.argmax(level >= 0.9 * np.median(level)) / RATE
        if self.is_noise_driven or self.is_stepped or self.free_change > 0:
            return None
        if self.gathers_pace:
            return Reason("Its rise starts slowly and gathers pace, as an unstable mode's does.", "natural")
        if not features.cycles_before:
            return None
        if rise_cycles < _SUDDEN_CYCLES and self.follows_a_disturbance:
            return Reason("It is at full size at once, after a disturbance.", "natural")
        if rise_cycles < _SUDDEN_CYCLES and features.holding_share > _MOSTLY and not self.free_change:
            return Reason("It switches on with no fault or trip to set it off.", "forced")
        if rise_cycles >= _SUDDEN_CYCLES and features.rise_bend < -_LEAST_BEND:
            text = (
                f"It builds up fast at first and levels off over {rise_cycles:.0f} cycles, as a driven resonance does."
            )
            return Reason(text, "forced")
        return None
