"""Train a localizer for PMUs, and try it beside simpler rules on days that it has not seen."""

import hashlib
from collections import Counter

import numpy as np
import torch
from torch import Tensor

from engine.context import Context
from engine.errors import InputError
from engine.grids import Grid, load_grid
from engine.learning.device import choose_device, one_thread
from engine.learning.training import Schedule, fit, in_batches, seed_torch
from engine.localization.lcgs.evaluation import as_metrics, scores
from engine.localization.lcgs.inference import save_localizer
from engine.localization.lcgs.layout import Design
from engine.localization.lcgs.pmu.fits import row_buses
from engine.localization.lcgs.pmu.network import PmuNet
from engine.localization.lcgs.pmu.samples import Samples, simulate_samples
from engine.localization.lcgs.results import Answers, LocalizerTraining, Mistake, Scores
from engine.localization.lcgs.settings import FIXED_GATES, VARIANT_TITLES, LocalizerSettings
from engine.localization.results import ANSWERS

# Two sources that are named in the other order are this much less right, as a log.
_SWAPPED_COST = 2.0
_MISTAKES_LISTED = 8


def train_for_pmus(settings: LocalizerSettings, context: Context) -> LocalizerTraining:
    """Simulate, train and test, and save the model in the context's folder."""
    if settings.variant not in FIXED_GATES:
        raise InputError(f"variant: a localizer for simulated PMUs is one of {', '.join(FIXED_GATES)}")
    if settings.encoding != "tones":
        raise InputError(f"encoding: {settings.encoding} are for wideband waveforms; choose a wideband preset")
    grid = load_grid(settings.grid)
    samples = simulate_samples(settings, grid, context.stage(0, 0.5))
    network, probability = train_network(samples, settings, context.stage(0.5, 0.98))
    context.progress(0.98, "Testing")

    layout, test = samples.layout, samples.split["test"]
    lists, sources = samples.shortlists[test], samples.sources[test]
    is_source = np.isin(sources, layout.candidates)
    if not (told := is_source[:, 0]).any():
        raise InputError("samples: too few to test on")

    def first(by_place: np.ndarray) -> np.ndarray:
        shown = np.where(np.isin(lists.buses, layout.candidates), by_place, -1)
        return np.take_along_axis(lists.buses, shown.argmax(axis=1)[:, None], axis=1)[:, 0]

    def score(named: np.ndarray) -> Scores:
        """Either of two sources is a right answer."""
        truth = np.where(named == sources[:, 1], named, sources[:, 0])
        truth, named = np.searchsorted(layout.candidates, [truth[told], named[told]]).clip(
            max=len(layout.candidates) - 1
        )
        return scores(layout, truth, named)

    named = first(probability[:, :-1].sum(axis=2))
    right = (named[:, None] == sources).any(axis=1)
    best_fit = score(first(lists.fit.max(axis=2)))
    metrics = as_metrics(score(named)) | {"best_fit_accuracy": best_fit["accuracy"]}
    seen = [len(draw.rows) for draw in samples.test_draws]
    design = Design(network=settings.architecture(), layout=layout, channels_seen=(min(seen), max(seen)), reads="fits")
    save_localizer(context.folder, network, design, metrics, "simulated")
    return {
        "method": VARIANT_TITLES[settings.variant],
        "grid": layout.grid,
        "domain": layout.domain,
        "origin": "simulated",
        "band_hz": [layout.lowest_hz, layout.highest_hz],
        "candidates": len(layout.candidates),
        "observability": settings.observability,
        "channel_share": settings.channel_share,
        "samples": {part: len(numbers) for part, numbers in samples.split.items()},
        "parameters": sum(parameter.numel() for parameter in network.parameters()),
        "metrics": metrics,
        "largest_swing": score(_largest_swings(samples, grid)),
        "best_fit": best_fit,
        "answers": _answers(is_source.sum(axis=1), probability),
        "mistaken": _mistakes(grid, sources[told, 0], named[told], right[told]),
        "test_set": hashlib.sha256(layout.fingerprint.encode() + lists.features.tobytes()).hexdigest()[:16],
        "disturbances": [],
        "by_observability": [],
        "by_candidates": [],
    }


@one_thread()
def train_network(samples: Samples, settings: LocalizerSettings, context: Context) -> tuple[PmuNet, np.ndarray]:
    """The network, and its probabilities for the test samples."""
    device, lists = choose_device(context.device), samples.shortlists
    inputs = [
        torch.as_tensor(part, device=device) for part in (lists.buses, lists.features, lists.links, lists.weights)
    ]
    # A source that is no candidate, or is not on the shortlist, is none of these.
    at_place = (lists.buses[..., None] == samples.sources[:, None]) & np.isin(
        samples.sources, samples.layout.candidates
    )[:, None]
    places = np.where(at_place.any(axis=1), at_place.argmax(axis=1), lists.buses.shape[1])
    target = torch.as_tensor(places[:, None], device=device)

    seed_torch(context.seed)
    network = PmuNet(samples.layout, settings.architecture()).to(device)
    network.calibrate(inputs[1][: len(samples.split["train"]) : 10])

    def batch_loss(rows: Tensor) -> Tensor:
        logs = network(*(part[rows] for part in inputs))
        as_given, swapped = (logs.gather(1, order).sum(dim=(1, 2)) for order in (target[rows], target[rows].flip(2)))
        return -torch.logaddexp(as_given, swapped - _SWAPPED_COST).mean()

    def probabilities(part: str) -> np.ndarray:
        rows = torch.as_tensor(samples.split[part], device=device)
        return in_batches(lambda some: network(*(one[some] for one in inputs)), rows).exp().cpu().numpy()

    def validate() -> dict[str, float]:
        named, true = probabilities("validation")[..., 0].argmax(axis=1), places[samples.split["validation"]]
        is_second = (named == true[:, 1]) & (named < lists.buses.shape[1])
        return {"validation_accuracy": np.mean((named == true[:, 0]) | is_second)}

    schedule = Schedule(settings.epochs, settings.batch_size, settings.learning_rate, 0.02, max_gradient_norm=1.0)
    fit(network, batch_loss, len(samples.split["train"]), schedule, context, validate, "localizer")
    return network, probabilities("test")


def _largest_swings(samples: Samples, grid: Grid) -> np.ndarray:
    """The candidate nearest to the meter that swings most in per unit, which is one of power where there is any."""
    swinging = np.concatenate([draw.rows[abs(draw.phasors).argmax(axis=1)] for draw in samples.test_draws])
    nearest = samples.layout.hops_from_candidates().argmin(axis=0)
    return np.array(samples.layout.candidates)[nearest[row_buses(grid)[swinging]]]


def _answers(true_counts: np.ndarray, probability: np.ndarray) -> list[Answers]:
    counts = (probability[:, -1] < 0.5).sum(axis=1)
    return [
        {"truth": truth, "answered": np.bincount(counts[true_counts == count], minlength=len(ANSWERS)).tolist()}
        for count, truth in enumerate(ANSWERS)
    ]


def _mistakes(grid: Grid, source: np.ndarray, named: np.ndarray, right: np.ndarray) -> list[Mistake]:
    commonest = Counter(zip(source[~right], named[~right], strict=True)).most_common(_MISTAKES_LISTED)
    return [
        {"source": grid.buses[true], "named": grid.buses[wrong], "count": count, "samples": int(np.sum(source == true))}
        for (true, wrong), count in commonest
    ]
