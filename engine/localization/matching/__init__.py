"""Sources from a grid model, by response matching."""
