"""The REST routes of runs, models and classification."""
