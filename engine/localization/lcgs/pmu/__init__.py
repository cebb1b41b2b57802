"""LCGS-Net for PMU recordings, trained on simulation of one grid. Every bus has the same weights."""
