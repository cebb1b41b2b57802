"""Grid topology and linear dynamic models."""
