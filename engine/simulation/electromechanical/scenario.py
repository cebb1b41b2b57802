"""What happens in one event, in terms that both solvers understand. Times count from the record's first sample."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.linalg.lapack import dtbtrs

from engine.grids import Grid
from engine.grids.modal import Tuning
from engine.results import LabelVerdict
from engine.simulation.electromechanical.settings import FORCED_KINDS, ForcedKind, Kind, Waveform

# Points at which an input is averaged over each time step, so that edges fall between samples.
SUBSTEPS = 4
NOISE_KNOT_S = 0.1


@dataclass(frozen=True)
class Truth:
    """An event's labels."""

    kind: Kind
    start_s: float
    end_s: float
    frequency_hz: float = math.nan
    damping_percent: float = math.nan
    source_buses: tuple[str, ...] = ()
    waveform: str = ""
    faulted: bool = False

    @property
    def verdict(self) -> LabelVerdict:
        return "none" if self.kind == "quiet" else "forced" if self.kind in FORCED_KINDS else "natural"


@dataclass(frozen=True)
class Forcing:
    # One of the modal model's inputs; see `input_of`.
    input: int
    waveform: Waveform | Literal["step", "noise"]
    amplitude: float
    start_s: float
    end_s: float = math.inf
    frequency_hz: float = 0.0
    phase: float = 0.0
    # How long it takes to reach its full size, and the lag of whatever it acts through.
    ramp_s: float = 0.0
    lag_s: float = 0.0
    # For "drifting" and "modulated": by what share the frequency or the amplitude varies, and how fast.
    depth: float = 0.0
    variation_hz: float = 0.0
    # For "square": the share of each cycle spent high.
    duty: float = 0.5
    # For "noise".
    seed: int = 0

    def values(self, time_s: np.ndarray) -> np.ndarray:
        """On evenly spaced times."""
        since = time_s - self.start_s
        angle = 2 * np.pi * self.frequency_hz * since + self.phase
        slow = 2 * np.pi * self.variation_hz * since
        match self.waveform:
            case "sine":
                wave = np.sin(angle)
            case "square":
                wave = (angle / (2 * np.pi) % 1 < self.duty) * 2.0 - 2 * self.duty
            case "drifting":
                wave = np.sin(angle + self.depth * self.frequency_hz / self.variation_hz * np.sin(slow))
            case "modulated":
                wave = np.sin(angle) * (1 + self.depth * np.sin(slow))
            case "step":
                wave = np.ones_like(since)
            case "noise":
                knots_s = np.arange(0, since[-1] + 1, NOISE_KNOT_S)
                wave = np.interp(since, knots_s, np.random.default_rng(self.seed).standard_normal(len(knots_s)))
        step_s = time_s[1] - time_s[0]
        rise = np.clip(since / (self.ramp_s or step_s) + 0.5 * (not self.ramp_s), 0, 1)
        wave *= self.amplitude * rise * np.clip((self.end_s - time_s) / step_s + 0.5, 0, 1)
        return _lag(wave, self.lag_s / step_s) if self.lag_s else wave


@dataclass(frozen=True)
class Fault:
    bus: int
    start_s: float
    duration_s: float
    reactance: float


@dataclass(frozen=True)
class Instability:
    """A machine that pushes in the direction of its own speed, and so takes damping from one mode."""

    machine: int
    # Torque for each unit of speed, up to `limit`.
    gain: float
    frequency_hz: float
    limit: float = math.inf
    start_s: float = -math.inf
    end_s: float = math.inf


@dataclass(frozen=True)
class Ambient:
    """Independent low-pass noise in the loads."""

    buses: np.ndarray
    # The standard deviation, as a share of each load.
    share: float
    correlation_s: float
    seed: int


@dataclass(frozen=True)
class Scenario:
    truth: Truth
    tuning: Tuning
    forcings: tuple[Forcing, ...] = ()
    fault: Fault | None = None
    instability: Instability | None = None
    ambient: Ambient | None = None
    # How long before the record the simulation starts.
    lead_s: float = 0.0


def input_of(grid: Grid, kind: ForcedKind | Literal["reactive_load"], index: int) -> int:
    """The input through which a machine's governor or exciter, or a bus's load, acts."""
    machines = grid.require_dynamics().machines
    offsets = {
        "governor": 0,
        "exciter": machines,
        "load": 2 * machines,
        "reactive_load": 2 * machines + len(grid.buses),
    }
    return offsets[kind] + int(index)


def time_axis(scenario: Scenario, duration_s: float, rate_hz: float) -> np.ndarray:
    return np.arange(-math.ceil(scenario.lead_s * rate_hz), round(duration_s * rate_hz)) / rate_hz


def step_means(forcing: Forcing, time_s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A forcing at each of the times, and its mean over the step that follows."""
    fine = np.linspace(time_s[0], 2 * time_s[-1] - time_s[-2], len(time_s) * 2 * SUBSTEPS, endpoint=False)
    values = forcing.values(fine).reshape(len(time_s), -1)
    return values[:, 0], values[:, 1::2].mean(axis=1)


def load_noise(ambient: Ambient, time_s: np.ndarray) -> np.ndarray:
    """The relative change of each noisy load, as loads by times."""
    steps = ambient.correlation_s / (time_s[1] - time_s[0])
    white = np.random.default_rng(ambient.seed).standard_normal((len(ambient.buses), len(time_s)), np.float32)
    return _lag(white, steps) * (ambient.share / math.sqrt(math.tanh(0.5 / steps)))


def _lag(values: np.ndarray, steps: float) -> np.ndarray:
    """A first-order lag along the last axis, as a banded system, since SciPy's filters take a second to import."""
    kept = math.exp(-1 / steps)
    bands = np.repeat([[1.0], [-kept]], values.shape[-1], axis=1)
    return (1 - kept) * dtbtrs(bands, values.T, uplo="L", diag="U")[0].T
