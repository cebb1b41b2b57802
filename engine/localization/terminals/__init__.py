"""Sources from the meters alone, with no grid model."""
