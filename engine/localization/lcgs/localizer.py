"""A trained localizer: on disk, and at work on a recording."""

from pathlib import Path

from engine.learning.state import module_arrays
from engine.learning.weights import ModelCard, save_model
from engine.localization.lcgs.network import LcgsNet
from engine.localization.lcgs.settings import LocalizerSettings


def save_localizer(
    folder: Path, network: LcgsNet, settings: LocalizerSettings, metrics: dict[str, float], origin: str
) -> None:
    layout = network.layout
    architecture = {"network": network.architecture.model_dump(), "layout": layout.model_dump()}
    save_model(folder, ModelCard(kind="localizer", architecture=architecture, metrics=metrics), module_arrays(network))
