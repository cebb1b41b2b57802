"""Train a localizer, try it on held-out samples, and write down all that its result page shows."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path

import numpy as np

from engine.context import Context
from engine.learning.metrics import confusion
from engine.localization.lcgs.evaluation import (
    OBSERVABILITIES,
    as_metrics,
    candidate_counts,
    largest_swing_scores,
    scores,
)
from engine.localization.lcgs.experiment import Experiment, open_experiment
from engine.localization.lcgs.inference import save_localizer
from engine.localization.lcgs.insights import insights
from engine.localization.lcgs.layout import Design
from engine.localization.lcgs.pmu.training import train_for_pmus
from engine.localization.lcgs.results import CandidateScores, LocalizerTraining, ObservabilityScores, Setup
from engine.localization.lcgs.settings import VARIANT_TITLES, LocalizerSettings
from engine.localization.lcgs.training import probabilities
from engine.simulation.wideband.settings import BANDS, WidebandSettings
from engine.tables import write_table


def train_localizer(settings: LocalizerSettings, context: Context) -> LocalizerTraining:
    if settings.data == "electromechanical" and not settings.datasets:
        return train_for_pmus(settings, context)
    experiment = open_experiment(settings, context.stage(0, 0.1))
    network = experiment.train(settings, context.stage(0.1, 0.85))
    context.progress(0.85, "Testing")
    layout, test = experiment.layout, experiment.test(settings)
    probability = probabilities(network, test)
    predicted = probability.argmax(axis=1)
    metrics = as_metrics(scores(layout, test.source, predicted))
    design = Design(network=network.architecture, layout=layout, channels_seen=experiment.channels_seen(settings))
    save_localizer(context.folder, network, design, metrics, experiment.examples.origin)
    _write_samples(context.folder, experiment, probability)
    (context.folder / "topology.json").write_text(json.dumps(experiment.examples.topology), encoding="utf-8")
    found = insights(network, test, context.seed)
    # A sample that is among the hardest shows more than an easy one does.
    unsure = int(np.argsort(probability.max(axis=1))[len(probability) // 50])
    found["probability"] = probability[unsure]
    found["metered"] = np.unique(np.array(layout.channel_bus)[test.present[unsure].cpu().numpy()])
    np.savez_compressed(context.folder / "insights.npz", allow_pickle=False, **found)

    def at_observability(share: float) -> ObservabilityScores:
        trial = experiment.test(settings.model_copy(update={"observability": share}))
        return {"observability": share, **experiment.score(network, trial)}

    def among_first(count: int) -> CandidateScores:
        rows = test.source < count
        return {"candidates": count, **scores(layout, test.source[rows], probability[rows, :count].argmax(axis=1))}

    context.progress(0.9, "Testing with other masks and disturbances")
    disturbed = experiment.disturbed_scores(network, settings)
    events = experiment.examples.event[experiment.split.test]
    return {
        **describe_data(experiment, settings),
        "parameters": sum(parameter.numel() for parameter in network.parameters()),
        "metrics": metrics,
        "largest_swing": largest_swing_scores(layout, test),
        "confusion": {
            "labels": layout.candidate_names,
            "counts": confusion(test.source, predicted, len(layout.candidates)).tolist(),
        },
        "test_set": hashlib.sha256(f"{events.tolist()} {test.observed.tolist()}".encode()).hexdigest()[:16],
        "example_source": layout.candidate_names[test.source[unsure]],
        "has_branches": "point_source" in found,
        "disturbances": [{"disturbance": name, **figures} for name, figures in disturbed.items()],
        "by_observability": [at_observability(share) for share in OBSERVABILITIES],
        "by_candidates": [among_first(count) for count in candidate_counts(layout) if (test.source < count).any()],
    }


def describe_data(experiment: Experiment, settings: LocalizerSettings) -> Setup:
    layout = experiment.layout
    return {
        "method": VARIANT_TITLES[settings.variant],
        "grid": layout.grid,
        "domain": layout.domain,
        "origin": experiment.examples.origin,
        "band_hz": [layout.lowest_hz, layout.highest_hz],
        "candidates": len(layout.candidates),
        "observability": settings.observability,
        "channel_share": settings.channel_share,
        "samples": {part: len(samples) for part, samples in asdict(experiment.split).items()},
        "data_settings": _data_settings(experiment) if settings.datasets else {},
    }


def _data_settings(experiment: Experiment) -> dict[str, str | float | None]:
    layout = experiment.layout
    own: dict[str, str | float | None] = dict.fromkeys([*WidebandSettings.model_fields, "meters"])
    own |= {"data": layout.domain, "samples": len(experiment.examples.source)}
    if layout.domain != "wideband":
        return {name: value for name, value in own.items() if name != "grid"}
    band = next(name for name, band in BANDS.items() if band.lowest_hz == layout.lowest_hz)
    return own | {"grid": layout.grid, "band": band, "fundamental_hz": layout.fundamental_hz}


def _write_samples(folder: Path, experiment: Experiment, probability: np.ndarray) -> None:
    examples, names = experiment.examples, experiment.layout.candidate_names
    events = ((event, part) for part, samples in asdict(experiment.split).items() for event in examples.event[samples])
    write_table(folder / "splits.csv", [{"event": event, "split": part} for event, part in dict(events).items()])
    write_table(
        folder / "predictions.csv",
        [
            {
                "event": examples.event[sample],
                "source_bus": names[examples.source[sample]],
                "predicted_bus": names[row.argmax()],
                "probability": round(float(row.max()), 4),
            }
            for sample, row in zip(experiment.split.test, probability, strict=True)
        ],
    )
