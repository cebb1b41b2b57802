"""The choices of the one detection pipeline. The paper's method and each of its studies are values of these."""

from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from engine.detection.encoders import ENCODERS
from engine.learning.splits import TEST_SHARE
from engine.settings import Datasets, DetectorFolder, Settings, setting

if TYPE_CHECKING:
    Encoder = str
else:
    Encoder = Literal[(*ENCODERS, "none")]
Wavelet = Literal["db2", "db4", "db8", "db16", "sym4", "sym8", "coif2", "coif4"]
FeatureGroup = Literal["time", "frequency", "energy"]
NoiseKind = Literal["white", "impulsive", "coloured"]
Width = Annotated[int, Field(ge=2, le=256)]
Positive = Annotated[float, Field(gt=0, le=1e6)]

MIN_WINDOW_SAMPLES, MAX_WINDOW_SAMPLES = 64, 8192

PAPER: dict[str, Any] = {
    "scaling": "raw",
    "view": "waveform",
    "widths": (16, 32, 32),
    "first_dropout": 0.1,
    "last_dropout": 0.3,
    "epochs": 50,
    "batch_size": 256,
    "learning_rate": 5e-4,
    "altered_copies": 0,
    "calibration_share": 0,
    "penalties": (0.01, 0.1, 1, 10, 50, 100, 200, 500, 1000),
    "gammas": (0.0001, 0.001, 0.01, 0.05, 0.1),
    "folds": 10,
}


def rate_setting() -> Any:
    return setting(
        None, "Sample rate of arrays that state none (.npy and .npz files).", unit="Hz", flag="--rate", gt=0, le=1e6
    )


def advanced(default: Any, help: str, **bounds: Any) -> Any:
    return setting(default, help, advanced=True, **bounds)


class Architecture(Settings):
    """What turns a window into features. It is stored with a model."""

    scaling: Literal["standard", "raw"] = advanced(
        "standard",
        "Standard removes each window's unit, offset, sign and glitches; raw leaves them in the knowledge features.",
    )
    view: Literal["tracks", "waveform"] = advanced(
        "tracks", "What the encoder reads: the oscillation's amplitude, phase and harmonics over time, or the samples."
    )
    encoder: Encoder = advanced("dwt_cnn", "The network that learns the deep features.")
    wavelet: Wavelet = advanced("db4", "The wavelet of the DWT layers.")
    widths: tuple[Width, ...] = advanced((32, 32, 32, 32), "Channels of each layer.", min_length=1, max_length=6)
    first_dropout: float = advanced(0.0, "Dropout after the first layer.", ge=0, le=0.9)
    last_dropout: float = advanced(0.1, "Dropout after the last layer; it rises evenly in between.", ge=0, le=0.9)
    feature_groups: tuple[FeatureGroup, ...] = advanced(
        ("time", "frequency", "energy"), "The knowledge features that are fused with the deep ones.", max_length=3
    )

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.encoder == "none" and not self.feature_groups:
            raise ValueError("choose an encoder, a feature group, or both")
        if (self.view, self.scaling) == ("tracks", "raw"):
            raise ValueError("tracks need the standard scaling; with raw scaling, choose the waveform view")
        return self


class Pipeline(Architecture):
    """How a detector is trained."""

    epochs: int = advanced(4, "Passes over the training windows and their copies.", ge=1, le=1000)
    batch_size: int = advanced(128, "Windows in each step.", ge=8, le=4096)
    learning_rate: float = advanced(5e-3, "Peak of AdamW's one-cycle schedule.", gt=0, le=1)
    altered_copies: int = advanced(3, "Stretched, mixed and noisier copies of each training window.", ge=0, le=16)
    calibration_share: float = advanced(
        0.15, "Share of the training events kept back to calibrate probabilities, where there are enough.", ge=0, le=0.5
    )
    pca_variance: float = advanced(0.95, "Share of the variance that PCA keeps; 1 keeps every feature.", ge=0.5, le=1)
    penalties: tuple[Positive, ...] = advanced((0.1, 1, 10), "The SVM's C values to try.", min_length=1, max_length=12)
    gammas: tuple[Positive, ...] = advanced(
        (0.001, 0.005, 0.02, 0.1), "The kernel's gamma values to try.", min_length=1, max_length=12
    )
    folds: int = advanced(5, "Folds of the search, stratified and grouped by event.", ge=2, le=20)


class LabelledData(Settings):
    datasets: Datasets = setting(
        ..., "Labelled data: .npz files of x, y and event, sample sets, or datasets.", flag="datasets", min_length=1
    )
    rate_hz: float | None = rate_setting()
    window_s: float | None = setting(
        None,
        "Length of a window. Left out, that of the data's own windows, or else one that suits its events.",
        unit="s",
        gt=0,
        le=3600,
    )
    test_share: float = advanced(TEST_SHARE, "Share of each class's events held out for testing.", ge=0.05, le=0.5)


class TrainDetectorSettings(Pipeline, LabelledData):
    presets = {"default": {}, "paper": PAPER}

    preset: Literal["default", "paper"] = setting("default", "The pipeline that measures best, or the paper's own.")
    fine_tune: bool = setting(False, "Adapt the starter to this data, whatever cross-validation would choose.")
    from_nothing: bool = advanced(
        False, "Start from nothing and use all the data, whatever cross-validation would choose."
    )
    start_from: DetectorFolder = setting(None, "Fine-tune this detector instead of the starter.")

    @model_validator(mode="after")
    def _tuning_keeps_the_architecture(self) -> Self:
        changed = self.changed_architecture + ["from_nothing"] * self.from_nothing
        if changed and (self.fine_tune or self.start_from):
            raise ValueError(f"fine-tuning keeps the detector's architecture, so it cannot set {', '.join(changed)}")
        return self

    @property
    def changed_architecture(self) -> list[str]:
        return [name for name, usual in Architecture() if getattr(self, name) != usual]
