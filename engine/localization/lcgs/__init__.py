"""LCGS-Net: a graph network that names the bus where an oscillation starts."""
