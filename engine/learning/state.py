"""Networks and optimizers as plain arrays, for weight files and checkpoints."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import safe_open
from safetensors.numpy import save_file

from engine.errors import InputError
from engine.learning.arrays import without_prefix


def module_arrays(module: torch.nn.Module, prefix: str = "") -> dict[str, np.ndarray]:
    return {
        prefix + name: np.array(tensor.numpy(force=True), order="C") for name, tensor in module.state_dict().items()
    }


def load_module(module: torch.nn.Module, arrays: Mapping[str, np.ndarray], prefix: str = "") -> None:
    try:
        module.load_state_dict({name: torch.tensor(array) for name, array in without_prefix(prefix, arrays).items()})
    except RuntimeError:
        raise InputError("the model's weights do not fit the architecture in its card") from None


class Checkpoint:
    """One file that holds named networks and optimizers. Without a folder it holds nothing."""

    def __init__(self, folder: Path | None, name: str, parts: Mapping[str, torch.nn.Module]) -> None:
        self._path = folder / f"{name}.safetensors" if folder else None
        self._parts = parts

    def save(self, notes: dict[str, Any]) -> None:
        """Store the parts, with JSON notes such as the epoch reached."""
        if self._path is None:
            return
        arrays: dict[str, np.ndarray] = {}
        for name, part in self._parts.items():
            arrays |= module_arrays(part, f"{name}.")
        self._path.parent.mkdir(parents=True, exist_ok=True)
        # A worker killed while writing must leave the last checkpoint whole.
        partial = self._path.with_suffix(".partial")
        save_file(arrays, partial, {"notes": json.dumps(notes)})
        partial.replace(self._path)

    def restore(self) -> dict[str, Any] | None:
        """Load the parts in place and return the notes, or None where nothing was saved."""
        if self._path is None or not self._path.is_file():
            return None
        with safe_open(self._path, "numpy") as stored:
            arrays = {key: stored.get_tensor(key) for key in stored.keys()}  # noqa: SIM118 (not a dict)
            notes = json.loads(stored.metadata()["notes"])
        # One that another release wrote may hold other parts. Training then begins again.
        if arrays.keys() != {f"{name}.{key}" for name, part in self._parts.items() for key in part.state_dict()}:
            return None
        for name, part in self._parts.items():
            load_module(part, arrays, f"{name}.")
        return notes
