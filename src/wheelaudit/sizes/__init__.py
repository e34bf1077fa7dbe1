"""Size trees, their differences, and what could be saved."""
