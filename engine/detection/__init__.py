"""Forced or natural: HKD-SVM on windows, and the verdict on an event."""
