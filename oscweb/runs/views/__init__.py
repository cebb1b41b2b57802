"""The pages of runs, comparisons and models."""
