from typing import get_args

import pytest
from scipy.stats import wilcoxon

from engine.context import Context
from engine.detection.settings import Pipeline
from engine.detection.studies import running
from engine.detection.studies.plan import STUDIES, StudyDetectorSettings, StudyName
from engine.errors import InputError
from tests.engine.detection_data import labelled, saved


@pytest.fixture
def tiny(tmp_path):
    data = saved(tmp_path / "data.npz", labelled(8, 5, duration_s=8))
    return {"datasets": [data], "rate_hz": 15, "epochs": 1, "penalties": (10,), "gammas": (0.01,), "folds": 2}


def test_every_study_is_offered_and_is_valid_options_of_the_pipeline():
    assert tuple(STUDIES) == get_args(StudyName)
    for study in STUDIES.values():
        assert len({(Pipeline(**model.changes), model.head) for model in study.models}) == len(study.models)


def test_models_that_differ_after_the_network_share_it_and_a_lost_run_resumes(tiny, tmp_path, monkeypatch):
    trained, learn = [], running.learn_features
    monkeypatch.setattr(running, "learn_features", lambda *given: trained.append(given[-1].seed) or learn(*given))
    settings = StudyDetectorSettings.parse(tiny | {"studies": ["groups", "heads", "pca"], "seeds": 2})

    def die_in_second_seed(done, _):
        if done >= 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        running.run_studies(settings, Context(tmp_path, tmp_path / "saved", progress=die_in_second_seed))
    result = running.run_studies(settings, Context(tmp_path, tmp_path / "saved"))
    assert trained == [0, 1]
    assert len(result["rows"]) == 4 + 4 + 6
    assert result["size"] == {"seeds": 2, "epochs": 1, "events": 8, "train_windows": 30, "test_windows": 10}


def test_transfer_tests_on_the_other_domain(tiny, tmp_path):
    swapped = labelled(8, 5, first_seed=20, duration_s=8)
    other = saved(tmp_path / "other.npz", swapped | {"y": 1 - swapped["y"]})
    settings = StudyDetectorSettings.parse(tiny | {"studies": ["transfer"], "seeds": 1, "other_datasets": [other]})
    rows = running.run_studies(settings, Context(tmp_path))["rows"]
    accuracy = {row["condition"]: row["accuracy"] for row in rows if row["model"] == "OscWeb's default"}
    assert min(accuracy["own to own"], accuracy["other to other"]) > 0.7
    assert max(accuracy["own to other"], accuracy["other to own"]) < 0.3
    with pytest.raises(InputError, match="share events"):
        running.run_studies(settings.model_copy(update={"other_datasets": settings.datasets}), Context(tmp_path))


def test_the_summary_pairs_each_model_with_the_reference_by_seed():
    reference, other = [0.9, 0.8, 0.7, 0.95, 0.85], [0.89, 0.78, 0.74, 0.9, 0.82]
    trials = [
        [
            {"study": "heads", "condition": "", "model": model, "scores": dict.fromkeys(running.SCORES, score)}
            for model, score in zip(("HKD-SVM", "Softmax"), pair, strict=True)
        ]
        for pair in zip(reference, other, strict=True)
    ]
    first, second = running.summarize(trials)
    assert first["p_value"] is None
    assert second["p_value"] == pytest.approx(wilcoxon(reference, other, alternative="greater").pvalue)
    assert second["median_lead"] == pytest.approx(0.02)
