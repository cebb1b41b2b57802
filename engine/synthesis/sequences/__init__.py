"""Windows of any kind, as amplitude, frequency, baseline and noise level over time."""
