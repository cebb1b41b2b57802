"""What a localizer's training and study are asked for."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal, get_args

from engine.localization.settings import MatchSettings
from engine.settings import Datasets, GridFiles, RecordingFiles, Settings, setting
from engine.simulation.wideband.settings import CircuitSettings, WidebandSettings

Domain = Literal["converters", "wideband", "electromechanical"]
Ablation = Literal["no-local-contrast", "no-global-smooth", "no-channel-attention", "no-adaptive-fusion"]
Baseline = Literal["tcn-lstm", "transformer", "gcn", "gat"]
Variant = Literal["lcgs", Ablation, Baseline]
Encoding = Literal["tones", "patches", "samples"]
ExperimentName = Literal["ablations", "baselines", "disturbances", "observability", "candidates"]

DOMAIN_TITLES = {"converters": "converter-driven", "wideband": "wideband", "electromechanical": "electromechanical"}
VARIANT_TITLES: dict[str, str] = {
    "lcgs": "LCGS-Net",
    "no-local-contrast": "Without the local-contrast branch",
    "no-global-smooth": "Without the global-smooth branch",
    "no-channel-attention": "Channels averaged",
    "no-adaptive-fusion": "Branches averaged",
    "tcn-lstm": "TCN-LSTM",
    "transformer": "Transformer",
    "gcn": "GCN",
    "gat": "GAT",
}
# The variants that differ only in the local-contrast branch's share, which is None where a gate learns it.
FIXED_GATES: dict[Variant, float | None] = {
    "lcgs": None,
    "no-local-contrast": 0.0,
    "no-global-smooth": 1.0,
    "no-adaptive-fusion": 0.5,
}


class Architecture(Settings):
    variant: Variant = setting("lcgs", "LCGS-Net, one of its four ablations, or one of four baselines.", advanced=True)
    encoding: Encoding = setting(
        "tones",
        "What the encoder reads: each tone's complex amplitude, patches of 20 points, or, as in the paper, points.",
        advanced=True,
    )
    shared_waveform: bool = setting(
        True, "Beside a channel's points, show the encoder the waveform that the voltages share.", advanced=True
    )
    channel_width: int = setting(16, "The size of the encoder's state.", advanced=True, ge=4, le=256)
    bus_width: int = setting(24, "Features for each bus.", advanced=True, ge=4, le=256)
    head_width: int = setting(192, "Features in the classifier.", advanced=True, ge=8, le=1024)
    head_blocks: int = setting(2, "Hidden layers in the classifier.", advanced=True, ge=0, le=8)


_QUICK = {"samples": 2000, "epochs": 8, "bus_width": 16, "head_width": 96, "batch_size": 64}
_WIDEBAND = {
    "data": "wideband",
    "band": "low",
    "samples": 10_000,
    "epochs": 40,
    "channel_share": 0.5,
    "batch_size": 128,
}
_ELECTROMECHANICAL = {
    "batch_size": 64,
    "data": "electromechanical",
    "samples": 48_000,
    "epochs": 4,
    "observability": 1.0,
    "channel_share": 0.8,
    "bus_width": 32,
    "learning_rate": 8e-3,
}


Preset = Literal[
    "converters",
    "converters-quick",
    "wideband",
    "wideband-quick",
    "electromechanical",
    "electromechanical-quick",
    "paper",
    "paper-small",
]


class LocalizerSettings(MatchSettings, CircuitSettings, Architecture):
    presets: ClassVar = {
        "converters": {},
        "converters-quick": _QUICK | {"samples": 12_000, "epochs": 3},
        "wideband": _WIDEBAND,
        "wideband-quick": _WIDEBAND | _QUICK,
        "electromechanical": _ELECTROMECHANICAL,
        "electromechanical-quick": _ELECTROMECHANICAL | _QUICK | {"samples": 4800, "epochs": 3},
        "paper": _WIDEBAND
        | {
            "encoding": "samples",
            "channel_width": 128,
            "bus_width": 128,
            "learning_rate": 1e-3,
            "batch_size": 64,
        },
        "paper-small": _WIDEBAND | {"encoding": "samples", "samples": 5000, "epochs": 11, "batch_size": 64},
    }

    preset: Preset = setting(
        "converters",
        "Converters makes a model for fault recorders' waveforms, and electromechanical one for PMU recordings. "
        "Wideband is the paper's task. Paper feeds the LSTM point by point, and wants a GPU unless it is small.",
    )
    grid: GridFiles = setting(("ieee14",), "The grid to train for. A wideband sample set brings its own.", min_length=1)
    datasets: Datasets = setting(
        (), "Wideband sample sets, or recordings labelled with their source bus. Without any, data is simulated."
    )
    meters: RecordingFiles = setting(
        (), "For electromechanical data: any recording of the grid, to say where its PMUs are. Its values are not used."
    )
    band: Literal["both", "low", "high"] = setting(
        "both", "Low is 2.5 to 50 Hz in the waveforms, and high 50 Hz to 1 kHz. The paper's task takes one of them."
    )
    samples: int = setting(500_000, "How many samples to simulate.", ge=50, le=500_000)
    most_tones: int = setting(
        3, "In the paper's task, a source injects up to this many tones.", advanced=True, ge=1, le=5
    )
    data: Domain = setting("converters", "What to simulate where no dataset is given.", advanced=True)
    candidates: tuple[str, ...] = setting(
        (),
        "The buses where a simulated source may be. Empty means every generator's and, in electromechanical data, "
        "every load's.",
        advanced=True,
        max_length=1000,
    )
    observability: float = setting(0.5, "The share of metered buses seen in a sample.", advanced=True, ge=0.02, le=1)
    channel_share: float = setting(0.35, "The share of channels seen in a sample.", advanced=True, ge=0.1, le=1)
    epochs: int = setting(3, "Passes over the training samples.", ge=1, le=5000)
    batch_size: int = setting(256, "Rows in a step.", advanced=True, ge=8, le=4096)
    learning_rate: float = setting(6e-3, "The peak of the one-cycle schedule.", advanced=True, gt=0, le=0.1)

    @classmethod
    def preset_values(cls, given: Mapping[str, Any]) -> Mapping[str, Any]:
        """The default preset gives way to settings that ask for other data than its own."""
        if given.get("preset", cls.model_fields["preset"].default) != "converters":
            return super().preset_values(given)
        if given.get("meters") and given.get("data") != "converters":
            return {"preset": "electromechanical"} | _ELECTROMECHANICAL
        other_data = given.get("data", "converters") != "converters" or given.get("encoding", "tones") != "tones"
        return {"preset": "wideband"} | _WIDEBAND if given.get("datasets") or other_data else {}

    def architecture(self) -> Architecture:
        """The part that a trained model keeps."""
        return Architecture(**self.model_dump(include=set(Architecture.model_fields)))

    def wideband(self) -> WidebandSettings:
        """What the simulator is asked for, for the paper's task."""
        return WidebandSettings.parse(self.model_dump(include=set(WidebandSettings.model_fields)))


class LocalizerStudySettings(LocalizerSettings):
    preset: Preset = setting("wideband", "As for training a localizer. Wideband is the paper's task.")
    experiments: tuple[ExperimentName, ...] = setting(
        get_args(ExperimentName), "Which experiments to run.", min_length=1
    )
    repeats: int = setting(1, "Trainings of each case, from different starting weights.", ge=1, le=10)
