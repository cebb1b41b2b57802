"""What a localizer's training and study are asked for."""

from typing import Literal

from engine.settings import Datasets, GridFiles, RecordingFiles, Settings, setting
from engine.simulation.wideband_settings import WidebandSettings

Ablation = Literal["no-local-contrast", "no-global-smooth", "no-channel-attention", "no-adaptive-fusion"]
Baseline = Literal["tcn-lstm", "transformer", "gcn", "gat"]
Variant = Literal["lcgs", Ablation, Baseline]
Encoding = Literal["tones", "patches", "samples"]
Experiment = Literal["ablations", "baselines", "disturbances", "observability", "candidates"]

VARIANT_TITLES: dict[Variant, str] = {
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


class Architecture(Settings):
    variant: Variant = setting("lcgs", "LCGS-Net, one of its four ablations, or one of four baselines.", advanced=True)
    encoding: Encoding = setting(
        "tones",
        "What the encoder reads: each tone's complex amplitude, patches of 20 points, or single points as in the paper.",
        advanced=True,
    )
    channel_width: int = setting(16, "The size of the encoder's state.", advanced=True, ge=4, le=256)
    bus_width: int = setting(32, "Features for each bus.", advanced=True, ge=4, le=256)
    head_width: int = setting(192, "Features in the classifier.", advanced=True, ge=8, le=1024)
    head_blocks: int = setting(2, "Hidden layers in the classifier.", advanced=True, ge=0, le=8)


class LocalizerSettings(Architecture, WidebandSettings):
    data: Literal["wideband", "electromechanical"] = setting("wideband", "What to simulate where no dataset is given.")
    datasets: Datasets = setting((), "Wideband sample sets, or recordings labelled with their source bus.")
    observability: float = setting(0.5, "The share of buses seen in each sample.", advanced=True, ge=0.02, le=1)
    channel_share: float = setting(0.5, "The share of channels seen in each sample.", advanced=True, ge=0.1, le=1)
    epochs: int = setting(60, "Passes over the training samples.", ge=1, le=5000)
    batch_size: int = setting(128, "Rows in a step.", advanced=True, ge=8, le=4096)
    learning_rate: float = setting(6e-3, "The peak of the one-cycle schedule.", advanced=True, gt=0, le=0.1)
