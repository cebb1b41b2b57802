"""Fitting the event stage to labelled events, and scoring it on others."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from engine.errors import InputError
from engine.events.finder import Event, find_events
from engine.recording import Channel, Recording
from engine.verdicts.classifier import EventStage, Evidence, WindowStage, gather_evidence
from engine.verdicts.features import Features
from engine.verdicts.judging import Judgement, judge

_MEMBERS = 6
_LAYERS = (96, 48)
_EPOCHS = 25
# Noise on the standardized features keeps the networks from leaning on any one simulator's fine detail.
_JITTER = 0.3
# How far a few events may move the pooling weights: those of the ensemble, the vote, the constant and each feature.
_PRIOR_SPREAD = (0.2, 0.4, 0.4, 0.1)


@dataclass(frozen=True)
class LabelledEvent:
    # Prepared.
    recording: Recording
    forced: bool
    start_s: float | None = None
    end_s: float | None = None
    frequency_hz: float | None = None

    def find(self) -> Event | None:
        """The strongest event in the labelled span, and near the labelled frequency if there is one."""
        band_hz = (0.85 * self.frequency_hz, 1.15 * self.frequency_hz) if self.frequency_hz else ()
        try:
            events = find_events(self.recording, *band_hz)
        except InputError:
            return None
        start_s = -np.inf if self.start_s is None else self.start_s
        end_s = np.inf if self.end_s is None else self.end_s
        return next((event for event in events if event.start_s < end_s and event.end_s > start_s), None)


def sighting_of(event: Event, recording: Recording) -> Event:
    """`recording` holds the event, with the same channels as the block that it was found in."""
    return event


def recording_of(values: np.ndarray, rate_hz: float) -> Recording:
    """Finite channels by samples as a prepared recording."""
    channels = tuple(Channel(f"channel {row + 1}") for row in range(len(values)))
    return Recording(np.arange(values.shape[1]) / rate_hz, values, rate_hz, channels)


def fit_event_stage(examples: Iterable[LabelledEvent], window_stage: WindowStage, base: EventStage) -> EventStage:
    """The base's networks stay, and its pooling moves as far as the examples justify."""
    found = [(event, example.forced) for example in examples if (event := example.find())]
    evidence = [gather_evidence(event, window_stage) for event, _ in found]
    return fit_pooling(base, evidence, np.array([forced for _, forced in found])) if found else base


def fit_networks(features: list[Features], forced: np.ndarray, seed: int) -> EventStage:
    from sklearn.neural_network import MLPClassifier

    values = np.array([list(row.values()) for row in features])
    names = np.frombuffer("\n".join(features[0]).encode(), np.uint8)
    pooling = np.r_[1.0, np.zeros(2 + values.shape[1])]
    unfitted = np.empty(0)
    stage = EventStage(names, values.mean(axis=0), values.std(axis=0) + 1e-3, unfitted, unfitted, unfitted, pooling)
    standard = stage.standardize(features).astype(np.float32)
    rng, members = np.random.default_rng(seed), []
    for member in range(_MEMBERS):
        network = MLPClassifier(_LAYERS, alpha=0.01, batch_size=min(128, len(forced)), random_state=seed + member)
        for _ in range(_EPOCHS):
            jittered = standard + _JITTER * rng.standard_normal(standard.shape, np.float32)
            network.partial_fit(jittered, forced, classes=[False, True])
        members.append([np.vstack(layer) for layer in zip(network.coefs_, network.intercepts_, strict=True)])
    first, second, output = (np.stack(layers) for layers in zip(*members, strict=True))
    return replace(stage, first=first, second=second, output=output, whitening=fit_whitening(stage, features))


def fit_whitening(stage: EventStage, features: list[Features]) -> np.ndarray:
    covariance = 0.9 * np.cov(stage.standardize(features).T) + 0.1 * np.eye(len(stage.centre))
    whitening = np.linalg.cholesky(np.linalg.inv(covariance))
    lengths = np.linalg.norm(stage.standardize(features, np.inf) @ whitening, axis=1)
    return (whitening / np.quantile(lengths, 0.99)).astype(np.float32)


def fit_pooling(
    stage: EventStage, evidence: list[Evidence], forced: np.ndarray, features_too: bool = True
) -> EventStage:
    """The most probable pooling weights, with the classes weighted alike and the stage's own weights as the prior."""
    from scipy.optimize import minimize

    inputs = stage.inputs(evidence)
    spread = np.r_[_PRIOR_SPREAD[:3], np.full(inputs.shape[1] - 3, _PRIOR_SPREAD[3] * features_too)]
    weights = np.minimum(len(forced) / (2 * np.where(forced, forced.sum(), (~forced).sum())), 4)

    def loss(moves: np.ndarray) -> tuple[float, np.ndarray]:
        log_odds = inputs @ (stage.pooling + moves * spread)
        misfit = weights @ (np.logaddexp(0, log_odds) - forced * log_odds)
        return misfit + moves @ moves / 2, (weights * (expit(log_odds) - forced)) @ inputs * spread + moves

    moves = minimize(loss, np.zeros(len(spread)), jac=True, method="L-BFGS-B").x
    return replace(stage, pooling=stage.pooling + moves * spread)


def score_events(
    stage: EventStage, window_stage: WindowStage, examples: Iterable[LabelledEvent]
) -> list[Judgement | None]:
    """The verdict on each example, or None where no event is found in it."""
    events = (example.find() for example in examples)
    return [judge(event, stage, window_stage) if event else None for event in events]
