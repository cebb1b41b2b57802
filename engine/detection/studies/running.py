"""Runs the studies. Within a seed, models that differ only after the network share one training of it."""

import json
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import wilcoxon
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression

from engine.context import Context
from engine.datasets import Dataset, load_datasets
from engine.detection.examples import Examples, labelled_windows, require_both_classes, window_shape
from engine.detection.features import FEATURES
from engine.detection.fitting import Learned, fit_classifier, learn_features
from engine.detection.noise import with_noise
from engine.detection.results import DetectorStudy, StudyCase, StudyRow
from engine.detection.settings import Pipeline
from engine.detection.studies.plan import REFERENCE, STUDIES, Condition, Domain, Head, Model, StudyDetectorSettings
from engine.detection.svm_training import fit_projection
from engine.errors import InputError
from engine.learning.metrics import classification_metrics
from engine.learning.splits import TEST_SHARE
from engine.samples import SampleSet
from engine.simulation.electromechanical.dataset import simulate_dataset
from engine.simulation.electromechanical.settings import SimulateSettings
from engine.tables import write_table

SCORES = ("accuracy", "precision", "recall", "f1")
_AFTER_THE_NETWORK = {"feature_groups", "pca_variance", "penalties", "gammas", "folds"}
_OTHER_HEADS = {
    "random_forest": RandomForestClassifier,
    "softmax": lambda **options: LogisticRegression(max_iter=1000, **options),
    "gradient_boosting": HistGradientBoostingClassifier,
}


class Repeat(StudyCase):
    """One model under one condition, at one seed."""

    seed: int
    scores: dict[str, float]


def simulated(seed: int, **settings: Any) -> Dataset:
    with tempfile.TemporaryDirectory() as folder:
        simulate_dataset(SimulateSettings.parse(settings), Context(Path(folder), seed=seed))
        made = SampleSet.load(Path(folder))
        return Dataset([replace(made, x=np.array(made.x), y=np.array(made.y), event=np.array(made.event), columns={})])


@dataclass
class Trial:
    """One seed's splits, and all that has been fitted on them."""

    splits: dict[Domain, tuple[Examples, Examples]]
    rate_hz: float
    settings: Pipeline
    context: Context
    _learned: dict[tuple, Learned] = field(default_factory=dict)
    _heads: dict[tuple, Callable[[np.ndarray], np.ndarray]] = field(default_factory=dict)
    _tests: dict[tuple, np.ndarray] = field(default_factory=dict)

    def score(self, model: Model, condition: Condition) -> dict[str, float]:
        pipeline = Pipeline(**self.settings.model_dump(include=set(Pipeline.model_fields)) | dict(model.changes))
        # Everything is learned, and a model then takes its own columns.
        encoder = self.settings.encoder if pipeline.encoder == "none" else pipeline.encoder
        whole = pipeline.model_copy(update={"encoder": encoder, "feature_groups": Pipeline().feature_groups})
        network = whole.model_dump_json(exclude=_AFTER_THE_NETWORK), condition.trained_on, condition.train_share
        if network not in self._learned:
            train, watched = self.splits[condition.trained_on]
            # Even the smallest share has a window of every event.
            count = max(round(condition.train_share * len(train)), sum(train.events_by_class()))
            train = train.at_most(count, self.context.seed)
            self._learned[network] = learn_features(train, watched, self.rate_hz, whole, self.context)
        learned = self._learned[network]
        columns = [
            FEATURES[name].group in pipeline.feature_groups if name in FEATURES else pipeline.encoder != "none"
            for name in learned.extractor.feature_names
        ]
        if (head := (network, pipeline, model.head)) not in self._heads:
            self._heads[head] = self._fit_head(model.head, learned, columns, pipeline)
        test = self.splits[condition.tested_on][1]
        if (tested := (network, condition.tested_on, condition.noise)) not in self._tests:
            random = np.random.default_rng(self.context.seed)
            x = with_noise(test.x, *condition.noise, random) if condition.noise else test.x
            self._tests[tested] = learned.extractor(x)
        called = self._heads[head](self._tests[tested][:, columns])
        return classification_metrics(test.y, called.astype(int))

    def _fit_head(
        self, head: Head, learned: Learned, columns: list[bool], pipeline: Pipeline
    ) -> Callable[[np.ndarray], np.ndarray]:
        seen = replace(learned.seen, x=learned.seen.x[:, columns])
        if head == "svm":
            detector, _ = fit_classifier(replace(learned, seen=seen, kept_back=None), pipeline, self.context)
            return lambda features: detector.decide(features) > 0
        projection = fit_projection(seen.x, pipeline)
        estimator = _OTHER_HEADS[head](class_weight="balanced", random_state=self.context.seed % 2**32)
        estimator.fit(projection(seen.x), seen.y)
        return lambda features: estimator.predict(projection(features))


