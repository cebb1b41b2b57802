"""A trained network on disk, and its answer for one oscillation."""

from pathlib import Path

import numpy as np
import torch

from engine.learning.state import load_module, module_arrays
from engine.learning.weights import ModelCard, load_model, save_model
from engine.localization.lcgs.layout import Design
from engine.localization.lcgs.network import LcgsNet
from engine.localization.lcgs.pmu.network import PmuNet
from engine.localization.lcgs.settings import DOMAIN_TITLES
from engine.localization.lcgs.views import Seen, view_phasors

_SUBSETS = 16


def save_localizer(
    folder: Path, network: torch.nn.Module, design: Design, metrics: dict[str, float], origin: str
) -> None:
    layout = design.layout
    limits = [
        f"Trained on {origin} {DOMAIN_TITLES[layout.domain]} oscillations of {layout.grid}, "
        f"from {layout.lowest_hz:.3g} to {layout.highest_hz:.4g} Hz. It refuses any other grid.",
    ]
    if design.reads == "channels":
        limits.append(
            f"It always names one of its {len(layout.candidates)} candidate buses, even when the source is elsewhere."
        )
    card = ModelCard(kind="localizer", architecture=design.model_dump(), metrics=metrics, limits=limits)
    save_model(folder, card, module_arrays(network))


def load_network(folder: Path, design: Design) -> torch.nn.Module:
    network = (PmuNet if design.reads == "fits" else LcgsNet)(design.layout, design.network)
    load_module(network, load_model(folder, "localizer")[1])
    return network.eval()


@torch.no_grad()
def phasor_probabilities(folder: Path, design: Design, values: np.ndarray, frequency_hz: np.ndarray) -> np.ndarray:
    """`values` is tones by channels, and the tones' evidence is averaged.

    A recording with more meters than training ever showed is read in several subsets of its buses.
    """
    layout, measured = design.layout, torch.from_numpy(np.isfinite(values).all(axis=0))
    views = view_phasors(values, frequency_hz, torch.device("cpu"))
    fewest, most = design.channels_seen
    subsets, places = (1, most) if measured.sum() <= most else (_SUBSETS, (fewest + most) // 2)
    rows = torch.arange(len(values)).repeat(subsets)
    lots = 1 + torch.rand(len(rows), len(layout.buses), generator=torch.Generator().manual_seed(0))
    seen = Seen.of(views, rows, lots[:, layout.channel_bus] * measured, places)
    return load_network(folder, design)(seen).logits.mean(dim=0).softmax(dim=0).numpy()
