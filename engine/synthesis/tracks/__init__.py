"""A family that one formula explains, as the few parameters of its amplitude and frequency tracks."""