def run_studies(settings: StudyDetectorSettings, context: Context) -> DetectorStudy:
    context.progress(0, "Preparing the data")
    domains, rate_hz, notes = _domains(settings, context.seed)
    saved = context.checkpoints and context.checkpoints / "repeats.json"
    trials: list[list[Repeat]] = json.loads(saved.read_bytes()) if saved and saved.is_file() else []
    for number in range(len(trials), settings.seeds):
        seed = context.seed + number
        splits = {name: _split(examples, settings, seed) for name, examples in domains.items()}
        trial = Trial(splits, rate_hz, settings, Context(seed=seed, device=context.device))
        trials.append(
            list(_rows(trial, settings, context.stage(number / settings.seeds, (number + 1) / settings.seeds)))
        )
        context.metrics(number + 1, {"accuracy": trials[-1][0]["scores"]["accuracy"]})
        if saved:
            saved.parent.mkdir(parents=True, exist_ok=True)
            saved.with_suffix(".partial").write_text(json.dumps(trials), encoding="utf-8")
            saved.with_suffix(".partial").replace(saved)
    repeats = [{**row, **row["scores"]} for rows in trials for row in rows]
    write_table(context.folder / "trials.csv", repeats, ("study", "condition", "model", "seed", *SCORES))
    rows = summarize(trials)
    write_table(context.folder / "summary.csv", rows)
    train, test = _split(domains["own"], settings, context.seed)
    return {
        "metrics": {name: float(np.mean([trial[0]["scores"][name] for trial in trials])) for name in SCORES},
        "size": {
            "seeds": settings.seeds,
            "epochs": settings.epochs,
            "events": sum(domains["own"].events_by_class()),
            "train_windows": len(train),
            "test_windows": len(test),
        },
        "studies": [{"name": name, "title": STUDIES[name].title} for name in dict.fromkeys(settings.studies)],
        "rows": rows,
        "notes": notes,
    }


def summarize(trials: list[list[Repeat]]) -> list[StudyRow]:
    """Means over the seeds, and the one-sided Wilcoxon test that the reference is more accurate, paired by seed."""
    rows: list[StudyRow] = []
    reference = np.empty(0)
    for repeats in zip(*trials, strict=True):
        scores = {name: np.array([row["scores"][name] for row in repeats]) for name in SCORES}
        if repeats[0]["model"] == REFERENCE.name:
            reference = scores["accuracy"]
        lead = reference - scores["accuracy"]
        rows.append(
            {
                "study": repeats[0]["study"],
                "condition": repeats[0]["condition"],
                "model": repeats[0]["model"],
                "accuracy": float(scores["accuracy"].mean()),
                "precision": float(scores["precision"].mean()),
                "recall": float(scores["recall"].mean()),
                "f1": float(scores["f1"].mean()),
                "accuracy_sd": float(scores["accuracy"].std(ddof=len(repeats) > 1)),
                "median_lead": float(np.median(lead)),
                "p_value": float(wilcoxon(lead, alternative="greater").pvalue) if lead.any() else None,
            }
        )
    return rows


def _rows(trial: Trial, settings: StudyDetectorSettings, context: Context) -> Iterator[Repeat]:
    cases = [
        (name, condition, model)
        for name in dict.fromkeys(settings.studies)
        for condition, model in product(STUDIES[name].conditions, (REFERENCE, *STUDIES[name].models))
    ]
    for number, (name, condition, model) in enumerate(cases):
        context.progress(number / len(cases), f"{STUDIES[name].title}: {model.name}")
        scores, seed = trial.score(model, condition), trial.context.seed
        yield {"study": name, "condition": condition.name, "model": model.name, "seed": seed, "scores": scores}


def _split(examples: Examples, settings: StudyDetectorSettings, seed: int) -> tuple[Examples, Examples]:
    train, test = examples.split(TEST_SHARE, seed)
    return train.at_most(settings.max_windows, seed), test.at_most(settings.max_windows, seed)


def _domains(settings: StudyDetectorSettings, seed: int) -> tuple[dict[Domain, Examples], float, list[str]]:
    notes = []
    datasets: dict[Domain, Dataset] = {"own": load_datasets(settings.datasets, settings.rate_hz)}
    if not settings.datasets:
        datasets["own"] = simulated(seed, preset="library")
        notes.append("The data is simulated: a library like the paper's, on the WECC 179-bus system.")
    samples, rate_hz = window_shape(datasets["own"], None)
    if "transfer" in settings.studies:
        datasets["other"] = load_datasets(settings.other_datasets, settings.rate_hz)
        if not settings.other_datasets:
            datasets["other"] = simulated(seed, grid=["ieee39"], events=200, terminals=8, duration_s=40)
            notes.append("The other domain is simulated: randomized events on IEEE 39, with meter errors.")
    domains = {}
    for name, dataset in datasets.items():
        domains[name], left_out = labelled_windows(dataset, samples, rate_hz)
        require_both_classes(domains[name])
        notes += left_out
    if "other" in domains and set(domains["own"].event.tolist()) & set(domains["other"].event.tolist()):
        raise InputError("the two domains of the transfer study share events; give it different data")
    return domains, rate_hz, notes
