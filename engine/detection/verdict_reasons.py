"""The evidence on an event in an engineer's words. Each sentence is a measurement, whichever way the verdict goes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from engine.detection.event_features import Features
from engine.detection.event_stage import Evidence
from engine.signals.events import Event


@dataclass(frozen=True)
class Reason:
    text: str
    favours: Literal["forced", "natural"]


def reasons_for(event: Event, evidence: Evidence) -> Iterator[Reason]:
    yield from _course(event, evidence.features)
    yield from _onset(event, evidence.features)
    yield from _harmonics(event)
    yield from _shape(evidence.features)
    if len(evidence.votes):
        forced = int((evidence.votes > 0.5).sum())
        text = f"HKD-SVM calls {forced} of {len(evidence.votes)} windows from the clearest channels forced."
        yield Reason(text, "forced" if evidence.vote > 0 else "natural")


def _course(event: Event, features: Features) -> Iterator[Reason]:
    change = 0.01 * np.sinh(features["all_change"])
    scatter = np.exp(min(features["middle_amplitude_scatter"], features["late_amplitude_scatter"]))
    wander = np.exp(features["all_phase_scatter"])
    exponential = np.exp(features["all_amplitude_scatter"]) < 0.2 * abs(change) and abs(change) > 0.03
    if event.track.dies_away or (exponential and change < 0):
        yield Reason(f"It dies away as a free response does, with {event.damping_percent:.2g}% damping.", "natural")
    elif exponential and change > 0:
        yield Reason(f"It grows exponentially, with {event.damping_percent:.2g}% damping.", "natural")
    elif features["plateau_share"] > 0.5:
        cycles = features["plateau_share"] * event.cycles
        yield Reason(f"It neither grows nor decays: the amplitude holds within 12% for {cycles:.0f} cycles.", "forced")
    elif scatter > 0.25 and wander > 0.5 and event.cycles > 30:
        yield Reason("Its amplitude and phase wander at random, as those of a mode driven by noise do.", "natural")
    if not event.track.dies_away and not exponential and event.cycles > 15 and wander < 0.15:
        yield Reason(f"It makes a thin spectral line: the phase keeps within {np.degrees(wander):.1f}° rms.", "forced")


def _onset(event: Event, features: Features) -> Iterator[Reason]:
    seen = event.start_s > event.slopes.start_s
    rise_cycles = np.expm1(features["rise_cycles"])
    if rise_cycles < 1.5 and (features["switching"] > 0.2 or (seen and features["other_modes"] > np.log(0.2))):
        yield Reason("It is at full size at once, after a disturbance.", "natural")
    elif rise_cycles > 6 and features["rise_bend"] > 0.15:
        yield Reason("Its rise starts slowly and gathers pace, as an unstable mode's does.", "natural")
    elif seen and rise_cycles >= 1.5 and features["rise_bend"] < -0.1:
        text = f"It builds up fast at first and levels off over {rise_cycles:.0f} cycles, as a driven resonance does."
        yield Reason(text, "forced")
    elif seen and rise_cycles < 1.5 and features["plateau_share"] > 0.5:
        yield Reason("It switches on with no fault or trip to set it off.", "forced")


def _harmonics(event: Event) -> Iterator[Reason]:
    ratios = {order: ratio for order, each in event.harmonics.items() if (ratio := np.median(each)) > 0.05}
    if ratios and not event.track.dies_away:
        listed = ", ".join(f"{order * event.frequency_hz:.3g} Hz ({ratio:.0%})" for order, ratio in ratios.items())
        yield Reason(f"Harmonics keep in step with it, as with a drive that is not sinusoidal: {listed}.", "forced")


def _shape(features: Features) -> Iterator[Reason]:
    if features["channels"] >= np.log(4) and features["travelling"] < np.log(0.002):
        yield Reason("The channels swing in phase or in opposition: the standing wave of a single mode.", "natural")
