"""How close synthetic windows are to real ones, and whether they help."""
