"""The paper's experiments. Every network is trained afresh, and tested under the same masks."""

import itertools
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import get_args

import numpy as np

from engine.context import Context
from engine.localization.lcgs.evaluation import OBSERVABILITIES, as_metrics, candidate_counts, largest_swing_scores
from engine.localization.lcgs.experiment import open_experiment
from engine.localization.lcgs.layout import Layout
from engine.localization.lcgs.report import describe_data
from engine.localization.lcgs.results import LocalizerStudy, Scores, StudyScores
from engine.localization.lcgs.settings import VARIANT_TITLES, Ablation, Baseline, LocalizerStudySettings
from engine.tables import write_table


@dataclass(frozen=True)
class _Training:
    variant: str
    observability: float
    candidates: int


def study_localizer(settings: LocalizerStudySettings, context: Context) -> LocalizerStudy:
    whole = open_experiment(settings, context.stage(0, 0.05))
    main = _Training(settings.variant, settings.observability, len(whole.layout.candidates))
    cases = {name: _cases(whole.layout, main)[name] for name in settings.experiments}
    # Several experiments share a training.
    trainings = dict.fromkeys([main, *(training for planned in cases.values() for training in planned.values())])
    steps = list(itertools.product(trainings, range(settings.repeats)))
    clean: dict[_Training, list[Scores]] = defaultdict(list)
    disturbed: dict[str, list[Scores]] = defaultdict(list)
    for step, (training, repeat) in enumerate(steps):
        fewer = training.candidates < main.candidates
        experiment = whole.with_first_candidates(training.candidates) if fewer else whole
        own = settings.model_copy(update={"variant": training.variant, "observability": training.observability})
        stage = context.stage(0.05, 1).stage(step / len(steps), (step + 1) / len(steps))
        # The curves of many trainings would be drawn over one another.
        quiet = replace(stage, seed=context.seed + repeat, metrics=Context().metrics)
        network = experiment.train(own, quiet, f"localizer-{step}")
        clean[training].append(experiment.score(network, experiment.test(own)))
        if training == main and "disturbances" in cases:
            for name, figures in experiment.disturbed_scores(network, own).items():
                disturbed[name].append(figures)

    swing = largest_swing_scores(whole.layout, whole.test(settings))
    beside = {name: {"The bus with the largest swing": [swing]} for name in ("ablations", "baselines")}
    beside["disturbances"] = disturbed
    rows: list[StudyScores] = [
        {
            "experiment": name,
            "case": case,
            **_mean(repeats),
            "accuracy_spread": float(np.std([r["accuracy"] for r in repeats])),
        }
        for name, planned in cases.items()
        for case, repeats in ({case: clean[one] for case, one in planned.items()} | beside.get(name, {})).items()
    ]
    write_table(context.folder / "study.csv", rows)
    return {
        **describe_data(whole, settings),
        "repeats": settings.repeats,
        "metrics": as_metrics(_mean(clean[main])),
        "largest_swing": swing,
        "rows": rows,
    }


def _cases(layout: Layout, main: _Training) -> dict[str, dict[str, _Training]]:
    def variants(others: object) -> dict[str, _Training]:
        return {VARIANT_TITLES[variant]: replace(main, variant=variant) for variant in ("lcgs", *get_args(others))}

    return {
        "ablations": variants(Ablation),
        "baselines": variants(Baseline),
        "disturbances": {"Clean": main},
        "observability": {f"{share:.0%}": replace(main, observability=share) for share in OBSERVABILITIES},
        "candidates": {str(count): replace(main, candidates=count) for count in candidate_counts(layout)},
    }


def _mean(repeats: list[Scores]) -> Scores:
    accuracy, macro_f1, error = np.mean([list(as_metrics(figures).values()) for figures in repeats], axis=0).tolist()
    return Scores(accuracy=accuracy, macro_f1=macro_f1, graph_distance_error=error)
