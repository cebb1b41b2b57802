"""Modal estimation."""
