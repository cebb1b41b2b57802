"""From a built-in name or a user's files to a grid.

ANDES takes seconds to start, so what it makes of a case is kept on disk under the hash of the case's content.
"""

import hashlib
import json
import tempfile
from collections.abc import Sequence
from dataclasses import fields, replace
from functools import lru_cache
from importlib import metadata
from pathlib import Path

import numpy as np

from engine.errors import InputError
from engine.grids.branch_list import read_branch_list
from engine.grids.case import BUILT_IN, Case, cache_folder, find_case
from engine.grids.grid import Dynamics, Grid, UnitCounts

__all__ = ["BUILT_IN", "load_grid"]

# Raise it whenever a case would be read differently.
CACHE_VERSION = 9


def load_grid(source: str | Path | Sequence[str | Path]) -> Grid:
    """Load a built-in grid by name, a PSS/E RAW file with or without its DYR, a MATPOWER case or a CSV of branches.

    The files may be zipped. The grid is per unit on its `base_mva`, at its solved power flow. With a DYR it has a
    linear dynamic model, and `warnings` says what was approximated or left out.

    Example:
        load_grid(["case.raw", "case.dyr"]).buses
    """
    return _load(find_case(source))


@lru_cache(maxsize=8)
def _load(case: Case) -> Grid:
    if case.format == "csv":
        return read_branch_list(case.name, case.network)
    key = json.dumps([CACHE_VERSION, metadata.version("andes"), case.format, case.network, case.machines])
    cached = cache_folder() / f"{hashlib.sha256(key.encode()).hexdigest()}.npz"
    if cached.is_file():
        return replace(_read(cached), name=case.name)

    from engine.grids.extraction import extract_grid

    grid = extract_grid(case)
    if not np.isfinite(np.concatenate([grid.impedance, grid.charging, grid.tap, grid.load, grid.shunt])).all():
        raise InputError(f"{case.name}: a branch, load or shunt has a value that is not a finite number")
    _write(grid, cached)
    return grid


def _write(grid: Grid, path: Path) -> None:
    values = {field.name: getattr(grid, field.name) for field in fields(grid) if field.name != "dynamics"}
    arrays = {name: values.pop(name) for name in list(values) if isinstance(values[name], np.ndarray)}
    if grid.dynamics:
        arrays |= {f"dynamics.{name}": array for name, array in vars(grid.dynamics).items()}
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
        np.savez(file, facts=json.dumps(values), **arrays)
    Path(file.name).replace(path)


def _read(path: Path) -> Grid:
    with np.load(path) as stored:
        values = dict(stored)
    for name, fact in json.loads(values.pop("facts").item()).items():
        values[name] = tuple(fact) if isinstance(fact, list) else fact
    dynamics = {name.split(".")[1]: values.pop(name) for name in list(values) if name.startswith("dynamics.")}
    values["units"] = UnitCounts(*values["units"])
    return Grid(**values, dynamics=Dynamics(**dynamics) if dynamics else None)
