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
from engine.learning.arrays import with_prefix, without_prefix

Stateful = torch.nn.Module | torch.optim.Optimizer


def module_arrays(module: torch.nn.Module, prefix: str = "") -> dict[str, np.ndarray]:
    return {prefix + name: _array(tensor) for name, tensor in module.state_dict().items()}


def load_module(module: torch.nn.Module, arrays: Mapping[str, np.ndarray], prefix: str = "") -> None:
    try:
        module.load_state_dict({name: torch.tensor(array) for name, array in without_prefix(prefix, arrays).items()})
    except RuntimeError:
        raise InputError("the model's weights do not fit the architecture in its card") from None


class Checkpoint:
    """One file that holds named networks and optimizers. Without a folder it holds nothing."""

    def __init__(self, folder: Path | None, name: str, parts: Mapping[str, Stateful]) -> None:
        self._path = folder / f"{name}.safetensors" if folder else None
        self._parts = parts

    def save(self, notes: dict[str, Any]) -> None:
        """Store the parts, with JSON notes such as the epoch reached."""
        if self._path is None:
            return
        arrays: dict[str, np.ndarray] = {}
        for name, part in self._parts.items():
            state = module_arrays(part) if isinstance(part, torch.nn.Module) else _optimizer_arrays(part)
            arrays |= with_prefix(f"{name}.", state)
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
            if isinstance(part, torch.nn.Module):
                load_module(part, arrays, f"{name}.")
            else:
                _load_optimizer(part, without_prefix(f"{name}.", arrays))
        return notes


def _array(tensor: torch.Tensor) -> np.ndarray:
    return np.array(tensor.detach().cpu().numpy(), order="C")


def _optimizer_arrays(optimizer: torch.optim.Optimizer) -> dict[str, np.ndarray]:
    state = optimizer.state_dict()["state"]
    return {f"{index}.{name}": _array(value) for index, values in state.items() for name, value in values.items()}


def _load_optimizer(optimizer: torch.optim.Optimizer, arrays: Mapping[str, np.ndarray]) -> None:
    state: dict[int, dict[str, torch.Tensor]] = {}
    for key, array in arrays.items():
        index, name = key.split(".")
        state.setdefault(int(index), {})[name] = torch.tensor(array)
    optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
