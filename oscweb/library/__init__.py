"""Datasets, recordings, labels and grids."""
