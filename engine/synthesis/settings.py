"""Settings of the generator's jobs."""

from typing import Literal

from engine.results import Nature
from engine.settings import Datasets, GeneratorFolder, Settings, setting


class Architecture(Settings):
    representation: Literal["tracks", "sequences", "raw"] = setting(
        "tracks",
        "What the networks see: a formula's parameters, amplitude and frequency over time, or the paper's raw samples",
        advanced=True,
    )
    bilstm: bool = setting(True, "Begin both networks with a bidirectional LSTM", advanced=True)
    minibatch: bool = setting(True, "Give the critic a mini-batch discrimination layer", advanced=True)
    patch: int = setting(8, "Values in each LSTM step", advanced=True, ge=1, le=64)
    hidden: int = setting(16, "LSTM units in each direction", advanced=True, ge=4, le=128)
    width: int = setting(128, "Units in each fully connected layer", advanced=True, ge=16, le=512)
    dropout: float = setting(0.0, "Dropout in the generator", advanced=True, ge=0, le=0.5)


class Training(Settings):
    """The defaults are for transfer."""

    rounds: int | None = setting(
        None, "Generator updates. Left out, the paper's 10, or 60 for sequences", advanced=True, ge=1, le=200_000
    )
    critic_updates: int = setting(2, "Critic updates for each generator update", advanced=True, ge=1, le=10)
    batch_size: int = setting(64, "Windows in a batch", advanced=True, ge=8, le=512)
    generator_rate: float | None = setting(
        None,
        "The generator's learning rate. Left out, the paper's 0.0003, or 0.002 for sequences",
        advanced=True,
        gt=0,
        le=1,
    )
    critic_rate: float = setting(2e-4, "The critic's learning rate", advanced=True, gt=0, le=1)
    penalty: float = setting(1.0, "Weight of the gradient penalty", advanced=True, ge=0, le=1000)
    moments: float = setting(
        1.0, "Weight of matching the real rows directly, which the paper does not do", advanced=True, ge=0, le=1000
    )
    blur: float = setting(
        0.6, "Noise mixed into standardized tracks, so that few windows are not memorized", advanced=True, ge=0, le=1
    )
    clean: bool = setting(True, "Bridge spikes, found by box plot", advanced=True)

    def pace(self, representation: str) -> tuple[int, float]:
        """The rounds and the generator's learning rate."""
        rounds, rate = (60, 2e-3) if representation == "sequences" else (10, 3e-4)
        return self.rounds or rounds, self.generator_rate or rate


class RealWindows(Settings):
    datasets: Datasets = setting(..., "The real windows", flag="files", min_length=1)
    rate_hz: float | None = setting(
        None, "Sample rate of arrays, or the rate to resample to", unit="Hz", flag="--rate", gt=0, le=100_000
    )
    window_s: float | None = setting(
        None,
        "Length of the windows cut from recordings. Left out, 40 s or what suits the events' frequency",
        unit="s",
        gt=0,
        le=3600,
    )


class Classes(RealWindows):
    label: Nature | None = setting(None, "The one class to make; every class if left out")
    held_out: Datasets = setting(
        (),
        "Other real windows to judge the result on; without them, a quarter of the events is held out",
        advanced=True,
    )


class SynthesizeSettings(Training, Classes):
    count: int = setting(1000, "How many windows to make, shared equally among the classes", ge=1, le=100_000)
    generator: GeneratorFolder = setting(None, "The pretrained generator to adapt; the bundled one if left out")
    representation: Literal["auto", "tracks", "sequences"] = setting(
        "auto",
        "Tracks suit windows that one formula explains, and sequences any; auto chooses for each class",
        advanced=True,
    )
    transfer: bool = setting(True, "Start from the generator's weights, and not from scratch", advanced=True)


class TrainGeneratorSettings(Training, Architecture, Classes):
    presets = {
        "tracks": {},
        "sequences": {
            "representation": "sequences",
            "patch": 16,
            "hidden": 32,
            "rounds": 8000,
            "critic_updates": 1,
            "generator_rate": 3e-3,
            "penalty": 3.0,
        },
        "paper": {
            "representation": "raw",
            "patch": 1,
            "hidden": 64,
            "width": 256,
            "dropout": 0.1,
            "rounds": 20_000,
            "batch_size": 128,
            "penalty": 10.0,
            "moments": 0.0,
            "generator_rate": 3e-4,
            "critic_rate": 2e-4,
        },
    }

    datasets: Datasets = setting((), "The real windows; simulated ones if left out", flag="files")
    preset: Literal["tracks", "sequences", "paper"] = setting(
        "tracks", "One of the two bundled generators, or the paper's, which takes hours"
    )
    rounds: int = setting(2000, "Generator updates", ge=1, le=200_000)
    generator_rate: float = setting(1e-3, "The generator's learning rate", advanced=True, gt=0, le=1)
    critic_rate: float = setting(2e-3, "The critic's learning rate", advanced=True, gt=0, le=1)
    start_from: GeneratorFolder = setting(
        None, "A generator to transfer from, whose architecture is then used", advanced=True
    )


class SampleSettings(Settings):
    generator: GeneratorFolder = setting(None, "The generator; the bundled one if left out")
    count: int = setting(1000, "How many windows to make, shared equally among the classes", ge=1, le=100_000)


class AugmentationSettings(Training, RealWindows):
    datasets: Datasets = setting(
        (), "Forced and natural windows; the paper's two simulated cases if left out", flag="files"
    )
    folds: int = setting(10, "Folds, by event", ge=2, le=20)
    generator: GeneratorFolder = setting(None, "The pretrained generator to adapt; the bundled one if left out")
