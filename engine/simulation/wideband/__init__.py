"""Three-phase oscillations from 2.5 Hz to 1 kHz that start at one of a grid's converters."""
