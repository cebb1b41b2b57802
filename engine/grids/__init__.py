"""Grids: their topology, their operating point and, where machine data is given, a linear dynamic model."""

from engine.grids.grid import Dynamics, Grid
from engine.grids.loading import BUILT_IN, load_grid

__all__ = ["BUILT_IN", "Dynamics", "Grid", "load_grid"]
