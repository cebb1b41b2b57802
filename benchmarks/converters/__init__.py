"""Converter-driven events from a nonlinear time-domain solution that shares no code with `engine`."""
