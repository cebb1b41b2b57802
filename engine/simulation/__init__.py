"""Labelled data: electromechanical, wind-farm and wideband."""
