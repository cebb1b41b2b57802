"""Forced or natural: the classifier of whole events, and its reasons."""
