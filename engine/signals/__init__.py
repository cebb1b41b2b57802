"""Cleaning, resampling, spectra, modes and event finding."""
