"""The paper's experiments. Every network is trained afresh on the same split and tested under the same masks."""

import itertools
from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Any, get_args

import numpy as np

from engine.context import Context
from engine.localization.lcgs.evaluation import OBSERVABILITIES, Scores, candidate_counts, largest_swing_scores
from engine.localization.lcgs.experiment import Experiment, open_experiment
from engine.localization.lcgs.report import describe_data
from engine.localization.lcgs.settings import VARIANT_TITLES, Ablation, Baseline, LocalizerStudySettings
from engine.tables import write_table

LARGEST_SWING = "The bus with the largest swing"


@dataclass(frozen=True)
class _Training:
    variant: str
    observability: float
    candidates: int


@dataclass
class _Findings:
    # By experiment and case, the scores of each repeat.
    scores: dict[tuple[str, str], list[Scores]] = field(default_factory=lambda: defaultdict(list))

    def add(self, cases: list[tuple[str, str]], figures: Scores) -> None:
        for case in cases:
            self.scores[case].append(figures)

    def rows(self) -> list[dict[str, Any]]:
        return [
            {"experiment": experiment, "case": case}
            | {name: float(np.mean([figures[name] for figures in repeats])) for name in repeats[0]}
            | {"accuracy_spread": float(np.std([figures["accuracy"] for figures in repeats]))}
            for (experiment, case), repeats in self.scores.items()
        ]


def study_localizer(settings: LocalizerStudySettings, context: Context) -> dict[str, Any]:
    whole = open_experiment(settings, context.stage(0, 0.05))
    main = _Training(settings.variant, settings.observability, len(whole.layout.candidates))
    plan = _plan(settings, whole, main)
    findings, main_scores = _Findings(), []
    steps = list(itertools.product(plan, range(settings.repeats)))
    for step, (training, repeat) in enumerate(steps):
        experiment = (
            whole if training.candidates == main.candidates else whole.with_first_candidates(training.candidates)
        )
        own = settings.model_copy(update={"variant": training.variant, "observability": training.observability})
        stage = context.stage(0.05 + 0.95 * step / len(steps), 0.05 + 0.95 * (step + 1) / len(steps))
        # The curves of many trainings would be drawn over one another.
        quiet = replace(stage, seed=context.seed + repeat, metrics=Context().metrics)
        network, _ = experiment.train(own, quiet, f"localizer-{step}")
        figures = experiment.score(network, experiment.test(own))
        findings.add(plan[training], figures)
        if training == main:
            main_scores.append(figures)
        if training == main and "disturbances" in settings.experiments:
            for name, disturbed in experiment.disturbed_scores(network, own).items():
                findings.add([("disturbances", name)], disturbed)

    swing = largest_swing_scores(whole.layout, whole.test(settings))
    findings.add([(name, LARGEST_SWING) for name in ("ablations", "baselines") if name in settings.experiments], swing)
    rows = sorted(findings.rows(), key=lambda row: settings.experiments.index(row["experiment"]))
    write_table(context.folder / "study.csv", rows)
    return describe_data(whole, settings) | {
        "method": VARIANT_TITLES[settings.variant],
        "repeats": settings.repeats,
        "metrics": {name: float(np.mean([figures[name] for figures in main_scores])) for name in swing},
        "largest_swing": swing,
        "rows": rows,
    }


def _plan(
    settings: LocalizerStudySettings, whole: Experiment, main: _Training
) -> dict[_Training, list[tuple[str, str]]]:
    """The trainings that are needed, each with the experiments and cases that it serves."""
    cases: dict[str, dict[str, _Training]] = {
        name: {VARIANT_TITLES[variant]: replace(main, variant=variant) for variant in ("lcgs", *get_args(variants))}
        for name, variants in {"ablations": Ablation, "baselines": Baseline}.items()
    }
    cases["disturbances"] = {"Clean": main}
    cases["observability"] = {f"{share:.0%}": replace(main, observability=share) for share in OBSERVABILITIES}
    cases["candidates"] = {str(count): replace(main, candidates=count) for count in candidate_counts(whole.layout)}
    plan: dict[_Training, list[tuple[str, str]]] = defaultdict(list, {main: []})
    for name in dict.fromkeys(settings.experiments):
        for case, training in cases[name].items():
            plan[training].append((name, case))
    return plan
