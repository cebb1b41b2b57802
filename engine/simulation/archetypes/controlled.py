"""Events in nonlinear systems with controls: a healthy one is driven or disturbed, or one of its gains is mistuned."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from engine.recording import Quantity
from engine.simulation.archetypes.forcing import FORCED_KINDS, forcing_wave
from engine.simulation.archetypes.plant import Stage, log_uniform, one_of, wander

_KINDS = {"forced": 0.31, "unstable control": 0.43, "weak damping": 0.14, "ringdown": 0.05, "ambient": 0.07}
_HEALTHY_PERCENT, _RINGING_PERCENT = 4, 20
_BISECTIONS = 8
_NUDGE = 1e-7
# Per unit. A larger swing means that synchronism was lost.
_LARGEST_SWING = 4


class Systems(Protocol):
    """A batch of systems. Arrays begin with an axis of systems."""

    step_s: float
    steps_per_sample: int
    duration_s: float
    forcing_hz: tuple[float, float]
    # A large but credible size for each input.
    input_sizes: np.ndarray
    disturbed_inputs: range
    worst_damping_percent: float
    at_rest: np.ndarray
    # The gain as it should be, and a value at which most systems are unstable.
    healthy_gain: np.ndarray
    mistuned_gain: np.ndarray

    @property
    def quantities(self) -> tuple[Quantity, ...]: ...

    def step(self, state: np.ndarray, gain: np.ndarray, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]: ...


@dataclass(frozen=True)
class Response:
    # "ambient", "forced" or a kind of natural event.
    kind: str
    # Outputs by samples.
    values: np.ndarray
    rate_hz: float
    onset_s: float
    # Of the forcing, or of the least damped mode.
    frequency_hz: float


def draw_responses(systems: Systems, rng: np.random.Generator) -> Iterator[Response]:
    """One event for each system that is healthy to begin with and keeps in step."""
    count, time_s = len(systems.at_rest), np.arange(0, systems.duration_s, systems.step_s)
    kinds = np.array([one_of(rng, _KINDS) for _ in range(count)])
    healthy = _least_damped(systems, systems.healthy_gain, np.ones(count, bool))
    mistuned = np.isin(kinds, ["unstable control", "weak damping"]) & (_percent(healthy) > _HEALTHY_PERCENT)
    wanted = np.where(
        kinds == "weak damping", rng.uniform(0.1, 3, count), systems.worst_damping_percent * 0.07 ** rng.random(count)
    )
    gain, pole = _mistune(systems, wanted, mistuned)
    pole = np.where(mistuned, pole, healthy)
    usable = (_percent(healthy) > _HEALTHY_PERCENT) & (pole.imag > 2 * np.pi * systems.forcing_hz[0])
    usable &= np.where(mistuned, abs(_percent(pole) / wanted - 1) < 0.8, True)
    usable &= (kinds != "ringdown") | (_percent(pole) < _RINGING_PERCENT)

    onset_s, frequency_hz = systems.duration_s * rng.uniform(0.05, 0.4, count), pole.imag / (2 * np.pi)
    inputs = np.zeros((len(time_s), count, len(systems.input_sizes)), np.float32)
    for row in np.flatnonzero(usable):
        if kinds[row] == "forced":
            resonant = rng.random() < 0.4
            frequency_hz[row] = (
                frequency_hz[row] * rng.normal(1, 0.03) if resonant else log_uniform(rng, *systems.forcing_hz)
            )
        stage = Stage(rng, time_s * frequency_hz[row], 1, onset_s[row] * frequency_hz[row])
        inputs[:, row] = _inputs(systems, stage, kinds[row]).T * systems.input_sizes

    state, outputs = systems.at_rest, []
    with np.errstate(all="ignore"):
        for moment_s, present in zip(time_s, inputs, strict=True):
            state, output = systems.step(
                state, np.where(mistuned & (onset_s <= moment_s), gain, systems.healthy_gain), present
            )
            outputs.append(output)
        values = np.reshape(outputs, (-1, systems.steps_per_sample, *output.shape)).mean(axis=1).transpose(1, 2, 0)
        usable &= np.ptp(values, axis=2).max(axis=1) < _LARGEST_SWING
    rate_hz = 1 / (systems.step_s * systems.steps_per_sample)
    for row in np.flatnonzero(usable & (frequency_hz < 0.3 * rate_hz)):
        yield Response(str(kinds[row]), values[row].copy(), rate_hz, onset_s[row], frequency_hz[row])


def _inputs(systems: Systems, stage: Stage, kind: str) -> np.ndarray:
    """Inputs by steps, as shares of their large sizes: ambient noise, and any forcing and disturbance."""
    rng, since, disturbed = stage.rng, stage.time - stage.onset, systems.disturbed_inputs
    inputs, size = np.zeros((len(systems.input_sizes), len(since))), stage.between(0.1, 1.5)
    noise = wander(rng, (len(disturbed), len(since)), stage.between(0.1, 5) / stage.step)
    inputs[disturbed] = size * stage.between(3e-4, 0.04) * noise
    if kind == "forced":
        inputs[rng.integers(len(inputs))] += size * forcing_wave(stage, one_of(rng, FORCED_KINDS))
    if stage.chance({"forced": 0.25, "unstable control": 0.55, "ambient": 0}.get(kind, 1)):
        # A fault that clears, or a switching that stays.
        cleared = max(stage.between(0.04, 0.4), stage.step) if stage.chance(0.6) else np.inf
        push = size * (stage.between(0.03, 2) if kind in ("forced", "unstable control") else stage.between(0.7, 4))
        place = disturbed[0 if stage.chance(0.6) else rng.integers(len(disturbed))]
        inputs[place] += push * rng.choice([-1, 1]) * (since >= 0) * (since < cleared) * (3 if cleared < 1 else 0.5)
    return inputs


def _percent(poles: np.ndarray) -> np.ndarray:
    return -100 * poles.real / abs(poles)


def _least_damped(systems: Systems, gain: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The wanted systems' least damped pole, from the Jacobian of a step, so that it is true of the solver too."""
    rest, quiet = systems.at_rest, np.zeros((len(gain), len(systems.input_sizes)))
    moved = np.array([systems.step(rest + nudge, gain, quiet)[0] for nudge in _NUDGE * np.eye(rest.shape[1])])
    jacobians = ((moved - systems.step(rest, gain, quiet)[0]) / _NUDGE).transpose(1, 2, 0)
    poles = np.log(np.linalg.eigvals(jacobians[wanted]).astype(complex) + 1e-12) / systems.step_s
    # Turning all the angles together changes nothing, which leaves a pole at zero.
    poles[(abs(poles) < 0.02) | (poles.imag < 0)] = -1
    least = np.full(len(gain), -1 + 0j)
    least[wanted] = np.take_along_axis(poles, _percent(poles).argmin(axis=1)[:, None], axis=1)[:, 0]
    return least


def _mistune(systems: Systems, damping_percent: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """By bisection, the gains that give this damping, and the poles that they do give."""
    good, bad = systems.healthy_gain, systems.mistuned_gain
    for _ in range(_BISECTIONS):
        gain = (good + bad) / 2
        poles = _least_damped(systems, gain, wanted)
        too_far = _percent(poles) < damping_percent
        good, bad = np.where(too_far, good, gain), np.where(too_far, gain, bad)
    return gain, poles
