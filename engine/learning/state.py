"""Networks and optimizers as plain arrays, for weight files and checkpoints."""

import json
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import safe_open
from safetensors.numpy import save_file

from engine.errors import InputError
from engine.learning.arrays import without_prefix

Part = torch.nn.Module | torch.optim.Optimizer


def module_arrays(module: torch.nn.Module, prefix: str = "") -> dict[str, np.ndarray]:
    return {
        prefix + name: np.array(tensor.numpy(force=True), order="C") for name, tensor in module.state_dict().items()
    }


def load_module(module: torch.nn.Module, arrays: Mapping[str, np.ndarray], prefix: str = "") -> None:
    try:
        module.load_state_dict({name: torch.tensor(array) for name, array in without_prefix(prefix, arrays).items()})
    except RuntimeError:
        raise InputError("the model's weights do not fit the architecture in its card") from None


def _part_arrays(part: Part, prefix: str) -> dict[str, np.ndarray]:
    if isinstance(part, torch.nn.Module):
        return module_arrays(part, prefix)
    moments = part.state_dict()["state"]
    return {f"{prefix}{at}.{name}": value.numpy(force=True) for at in moments for name, value in moments[at].items()}


def _load_part(part: Part, arrays: Mapping[str, np.ndarray], prefix: str) -> None:
    if isinstance(part, torch.nn.Module):
        return load_module(part, arrays, prefix)
    moments: defaultdict[int, dict[str, torch.Tensor]] = defaultdict(dict)
    for key, array in without_prefix(prefix, arrays).items():
        at, name = key.split(".")
        moments[int(at)][name] = torch.tensor(array)
    part.load_state_dict(part.state_dict() | {"state": dict(moments)})


class Checkpoint:
    """One file that holds named networks and optimizers. Without a folder it holds nothing."""

    def __init__(self, folder: Path | None, name: str, parts: Mapping[str, Part]) -> None:
        self._path = folder / f"{name}.safetensors" if folder else None
        self._parts = parts

    def save(self, notes: dict[str, Any]) -> None:
        """Store the parts, with JSON notes such as the epoch reached."""
        if self._path is None:
            return
        arrays: dict[str, np.ndarray] = {}
        for name, part in self._parts.items():
            arrays |= _part_arrays(part, f"{name}.")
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
        for name, part in self._parts.items():
            _load_part(part, arrays, f"{name}.")
        return notes
