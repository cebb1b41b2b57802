"""The paper's studies. Each compares models, which are options of the one pipeline, under one or more conditions."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from engine.detection.encoders import ENCODERS
from engine.detection.settings import PAPER, FeatureGroup, NoiseKind, Pipeline, Wavelet, advanced, rate_setting
from engine.settings import Datasets, setting

Head = Literal["svm", "random_forest", "softmax", "gradient_boosting"]
Domain = Literal["own", "other"]
StudyName = Literal["features", "groups", "heads", "encoders", "wavelets", "depth", "pca", "data", "noise", "transfer"]


@dataclass(frozen=True)
class Model:
    name: str
    changes: Mapping[str, Any] = field(default_factory=dict)
    head: Head = "svm"


@dataclass(frozen=True)
class Condition:
    name: str = ""
    train_share: float = 1.0
    # Added to the test windows only.
    noise: tuple[NoiseKind, float] | None = None
    trained_on: Domain = "own"
    tested_on: Domain = "own"


@dataclass(frozen=True)
class Study:
    title: str
    # Each is compared with REFERENCE.
    models: tuple[Model, ...]
    conditions: tuple[Condition, ...] = (Condition(),)


REFERENCE = Model("HKD-SVM")
DEFAULT = Model("OscWeb's default", Pipeline().model_dump())
DEEP_ONLY, KNOWLEDGE_ONLY = Model("DWT-CNN-SVM", {"feature_groups": ()}), Model("Knowledge-SVM", {"encoder": "none"})
HEADS = (
    Model("Random forest", head="random_forest"),
    Model("Softmax", head="softmax"),
    Model("Gradient boosting", head="gradient_boosting"),
)
DEPTHS = (16,), (16, 32, 64), (16, 32, 64, 64, 128), (16, 32, 64, 128, 256)


def _alone(encoder: str) -> Model:
    return Model(f"{encoder.upper().replace('_', '-')}-SVM", {"encoder": encoder, "feature_groups": ()})


STUDIES: dict[StudyName, Study] = {
    "features": Study("Feature ablations", (DEEP_ONLY, KNOWLEDGE_ONLY, _alone("cnn"), _alone("dwt"), DEFAULT)),
    "groups": Study(
        "Knowledge feature groups",
        tuple(Model(f"Deep and {group} features", {"feature_groups": (group,)}) for group in get_args(FeatureGroup)),
    ),
    "heads": Study("Classifiers", HEADS),
    "encoders": Study("Encoders", tuple(_alone(name) for name in ENCODERS if name not in ("cnn", "dwt"))),
    "wavelets": Study("Wavelets", tuple(Model(name, {"wavelet": name}) for name in get_args(Wavelet))),
    "depth": Study("Depth and width", tuple(Model("-".join(map(str, each)), {"widths": each}) for each in DEPTHS)),
    "pca": Study(
        "Variance kept by PCA",
        (
            *(Model(f"{share:.0%}", {"pca_variance": share}) for share in (0.8, 0.85, 0.9, 0.99)),
            Model("No PCA", {"pca_variance": 1}),
        ),
    ),
    "data": Study(
        "Little data",
        (DEEP_ONLY, KNOWLEDGE_ONLY, _alone("lstm"), DEFAULT),
        tuple(Condition(f"{share:.0%} of the windows", train_share=share) for share in (0.05, 0.1, 1)),
    ),
    "noise": Study(
        "Noise",
        (DEEP_ONLY, KNOWLEDGE_ONLY, *HEADS, DEFAULT),
        tuple(
            Condition(f"{kind} {snr} dB", noise=(kind, snr)) for kind in get_args(NoiseKind) for snr in (0, 10, 20, 30)
        ),
    ),
    "transfer": Study(
        "Transfer between domains",
        (DEEP_ONLY, KNOWLEDGE_ONLY, *HEADS, DEFAULT),
        tuple(
            Condition(f"{source} to {target}", trained_on=source, tested_on=target)
            for source in get_args(Domain)
            for target in get_args(Domain)
        ),
    ),
}

QUICK = PAPER | {
    "epochs": 8,
    "batch_size": 64,
    "learning_rate": 5e-3,
    "penalties": (1, 10, 100),
    "gammas": (0.01, 0.1),
    "folds": 3,
    "seeds": 5,
    "max_windows": 1200,
}


class StudyDetectorSettings(Pipeline):
    presets = {"quick": QUICK, "paper": PAPER | {"seeds": 50, "max_windows": 200_000}}

    studies: tuple[StudyName, ...] = setting(("features",), "Which studies to run.", min_length=1, max_length=10)
    preset: Literal["quick", "paper"] = setting(
        "quick", "The paper's network on a short schedule, for minutes a study; or at its full size, for days on a CPU."
    )
    datasets: Datasets = setting((), "Labelled data. Left out, a simulated library like the paper's.", flag="datasets")
    other_datasets: Datasets = setting(
        (), "The other domain of the transfer study. Left out, randomized events simulated on IEEE 39."
    )
    rate_hz: float | None = rate_setting()
    seeds: int = setting(5, "Repeats, each with its own split of the events.", ge=1, le=100)
    max_windows: int = advanced(1200, "The most windows to train on, and to test on.", ge=100, le=200_000)
