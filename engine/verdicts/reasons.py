"""The evidence on an event in an engineer's words. Each sentence is a measurement, whichever way the verdict goes."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from engine.events.finder import Event
from engine.results import Nature
from engine.verdicts.classifier import Evidence
from engine.verdicts.features import Features


@dataclass(frozen=True)
class Reason:
    text: str
    favours: Nature


def reasons_for(event: Event, evidence: Evidence) -> Iterator[Reason]:
    yield from _course(event, evidence.features)
    yield from _onset(event, evidence.features)
    yield from _harmonics(event)
    if len(evidence.votes):
        forced = int((evidence.votes > 0.5).sum())
        text = f"HKD-SVM calls {forced} of {len(evidence.votes)} windows from the clearest channels forced."
        yield Reason(text, "forced" if evidence.vote > 0 else "natural")


def is_free_response(event: Event, features: Features) -> bool:
    """Whether the whole event decays or grows as one exponential does."""
    change = abs(0.01 * np.sinh(features["all_change"]))
    exponential = change > 0.03 and np.exp(features["all_amplitude_scatter"]) < 0.1 * change
    return bool(exponential or (event.track.is_transient and event.damping_percent > 2))


def _course(event: Event, features: Features) -> Iterator[Reason]:
    wander = np.exp(features["all_phase_scatter"])
    if is_free_response(event, features) or event.track.dies_away:
        course = "dies away as a free response does" if event.damping_percent > 0 else "grows exponentially"
        yield Reason(f"It {course}, with {event.damping_percent:.2g}% damping.", "natural")
        return
    if features["plateau_share"] > 0.5:
        cycles = features["plateau_share"] * event.cycles
        yield Reason(f"It neither grows nor decays: the amplitude holds within 12% for {cycles:.0f} cycles.", "forced")
    elif np.exp(features["held_scatter"]) > 0.1 and wander > 0.25:
        yield Reason("Its amplitude and phase both wander, as those of a mode driven by noise do.", "natural")
    else:
        yield Reason(f"It lasts {event.cycles:.0f} cycles without dying away as a damped mode would.", "forced")
    if event.cycles > 15 and wander < 0.15:
        yield Reason(f"It makes a thin spectral line: the phase keeps within {np.degrees(wander):.1f}° rms.", "forced")


def _onset(event: Event, features: Features) -> Iterator[Reason]:
    seen = event.start_s > event.differences.start_s
    rise_cycles = np.expm1(features["rise_cycles"])
    gathering = features["rise_exponential"] - features["rise_levelling"]
    if rise_cycles < 1.5 and (features["switching"] > 0.2 or (seen and features["other_modes"] > np.log(0.2))):
        yield Reason("It is at full size at once, after a disturbance.", "natural")
    elif rise_cycles > 3 and gathering > 0.2:
        yield Reason("Its rise starts slowly and gathers pace, as an unstable mode's does.", "natural")
    elif seen and rise_cycles >= 1.5 and gathering < -0.2:
        text = f"It builds up fast at first and levels off over {rise_cycles:.0f} cycles, as a driven resonance does."
        yield Reason(text, "forced")
    elif seen and rise_cycles < 1.5 and features["plateau_share"] > 0.5:
        yield Reason("It switches on with no fault or trip to set it off.", "forced")


def _harmonics(event: Event) -> Iterator[Reason]:
    ratios = {order: ratio for order, each in event.harmonics.items() if (ratio := np.median(each)) > 0.05}
    if ratios and not event.track.dies_away:
        listed = ", ".join(f"{order * event.frequency_hz:.3g} Hz ({ratio:.0%})" for order, ratio in ratios.items())
        yield Reason(f"Harmonics keep in step with it, as with a drive that is not sinusoidal: {listed}.", "forced")
