"""Does synthetic data help a random forest to tell forced from natural oscillations?"""

from dataclasses import replace

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from engine.context import Context
from engine.errors import InputError
from engine.learning.splits import folds_by_event
from engine.samples import SampleSet
from engine.synthesis.features import measure
from engine.synthesis.fitting import Transfer, fit_generator
from engine.synthesis.generator import Generator
from engine.synthesis.real_windows import LABELS, check_learnable, take
from engine.synthesis.results import AugmentationGain, AugmentedFold
from engine.synthesis.settings import AugmentationSettings

ADDED_PERCENT = (0, 30, 60, 100)
METHODS = ("synthetic", "noise and shift")
_NOISE_SHARE, _SHIFT_SHARE = 0.02, 0.05


def noise_and_shift(windows: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Each window moved a little in time, mirrored at its ends, with a little more noise."""
    count, samples = windows.shape
    reach = max(1, round(_SHIFT_SHARE * samples))
    padded = np.pad(windows, ((0, 0), (reach, reach)), mode="reflect")
    moved = np.take_along_axis(padded, random.integers(0, 2 * reach + 1, (count, 1)) + np.arange(samples), axis=1)
    return moved + _NOISE_SHARE * windows.std(axis=1, keepdims=True) * random.normal(size=windows.shape)


def study(real: SampleSet, start: Generator, settings: AugmentationSettings, context: Context) -> list[AugmentedFold]:
    """The accuracy of each method and amount in each fold. Generators see only their fold's training events."""
    real = take(replace(real, x=real.x.astype(float)), real.y >= 0)
    for name, label in LABELS.items():
        if len(set(real.event[real.y == label])) < 2:
            raise InputError(f"the study needs at least two {name} events")
        check_learnable(real.x[real.y == label])
    fold_of = folds_by_event(real.y, real.event, settings.folds, context.seed)
    features, folds = measure(real.x, real.rate_hz).features, fold_of.max() + 1
    # Events that the pretrained generator has seen would flatter it in a test.
    testable = ~np.isin(real.event, start.source_events)
    if not testable.any():
        raise InputError("the generator has already seen all of these events, so none is left to test on")

    rows: list[AugmentedFold] = []
    for fold in np.unique(fold_of[testable]):
        train, test = fold_of != fold, (fold_of == fold) & testable
        quiet = replace(context, seed=context.seed * 100 + int(fold), metrics=Context().metrics)
        added = _added_features(take(real, train), start, settings, quiet.stage(fold / folds, (fold + 1) / folds))
        for method, percent in [
            ("none", 0),
            *((method, percent) for method in METHODS for percent in ADDED_PERCENT[1:]),
        ]:
            extra = {label: each[: round(len(each) * percent / 100)] for label, each in added.get(method, {}).items()}
            x = np.vstack([features[train], *extra.values()])
            y = np.concatenate([real.y[train], *(np.full(len(each), label) for label, each in extra.items())])
            forest = RandomForestClassifier(100, random_state=quiet.seed % 2**32).fit(x, y)
            accuracy = float(forest.score(features[test], real.y[test]))
            rows.append({"fold": int(fold) + 1, "method": method, "added_percent": percent, "accuracy": accuracy})
    return rows


def _added_features(
    training: SampleSet, start: Generator, settings: AugmentationSettings, context: Context
) -> dict[str, dict[int, np.ndarray]]:
    """By method and class, the features of as many new windows as there are real ones."""
    random = np.random.default_rng(context.seed)
    added: dict[str, dict[int, np.ndarray]] = {method: {} for method in METHODS}
    for place, label in enumerate(LABELS.values()):
        own, stage = take(training, training.y == label), context.stage(place / 2, (place + 1) / 2)
        if len(own) < 10:
            raise InputError("too few windows: a fold leaves fewer than 10 of one class to learn from")
        generator = fit_generator(
            own, Transfer(start), settings, stage.stage(0, 0.9), f"fold-{context.seed}-class-{label}"
        )
        made = generator.sample(len(own), stage.stage(0.9, 1))[0], noise_and_shift(random.permutation(own.x), random)
        for method, windows in zip(METHODS, made, strict=True):
            added[method][label] = measure(windows, training.rate_hz).features
    return added


def summarize(rows: list[AugmentedFold]) -> list[AugmentationGain]:
    """Each method and amount over the folds, with its gain over no augmentation in the same folds."""
    by_setting: dict[tuple[str, int], list[float]] = {}
    for row in rows:
        by_setting.setdefault((row["method"], row["added_percent"]), []).append(row["accuracy"])
    summary: list[AugmentationGain] = []
    for (method, percent), accuracies in by_setting.items():
        gains = np.subtract(accuracies, by_setting["none", 0])
        summary.append(
            {
                "method": method,
                "added_percent": percent,
                "accuracy": float(np.mean(accuracies)),
                "spread": float(np.std(accuracies)),
                "gain": float(gains.mean()),
                "gain_error": float(gains.std() / np.sqrt(max(len(gains) - 1, 1))),
            }
        )
    return summary
