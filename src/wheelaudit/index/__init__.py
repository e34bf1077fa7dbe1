"""Package indexes, reached with pip's settings."""
