"""Frozen facts, findings and the report."""
