"""The machine report."""
