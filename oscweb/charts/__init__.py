"""Plotly figures, built from stored results when a page asks."""
