"""The waves that drive forced events: their shape, their pace, and their size over time."""

import numpy as np

from engine.simulation.archetypes.plant import Stage

# Each kind's share of the forced events.
FORCED_KINDS = {
    "steady": 0.42,
    "stepped": 0.13,
    "on and off": 0.08,
    "cyclic load": 0.07,
    "modulated": 0.08,
    "drifting": 0.08,
    "wandering": 0.14,
}
_MOST_HARMONICS = 15


def forcing_wave(stage: Stage, kind: str, frequency: float = 1.0) -> np.ndarray:
    """A drive of about unit size at each of the stage's times, with `frequency` cycles in each of the stage's."""
    since = stage.time - stage.onset
    progress = np.clip((stage.time - max(stage.onset, 0)) / stage.length, 0, 1)
    pace, size = _variation(stage, kind, since, progress)
    phase = 2 * np.pi * frequency * np.cumsum(pace * (since >= 0 if stage.onset > 0 else 1)) * stage.step
    phase += stage.rng.choice([0, stage.rng.uniform(0, 7)])
    wave = _cyclic_load(stage, phase) if kind == "cyclic load" else _periodic(stage, phase, frequency)
    return wave * size * _gate(stage, since)


def _variation(stage: Stage, kind: str, since: np.ndarray, progress: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pace and the size, each about one."""
    rng, pace, size = stage.rng, np.ones(len(since)), np.ones(len(since))
    if kind == "drifting":
        pace += stage.between(0.005, 0.2) * rng.choice([-1, 1]) * (rng.choice([progress, progress > 0.5]) - 0.5)
    elif kind == "modulated":
        beat = np.sin(2 * np.pi * since / stage.between(6, 60) + rng.uniform(0, 7))
        size += rng.uniform(0.1, 0.6) * beat * stage.chance(0.8)
        pace += stage.between(0.002, 0.04) * beat * stage.chance(0.35)
    elif kind == "stepped":
        lengths = rng.uniform(0.5, 1.5, rng.integers(2, 6))
        lengths[-1] *= rng.uniform(1, 3)
        levels = np.cumsum(rng.uniform(0.3, 1, len(lengths)))
        levels = levels if stage.chance(0.7) else rng.permutation(levels)
        size = levels[np.searchsorted(np.cumsum(lengths)[:-1] / lengths.sum(), progress)] / levels.max()
    elif kind == "on and off":
        period = max(stage.length / rng.uniform(1.5, 6), 8)
        size = 1.0 * (since / period % 1 < rng.uniform(0.35, 0.85))
    elif kind == "wandering":
        size *= np.exp(stage.between(0.02, 0.2) * stage.smooth_noise(stage.between(8, 150)))
        pace += stage.between(0.0005, 0.015) * stage.smooth_noise(stage.between(5, 200))
        if stage.chance(0.12):
            # A plant's faulty controller creeps into its oscillation and out of it again.
            size *= np.exp(-(abs((progress - rng.uniform(0.4, 0.6)) / rng.uniform(0.15, 0.4)) ** rng.uniform(2, 5)))
    elif kind == "cyclic load":
        pace += stage.between(0.001, 0.04) * stage.smooth_noise(stage.between(1, 20))
        size += stage.between(0.005, 0.15) * stage.smooth_noise(stage.between(0.3, 10))
    return pace, size


def _periodic(stage: Stage, phase: np.ndarray, frequency: float) -> np.ndarray:
    """A sine, a square, a sawtooth or a distorted sine."""
    if stage.chance(0.62):
        return np.sin(phase)
    orders = np.arange(1, min(max(int(0.5 / stage.step / frequency), 1), _MOST_HARMONICS) + 1)
    shapes = [orders % 2 / orders, 1 / orders, stage.between(0.03, 0.5) ** (orders - 1.0)]
    return shapes[stage.rng.choice(3, p=[0.45, 0.13, 0.42])] @ np.sin(np.outer(orders, phase))


def _cyclic_load(stage: Stage, phase: np.ndarray) -> np.ndarray:
    """A load that is on for part of each cycle, as a data centre's or a mill's is."""
    edge = max(stage.between(0.02, 0.3), 3 * stage.step)
    return 2 * np.clip(0.5 + (np.sin(phase) - stage.rng.uniform(-0.7, 0.7)) / (2 * np.pi * edge), 0, 1)


def _gate(stage: Stage, since: np.ndarray) -> np.ndarray:
    """It is switched or ramped on, and may be switched or ramped off again."""
    ramp = min(stage.between(1, 30), 0.4 * stage.length) if stage.chance(0.22) else 1e-6
    gate = np.clip(since / ramp, 0, 1) if stage.onset >= 0 else np.ones(len(since))
    if stage.length > 14 and stage.chance(0.4):
        stop = stage.time[-1] - stage.rng.uniform(0.05, 0.5) * stage.length
        gate = gate * np.clip((stop - stage.time) / ramp, 0, 1)
    return np.sin(np.pi / 2 * gate) ** 2 if stage.chance(0.12) else gate
