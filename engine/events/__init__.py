"""Finding and measuring oscillation events."""
