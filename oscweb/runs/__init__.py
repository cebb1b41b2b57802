"""Runs, metrics, trained models and the worker."""
