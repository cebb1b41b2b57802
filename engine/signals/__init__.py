"""Preparing a recording: time, cleaning, phasors and powers."""
