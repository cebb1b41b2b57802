"""A trained model on disk: safetensors plus JSON. Nothing is pickled."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from engine.errors import InputError

FORMAT_VERSION = 1
CARD = "model.json"
WEIGHTS = "weights.safetensors"
# One folder for each model that ships in the package.
BUNDLED = Path(__file__).parent.parent / "bundled"

ModelKind = Literal["detector", "generator", "localizer"]


class ModelCard(BaseModel):
    kind: ModelKind
    # All that is needed to rebuild the model around its weights.
    architecture: dict[str, Any]
    # Headline figures, measured on held-out data.
    metrics: dict[str, float] = {}
    # Sentences on what the model was trained for, and so where it should not be trusted.
    limits: list[str] = []
    format_version: int = FORMAT_VERSION


def save_model(folder: Path, card: ModelCard, arrays: Mapping[str, np.ndarray]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / WEIGHTS).write_bytes(save({name: np.array(array, order="C") for name, array in arrays.items()}))
    (folder / CARD).write_text(card.model_dump_json(indent=1) + "\n", encoding="utf-8")


def read_card(folder: Path) -> ModelCard:
    try:
        card = ModelCard.model_validate(json.loads((folder / CARD).read_bytes()))
    except (OSError, ValueError, ValidationError):
        raise InputError(f"{folder.name}: not a trained model (its {CARD} is missing or damaged)") from None
    if card.format_version > FORMAT_VERSION:
        raise InputError(f"{folder.name}: saved by a newer OscWeb; upgrade to open it")
    return card


def load_model(folder: Path, kind: ModelKind) -> tuple[ModelCard, dict[str, np.ndarray]]:
    card = read_card(folder)
    if card.kind != kind:
        raise InputError(f"{folder.name}: this is a {card.kind}, and a {kind} is needed")
    try:
        return card, load_file(folder / WEIGHTS)
    except (OSError, SafetensorError):
        raise InputError(f"{folder.name}: its {WEIGHTS} is missing or damaged") from None
